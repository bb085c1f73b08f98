// All that an operator's binding needs:
//
//     nb::object negate(Call& call, const AnyConstView& x, const Out& out) {
//       const AnyView result = call.output(out, x.type(), x.extents());
//       return call.run([&] { sylvite::negate(x, result); });
//     }
//
//     const Bindings bindings([](nb::module_& module) {
//       define<negate>(module, "negate", "The docstring.", "x"_a, nb::kw_only(),
//                      "out"_a = nb::none());
//     });
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

#include "wrappers/python/call.h"
#include "wrappers/python/parameters.h"

namespace sylvite::python {

using nb::literals::operator""_a;

/// Adds a file's functions to the module when it is imported.
struct Bindings {
  explicit Bindings(void (*add)(nb::module_& module));
};

namespace detail {

/// Gathers nanobind's annotations of a function into its line in the type stubs.
class Signature {
 public:
  Signature(const char* function, std::span<const std::string> annotations)
      : annotations_(annotations), text_(std::string("def ") + function + "(") {}

  void add(nb::kw_only /*marker*/) { text_ += "*, "; }

  template <class Argument>
  void add(const Argument& argument) {
    text_.append(argument.name_).append(": ").append(annotations_[names_.size()]);
    if constexpr (requires { argument.value; }) {
      text_.append(" = ").append(nb::repr(argument.value).c_str());
    }
    text_ += ", ";
    names_.push_back(argument.name_);
  }

  [[nodiscard]] const char* name(size_t index) const { return names_[index]; }

  [[nodiscard]] std::string returning(const char* annotation) const {
    return text_.substr(0, text_.size() - 2) + ") -> " + annotation;
  }

 private:
  std::span<const std::string> annotations_;
  std::vector<const char*> names_;
  std::string text_;
};

/// nanobind would refuse None itself, without naming the argument.
template <class Extra>
auto allow_none(const Extra& extra) {
  if constexpr (requires { extra.value; }) {
    return nb::arg(extra.name_).none() = extra.value;
  } else if constexpr (requires { extra.name_; }) {
    return extra.none();
  } else {
    return extra;
  }
}

template <class>
using Handle = nb::handle;

template <auto function, class Result, class... Types, size_t... index, class... Extras>
void define(Result (* /*signature*/)(Call&, Types...), std::index_sequence<index...> /*indices*/,
            nb::module_& module, const char* name, const char* doc, const Extras&... extras) {
  const std::array annotations{Parameter<std::remove_cvref_t<Types>>::annotation()...};
  Signature signature(name, annotations);
  (signature.add(extras), ...);
  const auto convert_and_call =
      [name, names = std::array{signature.name(index)...}](Handle<Types>... values) {
        Call call;
        // Braces evaluate from left to right, so the first argument is the first input.
        return std::apply(function, std::tuple<Call&, std::remove_cvref_t<Types>...>{
                                        call, convert<std::remove_cvref_t<Types>>(
                                                  call, {name, names[index], values})...});
      };
  const std::string line = signature.returning(std::is_void_v<Result> ? "None" : "typing.Any");
  module.def(name, convert_and_call, allow_none(extras)..., nb::sig(line.c_str()), doc);
}

template <class Result, class... Types>
constexpr auto indices_of(Result (* /*function*/)(Call&, Types...)) {
  return std::index_sequence_for<Types...>();
}

}  // namespace detail

/// Binds `function`, which takes a Call& and then parameters of the types in parameters.h.
/// `extras` are their names and defaults, and nb::kw_only(), as for nanobind's def.
template <auto function, class... Extras>
void define(nb::module_& module, const char* name, const char* doc, const Extras&... extras) {
  detail::define<function>(function, detail::indices_of(function), module, name, doc, extras...);
}

}  // namespace sylvite::python
