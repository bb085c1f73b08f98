// All that an operator's binding needs:
//
//     nb::object negate(Call& call, const AnyConstView& x, const Out& out) {
//       const AnyView result = call.output(out, x.type(), x.extents());
//       return call.run([&] { sylvite::negate(x, result, call.context()); });
//     }
//
//     const Bindings bindings([](nb::module_& module) {
//       define<negate>(module, "negate", "The docstring.", "x"_a, nb::kw_only(),
//                      "out"_a = nb::none());
//     });
#pragma once

#include <array>
#include <cstddef>
#include <exception>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "wrappers/python/call.h"
#include "wrappers/python/function.h"
#include "wrappers/python/parameters.h"

namespace sylvite::python {

using nb::literals::operator""_a;

/// Adds a file's functions to the module when it is imported.
struct Bindings {
  explicit Bindings(void (*add)(nb::module_& module));
};

namespace detail {

template <class Result>
constexpr const char* result_annotation() {
  if constexpr (std::is_void_v<Result>) {
    return "None";
  } else if constexpr (std::is_same_v<Result, nb::str>) {
    return "str";
  } else if constexpr (std::is_same_v<Result, nb::int_>) {
    return "int";
  } else {
    return "typing.Any";  // An array of the first argument's kind.
  }
}

template <auto function, class = decltype(function)>
struct Binding;

template <auto function, class Result, class... Types>
struct Binding<function, Result (*)(Call&, Types...)> {
  static inline Function* description = nullptr;

  template <size_t... index>
  static Result convert_and_call([[maybe_unused]] std::span<const nb::handle> values,
                                 std::index_sequence<index...> /*indices*/) {
    Call call;
    // Braces evaluate from left to right, so the first argument is the first input.
    return std::apply(function,
                      std::tuple<Call&, std::remove_cvref_t<Types>...>{
                          call, convert<std::remove_cvref_t<Types>>(
                                    call, description->argument(index, values[index]))...});
  }

  static PyObject* entry(PyObject* /*module*/, PyObject* const* arguments, Py_ssize_t count,
                         PyObject* keywords) try {
    std::array<nb::handle, sizeof...(Types)> values;
    description->match(arguments, count, keywords, values);
    if constexpr (std::is_void_v<Result>) {
      convert_and_call(values, std::index_sequence_for<Types...>());
      return nb::none().release().ptr();
    } else {
      return convert_and_call(values, std::index_sequence_for<Types...>()).release().ptr();
    }
  } catch (const std::exception&) {
    raise_in_python(std::current_exception());
    return nullptr;
  }

  template <class... Extras>
  static void define(nb::module_& module, const char* name, const char* doc,
                     const Extras&... extras) {
    static_assert((0 + ... + !std::is_same_v<Extras, nb::kw_only>) == sizeof...(Types),
                  "every parameter needs a name");
    const std::vector<std::string> annotations{
        Parameter<std::remove_cvref_t<Types>>::annotation()...};
    std::vector<Slot> slots;
    bool keyword_only = false;
    [[maybe_unused]] const auto add = [&]<class Extra>(const Extra& extra) {
      if constexpr (std::is_same_v<Extra, nb::kw_only>) {
        keyword_only = true;
      } else if constexpr (requires { extra.value; }) {
        slots.push_back({extra.name_, annotations[slots.size()], extra.value, keyword_only});
      } else {
        slots.push_back({extra.name_, annotations[slots.size()], {}, keyword_only});
      }
    };
    (add(extras), ...);
    description = new Function(name, std::move(slots));
    description->publish(module, entry, result_annotation<Result>(), doc);
  }
};

}  // namespace detail

/// Binds `function`, which takes a Call& and then parameters of the types in parameters.h.
/// `extras` are their names and defaults, and nb::kw_only(), as for nanobind's def.
template <auto function, class... Extras>
void define(nb::module_& module, const char* name, const char* doc, const Extras&... extras) {
  detail::Binding<function>::define(module, name, doc, extras...);
}

}  // namespace sylvite::python
