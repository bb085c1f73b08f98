// Classes whose methods convert their arguments as the functions of binding.h do.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

#include "wrappers/python/call.h"
#include "wrappers/python/parameters.h"

namespace sylvite::python {

template <class T>
nb::class_<T> define_class(nb::module_& module, const char* name, const char* doc) {
  const std::string signature = std::string("@typing.final\nclass ") + name + "()";
  return nb::class_<T>(module, name, doc, nb::is_final(), nb::is_weak_referenceable(),
                       nb::sig(signature.c_str()));
}

/// Shows a class as the package's own. Methods defined after this would pass for imports in stubs.
template <class T>
void finish_class() {
  nb::type<T>().attr("__module__") = "sylvite";
}

namespace detail {

template <auto function, class = decltype(function)>
struct Method;

template <auto function, class Result, class Self, class... Types>
struct Method<function, Result (*)(Call&, Self&, Types...)> {
  template <class T>
  using Handle = std::conditional_t<true, nb::handle, T>;

  static inline const char* name = nullptr;
  static inline std::array<const char*, sizeof...(Types)> names{};

  static Result entry(Self& self, Handle<Types>... values) {
    Call call;
    size_t index = 0;
    // Braces evaluate from left to right, so the first argument is the first input.
    return std::apply(function, std::tuple<Call&, Self&, std::remove_cvref_t<Types>...>{
                                    call, self,
                                    convert<std::remove_cvref_t<Types>>(
                                        call, {name, names[index++], values})...});
  }

  template <class... Extras>
  static std::string describe(const char* method_name, const Extras&... extras) {
    name = method_name;
    const std::array annotations{Parameter<std::remove_cvref_t<Types>>::annotation()...};
    std::string text = "self";
    size_t index = 0;
    const auto add = [&]<class Extra>(const Extra& extra) {
      if constexpr (std::is_same_v<Extra, nb::kw_only>) {
        text += ", *";
      } else {
        names[index] = extra.name_;
        text += std::string(", ") + extra.name_ + ": " + annotations[index++];
        if constexpr (requires { extra.value; }) {
          const std::string value = nb::repr(extra.value).c_str();
          text += " = " + (value == "inf" ? "..." : value);
        }
      }
    };
    (add(extras), ...);
    return text;
  }
};

}  // namespace detail

/// Binds `function`, which takes a Call&, the object, and parameters of the types in parameters.h.
/// `extras` are as for nanobind's def. Each argument must allow None, so that ours is the error.
template <auto function, class Self, class... Extras>
void define_method(nb::class_<Self>& type, const char* name, const char* result_annotation,
                   const char* doc, const Extras&... extras) {
  using Method = detail::Method<function>;
  const std::string signature = std::string("def ") + name + "(" +
                                Method::describe(name, extras...) + ") -> " + result_annotation;
  type.def(name, Method::entry, extras..., nb::sig(signature.c_str()), doc);
}

}  // namespace sylvite::python
