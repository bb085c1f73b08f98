# Builds one generator program for each operator, and one for its GPU kernels.
# This folder is the only one that needs Halide.
# It is also a project of its own, for the builds that cmake/generator_programs.cmake describes.
cmake_minimum_required(VERSION 3.28)
cmake_path(GET CMAKE_CURRENT_SOURCE_DIR PARENT_PATH root)
if(CMAKE_CURRENT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR)
  project(sylvite_generators LANGUAGES CXX)
  include(${root}/cmake/kernel_table.cmake)
  include(kernels.cmake)
  set(programs ${SYLVITE_ALL_PROGRAMS})
else()
  set(programs runtime)
  foreach(kernel IN LISTS SYLVITE_KERNELS)
    list(APPEND programs ${SYLVITE_KERNEL_${kernel}_PROGRAM})
  endforeach()
  list(REMOVE_DUPLICATES programs)
endif()

include(${root}/cmake/halide.cmake)
include(${root}/cmake/fingerprint.cmake)
foreach(header HalideRuntime.h HalideRuntimeCuda.h)
  configure_file(${SYLVITE_HALIDE_RUNTIME_HEADERS}/${header} ${header} COPYONLY)
endforeach()
configure_file(${SYLVITE_HALIDE_LICENSE} Halide-LICENSE.txt COPYONLY)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
# The programs run where they are built, and must find libHalide from there.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY $<1:${CMAKE_CURRENT_BINARY_DIR}>)
set(CMAKE_SKIP_RPATH OFF)
set(CMAKE_SKIP_BUILD_RPATH OFF)
set(CMAKE_BUILD_WITH_INSTALL_RPATH OFF)

add_library(sylvite_generator_main OBJECT main.cpp)
target_link_libraries(sylvite_generator_main PUBLIC Halide::Halide)
target_include_directories(sylvite_generator_main PUBLIC ${root})
# Their time is spent in Halide's library, so optimising them only slows the build.
target_compile_options(sylvite_generator_main PUBLIC -O0)
target_precompile_headers(sylvite_generator_main PRIVATE <Halide.h>)

# Any program could write Halide's runtime. It has its own so that no edit of an operator redoes it.
foreach(operator IN LISTS programs)
  set(program sylvite_${operator}_generator)
  sylvite_program_sources(${operator} sources)
  list(TRANSFORM sources PREPEND ${root}/)
  add_executable(${program} ${sources})
  target_link_libraries(${program} PRIVATE sylvite_generator_main)
  target_precompile_headers(${program} REUSE_FROM sylvite_generator_main)
  add_custom_command(TARGET ${program} POST_BUILD
                     COMMAND ${CMAKE_COMMAND} -DOPERATOR=${operator} -DOUTPUT=${program}.sources
                             -P ${root}/cmake/fingerprint.cmake VERBATIM)
endforeach()
