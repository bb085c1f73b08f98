# libsylvite: the wrappers, the plans, the runtime and every generated object, in one library.

set(table_folder ${PROJECT_BINARY_DIR}/table)
sylvite_write_table_headers(${table_folder})

set(patterns "")
foreach(operator IN LISTS SYLVITE_OPERATORS)
  list(APPEND patterns wrappers/${operator}.cpp wrappers/${operator}/*.cpp
                       schedules/${operator}/plan.cpp schedules/${operator}/plan/*.cpp)
endforeach()
if("network" IN_LIST SYLVITE_OPERATORS)
  list(APPEND patterns network/*.cpp)
endif()
list(TRANSFORM SYLVITE_GPU_OPERATORS REPLACE ".+" "schedules/\\0/plan_gpu.cpp" OUTPUT_VARIABLE gpu_plans)
file(GLOB operators CONFIGURE_DEPENDS ${patterns} ${gpu_plans})
set(sources
  runtime/call.cpp
  runtime/context.cpp
  runtime/cpu_features.cpp
  runtime/crew.cpp
  runtime/cuda.cpp
  runtime/cuda_driver.cpp
  runtime/cuda_hooks.cpp
  runtime/custom_kernel.cpp
  runtime/isa.cpp
  runtime/machine.cpp
  runtime/thread_limits.cpp
  runtime/thread_pool.cpp
  wrappers/checks.cpp
  wrappers/cuda.cpp
  wrappers/parallel.cpp
  wrappers/view.cpp
  ${operators})
# A tile is kernel code, which is fast in every type of build.
set_source_files_properties(${SYLVITE_EXTERN_TILES} PROPERTIES
                            COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)

if(SYLVITE_SHARED)
  add_library(sylvite SHARED)
  target_precompile_headers(sylvite PRIVATE ${CMAKE_CURRENT_LIST_DIR}/exports.h)
  target_link_options(sylvite PRIVATE -Xlinker --version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)
  set_target_properties(sylvite PROPERTIES
                        DISABLE_PRECOMPILE_HEADERS OFF
                        CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
                        LINK_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/exports.map
                        VERSION ${PROJECT_VERSION}
                        SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  # The pool's threads outlive any call, so dlclose must leave their code in place.
  target_link_options(sylvite PRIVATE LINKER:-z,nodelete)
else()
  add_library(sylvite STATIC)
endif()
add_library(sylvite::sylvite ALIAS sylvite)
target_sources(sylvite PRIVATE ${sources} ${SYLVITE_EXTERN_TILES} ${SYLVITE_GENERATED_OBJECTS})
add_dependencies(sylvite sylvite_kernels)
# What the public headers include. Reading it would be half the work of compiling most sources.
set(SYLVITE_STANDARD_HEADERS <algorithm> <array> <complex> <functional> <memory> <optional> <ranges>
                             <span> <string> <vector>)
target_precompile_headers(sylvite PRIVATE ${SYLVITE_STANDARD_HEADERS})
if("binary_gemm" IN_LIST SYLVITE_GPU_OPERATORS)
  include(cmake/tensor_cores.cmake)
endif()
# A unity build would join the operators, and then a program would link the kernels of them all.
set_target_properties(sylvite PROPERTIES POSITION_INDEPENDENT_CODE ON UNITY_BUILD OFF
                      SYLVITE_OPERATORS "${SYLVITE_OPERATORS}" EXPORT_PROPERTIES SYLVITE_OPERATORS)
target_compile_features(sylvite PUBLIC cxx_std_20)
target_compile_options(sylvite PRIVATE -fno-semantic-interposition)
# Whatever flags a parent project has, or lacks, the library stays exact and fast and can throw.
target_compile_options(sylvite PRIVATE -fno-fast-math -fexceptions $<$<CONFIG:>:-O2>)
target_include_directories(sylvite PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/wrappers/include>)
target_link_libraries(sylvite PRIVATE -pthread ${CMAKE_DL_LIBS})

# The headers that users never see. Tests and benchmarks link this too.
add_library(sylvite_internal INTERFACE)
target_include_directories(sylvite_internal INTERFACE ${PROJECT_SOURCE_DIR})
target_include_directories(sylvite_internal SYSTEM INTERFACE ${table_folder} ${SYLVITE_GENERATED_FOLDER})
target_link_libraries(sylvite PRIVATE $<BUILD_LOCAL_INTERFACE:sylvite_internal>)
