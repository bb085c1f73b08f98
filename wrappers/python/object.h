#pragma once

#include <nanobind/nanobind.h>

#include <string>

#include "sylvite/error.h"

namespace sylvite::python {

namespace nb = nanobind;

/// Takes the result of a function of Python's C interface, and throws if that failed.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) {
    throw nb::python_error();
  }
  return nb::steal(result);
}

/// An argument as Python passed it, with the names that its errors need. It only borrows.
struct Object {
  const char* function;
  const char* name;
  nb::handle value;

  /// "function: name".
  [[nodiscard]] std::string label() const { return std::string(function) + ": " + name; }

  /// Throws "function: name `fault`". ErrorCode::bad_type is a TypeError.
  [[noreturn]] void fail(ErrorCode code, const std::string& fault) const {
    throw Error(code, label() + " " + fault);
  }

  /// Throws "function: name is `value` but must be `rule`".
  [[noreturn]] void refuse(ErrorCode code, const std::string& rule) const;
};

}  // namespace sylvite::python
