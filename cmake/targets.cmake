# The targets that kernels are compiled for. Each is a value of sylvite::Isa, has a file in
# schedules/tuned/, and is listed after those that it includes.

set(SYLVITE_HALIDE_TARGET_baseline x86-64-linux)
set(SYLVITE_HALIDE_TARGET_avx2 x86-64-linux-sse41-avx-avx2-f16c-fma)
set(SYLVITE_HALIDE_TARGET_avx512 x86-64-linux-avx512_cannonlake)
# Every Halide target with a vector popcount also allows opcodes that some such CPU lacks, and LLVM
# does use them. So only the kernels that count bits get one, and tests/scan_objects.py checks them.
set(SYLVITE_HALIDE_POPCOUNT_TARGET_avx512 x86-64-linux-avx512_zen4)
set(SYLVITE_HALIDE_TARGET_neon arm-64-linux)
set(SYLVITE_HALIDE_TARGET_neon_dot arm-64-linux-arm_dot_prod)
# The driver compiles this PTX for any later GPU. OpenCL serves only to test the same schedules.
set(SYLVITE_HALIDE_TARGET_cuda x86-64-linux-cuda-cuda_capability_75)
set(SYLVITE_HALIDE_TARGET_opencl x86-64-linux-opencl-cl_doubles)

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "sylvite runs on Linux, not on ${CMAKE_SYSTEM_NAME}.")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  set(SYLVITE_ALL_TARGETS baseline avx2 avx512 cuda)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(SYLVITE_ALL_TARGETS neon neon_dot)
else()
  message(FATAL_ERROR "sylvite runs on x86_64 and aarch64, not on ${CMAKE_SYSTEM_PROCESSOR}.")
endif()

# Assertions stay on. Without no_bounds_query, a null buffer would succeed and compute nothing.
set(SYLVITE_HALIDE_FEATURES user_context no_bounds_query large_buffers)
if(SYLVITE_SANITIZE MATCHES "address")
  list(APPEND SYLVITE_HALIDE_FEATURES asan check_unsafe_promises)
elseif(SYLVITE_SANITIZE MATCHES "thread")
  list(APPEND SYLVITE_HALIDE_FEATURES tsan)
endif()
