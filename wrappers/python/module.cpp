#include <exception>
#include <string_view>
#include <vector>

#include "sylvite/context.h"
#include "wrappers/python/binding.h"

namespace sylvite::python {
namespace {

std::vector<void (*)(nb::module_&)>& registrations() {
  static std::vector<void (*)(nb::module_&)> all;
  return all;
}

nb::str isa_name(Call& /*call*/) {
  const std::string_view name = to_string(isa());
  return nb::str(name.data(), name.size());
}

nb::int_ get_threads(Call& /*call*/) { return nb::int_(get_num_threads()); }

void set_threads(Call& /*call*/, int n) { set_num_threads(n); }

void define_settings(nb::module_& module) {
  define<isa_name>(
      module, "isa",
      R"(The instruction set that calls use. The environment variable SYLVITE_MAX_ISA caps it.

>>> sylvite.isa() in ("baseline", "avx2", "avx512", "neon", "neon_dot")
True
)");
  define<get_threads>(module, "get_num_threads",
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
  nb::register_exception_translator(
      [](const std::exception_ptr& exception, void* /*payload*/) { raise_in_python(exception); });
  module.attr("_signatures") = nb::dict();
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
