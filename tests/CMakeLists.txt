if(CMAKE_CROSSCOMPILING)
  # Debian ships GoogleTest's source for this purpose.
  set(CMAKE_COMPILE_WARNING_AS_ERROR OFF)
  set(CMAKE_POLICY_VERSION_MINIMUM 3.10)
  add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL SYSTEM)
  unset(CMAKE_COMPILE_WARNING_AS_ERROR)
  target_compile_options(gtest PRIVATE -O0)
  target_compile_options(gmock PRIVATE -O0)
else()
  find_package(GTest REQUIRED)
endif()
find_package(nlohmann_json REQUIRED)
find_package(Python3 REQUIRED)

list(TRANSFORM SYLVITE_OPERATORS APPEND _test.cpp OUTPUT_VARIABLE suites)
foreach(operator IN LISTS SYLVITE_OPERATORS)
  file(GLOB more_suites CONFIGURE_DEPENDS ${operator}_*_test.cpp)
  list(APPEND suites ${more_suites})
endforeach()
list(FILTER suites EXCLUDE REGEX "_gpu_test\\.cpp$")
# The suites of the common code reach it through these operators.
if("pack_bits" IN_LIST SYLVITE_OPERATORS AND "binary_gemm" IN_LIST SYLVITE_OPERATORS)
  list(APPEND suites checks_test.cpp runtime_test.cpp)
endif()
add_library(sylvite_test_support STATIC support/support.cpp)
target_link_libraries(sylvite_test_support PUBLIC sylvite_cases GTest::gmock nlohmann_json::nlohmann_json)
# The suites spend their time in the cases, so optimising them only slows the build.
target_compile_options(sylvite_test_support PUBLIC -O0)
target_precompile_headers(sylvite_test_support PRIVATE <gmock/gmock.h> <filesystem> ${SYLVITE_STANDARD_HEADERS})
add_executable(sylvite_tests crew_test.cpp plan_test.cpp support/main.cpp support/tsan.cpp ${suites})
target_link_libraries(sylvite_tests PRIVATE sylvite_test_support)
target_precompile_headers(sylvite_tests REUSE_FROM sylvite_test_support)
set_source_files_properties(support/support.cpp PROPERTIES
                            COMPILE_DEFINITIONS SYLVITE_DEFAULT_TEST_DATA="${PROJECT_SOURCE_DIR}/../shared")

if(SYLVITE_GPU_OPERATORS)
  add_subdirectory(cuda)
endif()

if(SYLVITE_OPERATORS STREQUAL SYLVITE_ALL_OPERATORS AND CMAKE_CROSSCOMPILING)
  add_subdirectory(stress EXCLUDE_FROM_ALL)
elseif(SYLVITE_OPERATORS STREQUAL SYLVITE_ALL_OPERATORS)
  add_subdirectory(stress)
endif()

# Runs the suites on an emulated CPU, which must be given the instruction set `isa`.
function(sylvite_emulated_test name isa)
  add_test(NAME ${name} COMMAND ${ARGN} $<TARGET_FILE:sylvite_tests> --gtest_brief=1
                                --gtest_filter=-*Large*:Fork.*)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT SYLVITE_EXPECTED_ISA=${isa} LABELS emulated)
endfunction()

if(CMAKE_CROSSCOMPILING)
  sylvite_emulated_test(qemu_cortex_a53 neon ${CMAKE_CROSSCOMPILING_EMULATOR} -cpu cortex-a53)
  sylvite_emulated_test(qemu_neoverse_n1 neon_dot ${CMAKE_CROSSCOMPILING_EMULATOR} -cpu neoverse-n1)
elseif(SYLVITE_SANITIZE)
  # The sanitizers' own locks do not survive a fork among threads.
  set(filter -Fork.*)
  if(SYLVITE_SANITIZE STREQUAL "thread")
    set(filter *Thread*:*Checkpoint*:ParallelFor.*${filter})
  endif()
  add_test(NAME sanitized COMMAND sylvite_tests --gtest_brief=1 --gtest_filter=${filter})
  return()
else()
  add_test(NAME native COMMAND sylvite_tests --gtest_brief=1)
endif()

if("binary_gemm" IN_LIST SYLVITE_OPERATORS)
  add_test(NAME objects COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/scan_objects.py
                                ${CMAKE_OBJDUMP} ${CMAKE_NM} $<TARGET_FILE:sylvite> ${SYLVITE_CPU_TARGETS})
endif()
if(CMAKE_CROSSCOMPILING)
  return()
endif()

add_test(NAME layers COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/check_layers.py)

if("avx2" IN_LIST SYLVITE_TARGETS)
  sylvite_emulated_test(qemu_opteron baseline qemu-x86_64 -cpu Opteron_G1)
  sylvite_emulated_test(qemu_haswell avx2 qemu-x86_64 -cpu Haswell-noTSX -E SYLVITE_READABLE_GUARDS=1)
endif()

# qemu has no AVX-512, so a CPU without it runs those variants on Bochs.
file(STRINGS /proc/cpuinfo has_vector_popcount REGEX avx512_vpopcntdq LIMIT_COUNT 1)
if("avx512" IN_LIST SYLVITE_TARGETS AND NOT has_vector_popcount)
  add_test(NAME bochs_ice_lake
           COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/emulation/run_on_bochs.py
                   --env SYLVITE_EXPECTED_ISA=avx512
                   $<TARGET_FILE:sylvite_tests> --gtest_brief=1 --gtest_filter=-*Large*:Fork.*)
  set_tests_properties(bochs_ice_lake PROPERTIES LABELS emulated SKIP_RETURN_CODE 77 COST 200)
endif()

# package/check_package.py builds this one. Here it only gets a compile command, for clang-tidy.
add_executable(consumer EXCLUDE_FROM_ALL package/consumer/consumer.cpp)
target_link_libraries(consumer PRIVATE sylvite)

if(TARGET sylvite_operations)
  foreach(name allocation stack)
    add_executable(${name}_test programs/${name}_test.cpp)
    target_link_libraries(${name}_test PRIVATE sylvite_operations GTest::gtest_main)
    add_test(NAME ${name} COMMAND ${name}_test)
  endforeach()
endif()

add_executable(describe_context programs/describe_context.cpp)
target_link_libraries(describe_context PRIVATE sylvite)
function(sylvite_environment_test name setting expected)
  add_test(NAME environment_${name} COMMAND describe_context)
  set_tests_properties(environment_${name} PROPERTIES
                       ENVIRONMENT "${setting}" PASS_REGULAR_EXPRESSION "${expected}")
endfunction()
list(GET SYLVITE_TARGETS 0 lowest)
sylvite_environment_test(isa "SYLVITE_MAX_ISA= BaseLine\r" "isa=${lowest} threads=7")
sylvite_environment_test(bad_isa "SYLVITE_MAX_ISA=avx3" "\"avx3\".*baseline, avx2, avx512, neon, neon_dot")
sylvite_environment_test(threads "SYLVITE_NUM_THREADS=3" "threads=3")
sylvite_environment_test(empty "SYLVITE_MAX_ISA=;SYLVITE_NUM_THREADS=" "threads=7")
sylvite_environment_test(bad_threads "SYLVITE_NUM_THREADS=2x" "\"2x\" but must be a whole number")
sylvite_environment_test(no_threads "SYLVITE_NUM_THREADS=0" "\"0\" but must be a whole number")

if(TARGET sylvite_tuner)
  foreach(suite files mutations search)
    add_test(NAME tuner_${suite} COMMAND Python3::Interpreter -B -m unittest --failfast check_${suite}
             WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/tuner)
    set_property(TEST tuner_${suite} PROPERTY ENVIRONMENT SYLVITE_BUILD=${PROJECT_BINARY_DIR}
                 CMAKE=${CMAKE_COMMAND} CMAKE_GENERATOR=${CMAKE_GENERATOR} CXX=${CMAKE_CXX_COMPILER})
  endforeach()
endif()

# The rest run these operators' generators.
if(NOT TARGET sylvite_pack_bits_generator OR NOT TARGET sylvite_binary_gemm_generator
   OR NOT TARGET sylvite_binary_conv_generator)
  return()
endif()

if(TARGET first_layer AND SYLVITE_OPERATORS STREQUAL SYLVITE_ALL_OPERATORS)
  add_subdirectory(docs)
endif()

if(lowest STREQUAL "baseline")
  sylvite_add_kernel(fixed_product KERNEL binary_gemm_f32 PARAMS block_m=16 SHAPE depth=1000 out=_x200)
  sylvite_add_kernel(lenient_product KERNEL binary_gemm_i32 SHAPE out=_x200 FALLBACK)
  sylvite_add_kernel(own_bit_pool KERNEL max_pool_bits)
  # No CPU has both of these features.
  sylvite_add_kernel(foreign_unpack KERNEL unpack_rows TARGET x86-64-linux-fma4-avx512_skylake)
  add_executable(custom_kernel_test programs/custom_kernel_test.cpp)
  target_link_libraries(custom_kernel_test PRIVATE fixed_product lenient_product foreign_unpack
                                                   own_bit_pool sylvite_test_support GTest::gmock_main)
  target_precompile_headers(custom_kernel_test REUSE_FROM sylvite_test_support)
  add_test(NAME custom_kernel COMMAND custom_kernel_test)
endif()

find_package(HalideHelpers REQUIRED)
add_halide_library(own_pipeline FROM sylvite_pack_bits_generator GENERATOR unpack_bits TARGETS cmake)
add_executable(other_halide_user programs/other_halide_user.cpp)
target_link_libraries(other_halide_user PRIVATE sylvite own_pipeline GTest::gtest_main)
target_compile_options(other_halide_user PRIVATE -O0)
add_test(NAME other_halide_user COMMAND other_halide_user)
