// Lets Python exit while a daemon thread is inside this module.
//
// Before version 3.14, an exiting interpreter ends each thread that asks for the GIL by unwinding
// its stack. Our destructors would then release Python objects without the GIL, and a noexcept
// function or a catch (...) would abort. That can start in almost any function of Python's C API,
// since most can run Python code. So the thread is parked instead, as later versions do themselves.
// For this module's own frames, that takes no call.
#pragma once

namespace sylvite::python {

/// Whether this is the thread that runs signal handlers, and that outlives the interpreter.
bool is_main_thread();

/// For calls into a library such as PyTorch, which takes the GIL in a noexcept function: there the
/// unwinding ends in std::terminate before it reaches a frame of ours.
void park_daemons_that_terminate();

}  // namespace sylvite::python
