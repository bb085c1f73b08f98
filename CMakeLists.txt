cmake_minimum_required(VERSION 3.28)
project(sylvite VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Exact, fast kernels for binary, 8-bit and quaternion networks")

set(SYLVITE_OPERATORS all CACHE STRING "The operator families to build, such as pack_bits;binary_gemm")
set(SYLVITE_TARGETS all CACHE STRING "The instruction sets to build beside the baseline, such as avx2")
option(SYLVITE_BUILD_TESTS "Build the tests, which need GoogleTest" OFF)
option(SYLVITE_BUILD_EXAMPLES "Build the examples" OFF)
option(SYLVITE_BUILD_BENCHMARKS "Build the benchmarks, which need Google Benchmark and oneDNN" OFF)
set(SYLVITE_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize: address,undefined or thread")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The type of build" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow)

include(cmake/targets.cmake)
include(cmake/kernel_table.cmake)
include(generators/kernels.cmake)
include(cmake/choices.cmake)

add_subdirectory(generators)

# Added after the generators, which run during the build and are not instrumented.
if(SYLVITE_SANITIZE)
  add_compile_options(-fsanitize=${SYLVITE_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${SYLVITE_SANITIZE})
endif()

include(cmake/library.cmake)

if(SYLVITE_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(SYLVITE_BUILD_TESTS OR SYLVITE_BUILD_BENCHMARKS)
  add_subdirectory(tests/cases)
endif()
if(SYLVITE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(SYLVITE_BUILD_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
