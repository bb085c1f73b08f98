// The parts of the package that are written in Python.
#pragma once

#include "wrappers/python/object.h"

namespace sylvite::python {

/// A module that is imported on first use.
class Helpers {
 public:
  constexpr explicit Helpers(const char* name) : name_(name) {}

  template <class... Arguments>
  nb::object operator()(const char* function_name, const Arguments&... arguments) {
    if (module_ == nullptr) {
      module_ = checked(PyImport_ImportModule(name_)).release().ptr();
    }
    const nb::object function = nb::getattr(module_, function_name);
    return checked(PyObject_CallFunctionObjArgs(function.ptr(), arguments.ptr()..., nullptr));
  }

 private:
  const char* name_;
  PyObject* module_ = nullptr;  ///< Never released: an extension lives as long as the process.
};

inline constinit Helpers array_helpers("sylvite._arrays");
inline constinit Helpers cuda_helpers("sylvite._cuda");

}  // namespace sylvite::python
