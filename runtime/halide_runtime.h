// Halide's runtime interface, under the names that it has in this library.
//
// The build prefixes every symbol of our copy of the runtime (cmake/prefix_symbols.cmake), so that
// it neither replaces nor uses the copy of another Halide user in the same program.
#pragma once

// NOLINTBEGIN(readability-identifier-naming)
#define halide_copy_to_device sylvite_halide_copy_to_device
#define halide_cuda_device_interface sylvite_halide_cuda_device_interface
#define halide_cuda_finalize_kernels sylvite_halide_cuda_finalize_kernels
#define halide_cuda_initialize_kernels sylvite_halide_cuda_initialize_kernels
#define halide_cuda_run sylvite_halide_cuda_run
#define halide_default_do_par_for sylvite_halide_default_do_par_for
#define halide_device_free sylvite_halide_device_free
#define halide_device_free_as_destructor sylvite_halide_device_free_as_destructor
#define halide_device_malloc sylvite_halide_device_malloc
#define halide_do_par_for sylvite_halide_do_par_for
#define halide_error sylvite_halide_error
#define halide_set_num_threads sylvite_halide_set_num_threads
#define halide_shutdown_thread_pool sylvite_halide_shutdown_thread_pool
// NOLINTEND(readability-identifier-naming)

#include <HalideRuntime.h>
#include <HalideRuntimeCuda.h>
