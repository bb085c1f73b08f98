#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

namespace sylvite::python {

/// Calls C code that may wait for the GIL. If the interpreter is exiting by then, it ends this
/// daemon thread by unwinding it, and destructors would crash without the GIL. So the thread is
/// parked instead, as Python does itself from 3.14 on.
template <class Function, class... Arguments>
auto call_or_park(Function function, Arguments... arguments) {
  try {
    return function(arguments...);
  } catch (...) {
    for (;;) {
      pause();
    }
  }
}

/// Lets other Python threads run during its life.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() { call_or_park(PyEval_RestoreThread, state_); }

 private:
  PyThreadState* state_;
};

}  // namespace sylvite::python
