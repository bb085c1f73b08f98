// One random call of an operator, in a form that a trial can rearrange and spoil without knowing
// the operator.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "sylvite/context.h"
#include "sylvite/view.h"
#include "tests/cases/case.h"

namespace sylvite::stress {

/// What an operator's contract says of one of its arrays.
enum Trait : uint16_t {
  output = 1 << 0,
  batched = 1 << 1,      ///< Its first axis counts samples, which do not affect each other.
  free_shape = 1 << 2,   ///< Another shape might be valid too.
  any_strides = 1 << 3,  ///< Even along its last axis.
  dense = 1 << 4,
  narrow = 1 << 5,    ///< Its strides are limited to max_word_stride.
  in_place = 1 << 6,  ///< It may be the output itself.
  no_nan = 1 << 7,
  zeros = 1 << 8,   ///< Not every value is valid, but 0 is.
  absent = 1 << 9,  ///< This call leaves it out.
};

struct Operand {
  [[nodiscard]] bool is(Trait trait) const { return (traits & trait) != 0; }

  std::string_view name;
  Type type;
  Shape shape;
  int traits = 0;
};

constexpr int only_if(bool present) { return present ? 0 : absent; }

/// Hands a call its arguments. It notes how each is used, and can replace one of the values.
class Arguments {
 public:
  struct Array {
    std::string_view name;
    AnyView view;
    bool is_typed = false;   ///< The call's signature fixes its type and rank.
    bool is_copied = false;  ///< It goes into a prepared object.
  };

  /// Which of the values, counted in the order of their use, to replace, and with what.
  struct Replacement {
    int index = -1;
    bool is_invalid = true;  ///< Otherwise it only need not fit the other arguments.
    uint64_t choice = 0;
  };

  const AnyView& operator[](std::string_view name) { return use(name, false); }

  template <class T, int Rank>
  View<T, Rank> view(std::string_view name) {
    const AnyView& any = use(name, true);
    typename View<T, Rank>::Extents extents{}, strides{};
    std::copy_n(any.extents().begin(), Rank, extents.begin());
    std::copy_n(any.strides().begin(), Rank, strides.begin());
    return {static_cast<T*>(any.data()), extents, strides, any.memory()};
  }

  template <class T, int Rank>
  std::optional<View<const T, Rank>> optional(std::string_view name) {
    return has(name) ? std::optional(view<const T, Rank>(name)) : std::nullopt;
  }

  /// A value that the operator must refuse outside these bounds.
  int64_t number(int64_t value, int64_t least, int64_t most = max_extent);

  /// A value in whose place the operator must refuse each of `invalid`.
  template <class T>
  T value(const T& valid, std::initializer_list<std::type_identity_t<T>> invalid) {
    if (values_used++ != replacement.index || !replacement.is_invalid) {
      return valid;
    }
    return invalid
        .begin()[note_replacement(replacement.choice % invalid.size(), "invalid choice ")];
  }

  template <class Enum>
  Enum enumerator(Enum valid) {
    return value(valid, {Enum{2}, Enum{UINT8_MAX}});
  }

  /// Weights, filters or a network, which copies of these arguments share once it is made.
  template <class Make>
  const auto& prepared(const Make& make) {
    using Object = decltype(make());
    if (object == nullptr) {
      is_preparing_ = true;
      object = std::make_shared<const Object>(make());
      is_preparing_ = false;
    }
    return *static_cast<const Object*>(object.get());
  }

  std::vector<Array> arrays;
  Context context;
  Replacement replacement;
  int values_used = 0;
  std::string replaced;  ///< Says what took the value's place.
  std::shared_ptr<const void> object;

 private:
  [[nodiscard]] bool has(std::string_view name) const;
  const AnyView& use(std::string_view name, bool is_typed);
  int64_t note_replacement(int64_t value, const char* kind);

  bool is_preparing_ = false;
};

struct Operation {
  std::vector<Operand> operands;
  std::function<void(Arguments&)> call;
  /// Makes the same call on a case's own arrays, and returns how it differs from the reference.
  std::function<std::string(const Context&)> check = nullptr;
  /// Filled in by draw_operation.
  std::string_view name = {};
  int64_t work = 0;
};

/// An operation of the operator `index`, counted modulo operator_count(), for which the reference
/// takes about `budget` steps at most.
Operation draw_operation(uint64_t index, cases::Random& random, int64_t budget);
int operator_count();

}  // namespace sylvite::stress
