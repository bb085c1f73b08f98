#include <exception>
#include <string>
#include <vector>

#include "sylvite/context.h"
#include "wrappers/python/binding.h"

namespace sylvite::python {
namespace {

std::vector<void (*)(nb::module_&)>& registrations() {
  static std::vector<void (*)(nb::module_&)> all;
  return all;
}

PyObject* exception_type(ErrorCode code) {
  switch (code) {
    case ErrorCode::bad_type:
      return PyExc_TypeError;
    case ErrorCode::unsupported:
    case ErrorCode::kernel_failed:
      return PyExc_RuntimeError;
    default:
      return PyExc_ValueError;
  }
}

void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    // Unlike PyErr_SetString, this survives a quoted environment variable that is not UTF-8.
    PyErr_Format(exception_type(error.code()), "%s", error.what());
  }
}

void set_threads(Call& /*call*/, int n) { set_num_threads(n); }

void define_settings(nb::module_& module) {
  module.def(
      "isa", [] { return nb::str(std::string(to_string(isa())).c_str()); },
      R"(The instruction set that calls use. The environment variable SYLVITE_MAX_ISA caps it.

>>> sylvite.isa() in ("baseline", "avx2", "avx512", "neon", "neon_dot")
True
)");
  module.def("get_num_threads", &get_num_threads,
             R"(The most threads that a call uses. Small calls use fewer.

>>> sylvite.get_num_threads() >= 1
True
)");
  define<set_threads>(module, "set_num_threads",
                      R"(Sets the most threads that a call uses, for the whole process.

0 restores the default: as many as the CPU affinity and the cgroup quota allow.
The environment variable SYLVITE_NUM_THREADS caps either. Results never depend on it.

>>> sylvite.set_num_threads(1)
>>> sylvite.get_num_threads()
1
>>> sylvite.set_num_threads(0)
)",
                      "n"_a);
}

void define_module(nb::module_& module) {
  import_numpy();
  // Objects that a daemon thread or another library holds at exit are not the user's concern.
  nb::set_leak_warnings(nb::cast<bool>(nb::module_::import_("sys").attr("flags").attr("dev_mode")));
  nb::register_exception_translator(translate);
  module.attr("__version__") = SYLVITE_VERSION_TEXT;
  define_settings(module);
  for (const auto add : registrations()) {
    add(module);
  }
}

}  // namespace

Bindings::Bindings(void (*add)(nb::module_& module)) { registrations().push_back(add); }

}  // namespace sylvite::python

NB_MODULE(_core, module) { sylvite::python::define_module(module); }
