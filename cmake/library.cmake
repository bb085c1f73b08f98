# libsylvite: the wrappers, the runtime and every generated object, in one library.

set(table_folder ${PROJECT_BINARY_DIR}/table)
sylvite_write_table_headers(${table_folder})

list(TRANSFORM SYLVITE_OPERATORS REPLACE ".+" "wrappers/\\0.cpp" OUTPUT_VARIABLE wrappers)
set_source_files_properties(${SYLVITE_GENERATED_OBJECTS} PROPERTIES GENERATED ON)
# A tile is kernel code, which is fast in every type of build.
set_source_files_properties(${SYLVITE_EXTERN_TILES} PROPERTIES COMPILE_OPTIONS -O2)

add_library(sylvite STATIC
  runtime/call.cpp
  runtime/context.cpp
  runtime/custom_kernel.cpp
  runtime/isa.cpp
  runtime/thread_limits.cpp
  runtime/thread_pool.cpp
  wrappers/checks.cpp
  wrappers/view.cpp
  ${wrappers}
  ${SYLVITE_EXTERN_TILES}
  ${SYLVITE_GENERATED_OBJECTS})
add_library(sylvite::sylvite ALIAS sylvite)
add_dependencies(sylvite sylvite_kernels)
set_target_properties(sylvite PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_features(sylvite PUBLIC cxx_std_20)
target_compile_options(sylvite PRIVATE -fno-semantic-interposition)
target_include_directories(sylvite PUBLIC ${PROJECT_SOURCE_DIR}/wrappers/include)
find_package(Threads REQUIRED)
target_link_libraries(sylvite PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

# The headers that users never see. Tests and benchmarks link this too.
add_library(sylvite_internal INTERFACE)
target_include_directories(sylvite_internal INTERFACE ${PROJECT_SOURCE_DIR})
target_include_directories(sylvite_internal SYSTEM INTERFACE ${table_folder} ${SYLVITE_GENERATED_FOLDER})
target_link_libraries(sylvite PRIVATE $<BUILD_LOCAL_INTERFACE:sylvite_internal>)
