#include "wrappers/python/daemon_threads.h"

#include <Python.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <unwind.h>

#include <exception>

namespace sylvite::python {
namespace {

[[noreturn]] void park() {
  for (;;) {
    pause();
  }
}

}  // namespace

bool is_main_thread() { return syscall(SYS_gettid) == getpid(); }

void park_daemons_that_terminate() {
  static const std::terminate_handler previous = std::set_terminate([] {
    if (Py_IsInitialized() == 0 && !is_main_thread()) {
      park();
    }
    previous();
  });
}

}  // namespace sylvite::python

// The unwinder consults the C++ personality routine before it runs anything in a frame. The
// linker's --wrap puts this one in its place, for the frames of this module alone.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the linker's names.
extern "C" {

_Unwind_Reason_Code __real___gxx_personality_v0(int, _Unwind_Action, _Unwind_Exception_Class,
                                                _Unwind_Exception*, _Unwind_Context*);

_Unwind_Reason_Code __wrap___gxx_personality_v0(int version, _Unwind_Action actions,
                                                _Unwind_Exception_Class kind,
                                                _Unwind_Exception* exception,
                                                _Unwind_Context* frame) {
  if ((actions & _UA_FORCE_UNWIND) != 0) {
    sylvite::python::park();
  }
  return __real___gxx_personality_v0(version, actions, kind, exception, frame);
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
