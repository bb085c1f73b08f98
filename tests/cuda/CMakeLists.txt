# The GPU suites, on whatever this machine has: a GPU, the stub driver, and OpenCL.

list(TRANSFORM SYLVITE_GPU_OPERATORS REPLACE ".+" "../\\0_gpu_test.cpp" OUTPUT_VARIABLE suites)
if("binary_gemm" IN_LIST SYLVITE_GPU_OPERATORS)
  list(APPEND suites runtime_test.cpp)
endif()
add_library(sylvite_gpu_suites OBJECT main.cpp gpu_support.cpp ${suites})
target_link_libraries(sylvite_gpu_suites PUBLIC sylvite_test_support)
target_precompile_headers(sylvite_gpu_suites REUSE_FROM sylvite_test_support)

add_executable(sylvite_gpu_tests)
target_link_libraries(sylvite_gpu_tests PRIVATE sylvite_gpu_suites)
set_target_properties(sylvite_gpu_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ..)
add_test(NAME gpu COMMAND sylvite_gpu_tests --gtest_brief=1)
set_tests_properties(gpu PROPERTIES SKIP_REGULAR_EXPRESSION "GPU: none.*PASSED  . 0 tests")

add_library(sylvite_stand_in SHARED stand_in.cpp)
target_include_directories(sylvite_stand_in PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(sylvite_stand_in PRIVATE -O0)
set_target_properties(sylvite_stand_in PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                                                  LIBRARY_OUTPUT_DIRECTORY stand_in)
add_dependencies(sylvite_gpu_tests sylvite_stand_in)
add_test(NAME gpu_stub COMMAND sylvite_gpu_tests --gtest_brief=1)
set_tests_properties(gpu_stub PROPERTIES
                     ENVIRONMENT LD_LIBRARY_PATH=$<TARGET_FILE_DIR:sylvite_stand_in>
                     FAIL_REGULAR_EXPRESSION "GPU: (none|real)")

if(SYLVITE_SANITIZE OR NOT TARGET sylvite_runtime_generator)
  return()
endif()

find_program(SYLVITE_PTXAS ptxas PATHS /usr/local/cuda/bin)
find_package(OpenCL)
if(NOT SYLVITE_PTXAS OR NOT OpenCL_FOUND)
  add_test(NAME gpu_tools COMMAND ${CMAKE_COMMAND} -E echo "The other GPU tests need ptxas and OpenCL.")
  if(DEFINED ENV{CI})
    set_tests_properties(gpu_tools PROPERTIES WILL_FAIL ON)
  else()
    set_tests_properties(gpu_tools PROPERTIES SKIP_REGULAR_EXPRESSION need)
  endif()
  return()
endif()

add_test(NAME gpu_kernels
         COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/check_kernels.py ${SYLVITE_PTXAS}
                 ${CMAKE_NM} ${SYLVITE_GENERATED_FOLDER} ${SYLVITE_TENSOR_CORE_COMMAND})

cmake_path(GET SYLVITE_PTXAS PARENT_PATH toolkit_programs)
find_path(SYLVITE_CUDA_HEADERS cuda.h HINTS ${toolkit_programs}/../include REQUIRED)
add_library(sylvite_cuda_declarations OBJECT declarations.cpp)
target_include_directories(sylvite_cuda_declarations PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(sylvite_cuda_declarations SYSTEM PRIVATE ${SYLVITE_CUDA_HEADERS})

# The OpenCL objects define the same symbols as the CUDA ones, so the linker leaves those in the
# library, and they call the same hooks.
set(work ${CMAKE_CURRENT_BINARY_DIR}/opencl)
set(renames --redefine-syms=${PROJECT_BINARY_DIR}/generators/renames.txt)
foreach(hook device_interface initialize_kernels finalize_kernels run)
  list(APPEND renames --redefine-sym=halide_opencl_${hook}=sylvite_halide_opencl_${hook})
  list(APPEND aliases LINKER:--defsym=sylvite_halide_opencl_${hook}=sylvite_halide_cuda_${hook})
endforeach()
file(MAKE_DIRECTORY ${work})
sylvite_variants(variants)
list(FILTER variants INCLUDE REGEX "/cuda$")
list(FILTER variants EXCLUDE REGEX "tensor_cores")
foreach(variant IN LISTS variants)
  sylvite_split_variant(${variant})
  sylvite_generator_program(${SYLVITE_KERNEL_${kernel}_PROGRAM} program)
  sylvite_recipe(${variant} ${SYLVITE_HALIDE_TARGET_opencl} recipe)
  separate_arguments(arguments UNIX_COMMAND ${recipe})
  add_custom_command(
    OUTPUT ${work}/${symbol}.o
    # Halide warns of each assertion that OpenCL cannot check, so its output is shown only on failure.
    COMMAND sh -c [[output=$("$0" "$@" 2>&1) || ! echo "$output"]]
            ${program} -f ${symbol} -e object -o . ${arguments}
    COMMAND ${CMAKE_OBJCOPY} ${renames} ${symbol}.o
    DEPENDS ${program_DEPENDS} ${SYLVITE_GENERATED_FOLDER}/sylvite_runtime.o
    WORKING_DIRECTORY ${work} COMMENT "Generating ${symbol} as OpenCL" VERBATIM)
  list(APPEND opencl_objects ${work}/${symbol}.o)
endforeach()

add_executable(sylvite_opencl_tests opencl_engine.cpp ${opencl_objects})
target_link_libraries(sylvite_opencl_tests PRIVATE sylvite_gpu_suites sylvite_stand_in OpenCL::OpenCL)
target_link_options(sylvite_opencl_tests PRIVATE ${aliases})
set_target_properties(sylvite_opencl_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ..)
add_test(NAME gpu_opencl COMMAND sylvite_opencl_tests --gtest_brief=1 --gtest_filter=-*Large*)
set_tests_properties(gpu_opencl PROPERTIES ENVIRONMENT POCL_CACHE_DIR=${work}/cache COST 100
                                           FAIL_REGULAR_EXPRESSION "GPU: (none|real|a stub)")
