// The checks and small pieces that several of the builder's layers share.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "network/rule.h"
#include "sylvite/error.h"
#include "sylvite/reorder.h"
#include "sylvite/view.h"
#include "wrappers/checks.h"
#include "wrappers/layers/checks.h"

namespace sylvite::network {

template <class Enum>
void check_enum(const Checks& checks, const char* name, Enum value, Enum last) {
  if (value > last) {
    checks.fail(ErrorCode::bad_value, name, " is ", static_cast<int>(value),
                " but must be one of its enumerators, from 0 to ", static_cast<int>(last));
  }
}

inline void check_range(const Checks& checks, const char* name, int64_t value, int64_t least,
                        int64_t most) {
  if (value < least || value > most) {
    checks.fail(ErrorCode::bad_value, name, " is ", value, " but must be from ", least, " to ",
                most);
  }
}

inline void check_finite_number(const Checks& checks, const char* name, float value) {
  if (!std::isfinite(value)) {
    checks.fail(ErrorCode::bad_value, name, " is ", value, " but must be finite");
  }
}

inline void check_all_finite(const Checks& checks, const char* name,
                             std::span<const float> values) {
  const auto found = std::ranges::find_if(values, [](float x) { return !std::isfinite(x); });
  if (found != values.end()) {
    checks.fail(ErrorCode::bad_value, name, " holds ", *found, " at index ", found - values.begin(),
                " but must be finite");
  }
}

/// The elements in order, once their layout and their number are checked.
template <class T, int Rank>
std::vector<T> checked_copy(const Checks& checks, const char* name,
                            const View<const T, Rank>& array) {
  checks.input({name, array});
  layers::check_size(checks, name, Shape(array.extents()), Rank);
  std::vector<T> copy(checks.extents(name, array.extents()));
  std::array<int64_t, Rank> axes{};
  std::iota(axes.begin(), axes.end(), 0);
  permute(array, View<T, Rank>(copy.data(), array.extents()), Shape(axes));
  if constexpr (std::is_floating_point_v<T>) {
    check_all_finite(checks, name, copy);
  }
  return copy;
}

inline void check_image(const Checks& checks, const char* name, const Shape& shape) {
  if (shape.size() != 3) {
    checks.fail(ErrorCode::bad_shape, name, " has shape ", to_string(shape),
                " but must be an image; reshape it first");
  }
}

inline void check_groups(const Checks& checks, int64_t groups, int64_t count, const char* of) {
  if (groups < 1 || count % groups != 0) {
    checks.fail(ErrorCode::bad_value, "groups is ", groups, " but must be positive and divide the ",
                count, " ", of);
  }
}

inline int64_t channels_of(const Shape& shape) { return shape[shape.size() - 1]; }

/// The `prepare` of a rule that runs the same way at every size.
inline auto always(Rule::Run run) {
  return [run = std::move(run)](const Shape&, const Shape&, const Shape&) { return run; };
}

/// For a layer that is made of others: all_or_none, with errors that name the method of `checks`.
template <class BuilderState, class Add>
auto compose(BuilderState& state, const Checks& checks, const Add& add) {
  try {
    return state.all_or_none(add);
  } catch (const Error& error) {
    const std::string_view message = error.what();
    checks.fail(error.code(), message.substr(message.find(' ') + 1));
  }
}

}  // namespace sylvite::network
