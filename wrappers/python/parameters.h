// The C++ types that a binding's parameters may have. Parameter<T> gives each one its annotation
// in Python and its conversion, whose errors name the argument.
#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sylvite/view.h"
#include "sylvite/window.h"
#include "wrappers/python/call.h"
#include "wrappers/python/object.h"

namespace sylvite::python {

/// A vector of any real type, rounded to T.
template <std::floating_point T>
struct Reals : View<const T, 1> {};
using Floats = Reals<float>;
using Doubles = Reals<double>;

/// The stride of a pool. As in PyTorch, both None and () leave it to the window's size.
struct PoolStride : std::optional<Size2d> {};

/// A string that selects one of several values.
struct Choice : Object {
  template <class T>
  [[nodiscard]] T among(std::initializer_list<std::pair<std::string_view, T>> options) const;
};

int64_t to_integer(const Object& argument, int64_t lowest, int64_t highest);
double to_real(const Object& argument);
bool to_bool(const Object& argument);
std::string_view to_text(const Object& argument);
Size2d to_size(const Object& argument);
std::optional<Size2d> to_pool_stride(const Object& argument);
Padding to_padding(const Object& argument);
/// The items of a sequence or of a vector; nothing if the argument is a single value.
std::optional<nb::tuple> to_items(const Object& argument);
/// Throws unless the view has this type and rank. int32 serves for uint32 words.
void check_array(const Object& argument, const AnyConstView& view, Type type, int rank);

template <class T, int Rank>
View<const T, Rank> typed_view(const Object& argument, const Array& array) {
  if (array.type() != type_of<T> || array.extents().size() != Rank) {
    check_array(argument, array.view(), type_of<T>, Rank);
  }
  return array.view<const T, Rank>();
}

template <class T>
struct Parameter;

template <class T>
T convert(Call& call, const Object& argument) {
  return Parameter<T>::convert(call, argument);
}

inline constexpr const char* array_annotation = "sylvite._arrays.ArrayLike";

// NOLINTBEGIN(modernize-use-string-view): annotations are joined into longer ones.

/// Any value, for the binding to look at.
template <>
struct Parameter<Object> {
  static std::string annotation() { return "typing.Any"; }
  static Object convert(Call& /*call*/, const Object& argument) { return argument; }
};

template <>
struct Parameter<Out> {
  static std::string annotation() { return "sylvite._arrays.Destination | None"; }
  static Out convert(Call& /*call*/, const Object& argument) { return {argument}; }
};

template <>
struct Parameter<AnyConstView> {
  static std::string annotation() { return array_annotation; }
  static AnyConstView convert(Call& call, const Object& argument) { return call.input(argument); }
};

/// An input that is not copied for the sake of a dense last axis.
struct Strided : AnyConstView {};

template <>
struct Parameter<Strided> {
  static std::string annotation() { return array_annotation; }
  static Strided convert(Call& call, const Object& argument) {
    return {call.strided_input(argument)};
  }
};

/// Exactly this type and rank, except that int32 serves for uint32 words.
template <class T, int Rank>
struct Parameter<View<const T, Rank>> {
  static std::string annotation() { return array_annotation; }
  static View<const T, Rank> convert(Call& call, const Object& argument) {
    return typed_view<T, Rank>(argument, call.input_array(argument));
  }
};

template <class T>
struct Parameter<Reals<T>> {
  static std::string annotation() { return array_annotation; }
  static Reals<T> convert(Call& call, const Object& argument) {
    return {typed_view<T, 1>(argument, call.input_as_float(argument, type_of<T>))};
  }
};

template <std::signed_integral T>
struct Parameter<T> {
  static std::string annotation() { return "typing.SupportsIndex"; }
  static T convert(Call& /*call*/, const Object& argument) {
    using Limits = std::numeric_limits<T>;
    return static_cast<T>(to_integer(argument, Limits::min(), Limits::max()));
  }
};

template <std::floating_point T>
struct Parameter<T> {
  static std::string annotation() { return "typing.SupportsFloat"; }
  static T convert(Call& /*call*/, const Object& argument) {
    return static_cast<T>(to_real(argument));
  }
};

template <>
struct Parameter<bool> {
  static std::string annotation() { return "bool"; }
  static bool convert(Call& /*call*/, const Object& argument) { return to_bool(argument); }
};

template <>
struct Parameter<std::string_view> {
  static std::string annotation() { return "str"; }
  static std::string_view convert(Call& /*call*/, const Object& argument) {
    return to_text(argument);
  }
};

template <>
struct Parameter<Choice> {
  static std::string annotation() { return "str"; }
  static Choice convert(Call& /*call*/, const Object& argument) { return {argument}; }
};

/// A sequence. A single value counts as a sequence of one.
template <class T>
struct Parameter<std::vector<T>> {
  static std::string annotation() {
    const std::string item = Parameter<T>::annotation();
    return item + " | collections.abc.Sequence[" + item + "]";
  }
  static std::vector<T> convert(Call& call, const Object& argument) {
    const std::optional<nb::tuple> items = to_items(argument);
    std::vector<T> values;
    values.reserve(items.has_value() ? items->size() : 1);
    for (const nb::handle item : items.has_value() ? *items : nb::make_tuple(argument.value)) {
      values.push_back(Parameter<T>::convert(call, {argument.function, argument.name, item}));
    }
    return values;
  }
};

/// An int, or (y, x). As in PyTorch, a sequence of one int counts as that int.
template <>
struct Parameter<Size2d> {
  static std::string annotation() { return Parameter<std::vector<int64_t>>::annotation(); }
  static Size2d convert(Call& /*call*/, const Object& argument) { return to_size(argument); }
};

/// An int, (y, x), or (top, left, bottom, right).
template <>
struct Parameter<Padding> {
  static std::string annotation() { return Parameter<Size2d>::annotation(); }
  static Padding convert(Call& /*call*/, const Object& argument) { return to_padding(argument); }
};

template <class T>
struct Parameter<std::optional<T>> {
  // With +, GCC 12 warns of a copy out of bounds that cannot happen.
  static std::string annotation() { return Parameter<T>::annotation().append(" | None"); }
  static std::optional<T> convert(Call& call, const Object& argument) {
    if (argument.value.is_none()) {
      return std::nullopt;
    }
    return Parameter<T>::convert(call, argument);
  }
};

template <>
struct Parameter<PoolStride> {
  static std::string annotation() { return Parameter<std::optional<Size2d>>::annotation(); }
  static PoolStride convert(Call& /*call*/, const Object& argument) {
    return {to_pool_stride(argument)};
  }
};

// NOLINTEND(modernize-use-string-view)

template <class T>
T Choice::among(std::initializer_list<std::pair<std::string_view, T>> options) const {
  const std::string_view text = to_text(*this);
  for (const auto& [word, option] : options) {
    if (word == text) {
      return option;
    }
  }
  std::string words;
  for (const auto& [word, option] : options) {
    words.append(words.empty() ? "'" : " or '").append(word).append("'");
  }
  refuse(ErrorCode::bad_value, words);
}

}  // namespace sylvite::python
