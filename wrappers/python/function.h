// The module's functions are Python's own built-in kind. Unlike nanobind's, they can be pickled
// for worker processes, and inspect, help and stubtest can read their signatures.
#pragma once

#include <cstddef>
#include <exception>
#include <span>
#include <string>
#include <vector>

#include "wrappers/python/object.h"

namespace sylvite::python {

struct Slot {
  const char* name;
  std::string annotation;
  nb::handle default_value;  ///< Null if the argument is required.
  bool keyword_only;
};

/// The name and parameters of a function. It lives as long as the process.
class Function {
 public:
  using Entry = PyObject* (*)(PyObject* module, PyObject* const* arguments, Py_ssize_t count,
                              PyObject* keywords);

  Function(const char* name, std::vector<Slot> slots);

  /// Adds the function to the module, and its line in the type stubs to the module's _signatures.
  void publish(nb::module_& module, Entry entry, const char* result_annotation, const char* doc);

  /// Sorts the arguments of a call into `values`, which has one null entry for each parameter.
  void match(PyObject* const* arguments, size_t count, nb::handle keywords,
             std::span<nb::handle> values) const;

  [[nodiscard]] Object argument(size_t index, nb::handle value) const {
    return {name_, slots_[index].name, value};
  }

 private:
  [[nodiscard]] size_t index_of(nb::handle keyword) const;
  [[nodiscard]] std::string parameter_list(bool annotated) const;

  const char* name_;
  std::vector<Slot> slots_;
  std::vector<nb::handle> keywords_;
  size_t positional_count_ = 0;
  std::string doc_;
  PyMethodDef definition_{};
};

/// Sets Python's error from a C++ exception.
void raise_in_python(const std::exception_ptr& exception);

}  // namespace sylvite::python
