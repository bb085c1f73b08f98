// Halide's runtime interface, under the names that it has in this library.
//
// The build prefixes every symbol of our copy of the runtime (cmake/prefix_symbols.cmake), so that
// it neither replaces nor uses the copy of another Halide user in the same program.
#pragma once

// NOLINTBEGIN(readability-identifier-naming)
#define halide_default_do_par_for sylvite_halide_default_do_par_for
#define halide_do_par_for sylvite_halide_do_par_for
#define halide_error sylvite_halide_error
#define halide_set_num_threads sylvite_halide_set_num_threads
#define halide_shutdown_thread_pool sylvite_halide_shutdown_thread_pool
// NOLINTEND(readability-identifier-naming)

#include <HalideRuntime.h>
