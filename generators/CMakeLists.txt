# Builds one generator program for each operator, and runs it for each variant in the table.
# The result is SYLVITE_GENERATED_FOLDER: objects and headers that need nothing more from Halide.

# A wheel keeps its CMake package inside the Python package, where find_package does not look.
if(NOT Halide_DIR AND NOT Halide_ROOT)
  find_program(SYLVITE_PYTHON NAMES python3 HINTS ${PROJECT_SOURCE_DIR}/.venv/bin)
  execute_process(COMMAND ${SYLVITE_PYTHON} -c "import halide; print(halide.install_dir())"
                  OUTPUT_VARIABLE wheel OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(wheel)
    list(PREPEND CMAKE_PREFIX_PATH ${wheel}/lib64/cmake ${wheel})
  endif()
endif()
find_package(Halide 21 REQUIRED COMPONENTS Halide)

include(${PROJECT_SOURCE_DIR}/cmake/tuned_parameters.cmake)
foreach(target IN LISTS SYLVITE_TARGETS)
  sylvite_read_tuned_parameters(${target})
endforeach()

# Another build can import these programs through sylvite-halide_generators_ROOT.
set(Halide_NO_DEFAULT_FLAGS ON)
foreach(operator IN LISTS SYLVITE_OPERATORS)
  add_halide_generator(sylvite_${operator}_generator
                       SOURCES ${operator}_generator.cpp ../schedules/${operator}_cpu.cpp)
  if(TARGET sylvite_${operator}_generator)
    target_include_directories(sylvite_${operator}_generator PRIVATE ${PROJECT_SOURCE_DIR})
    # Their time is spent in Halide's library, so optimising them only slows the build.
    target_compile_options(sylvite_${operator}_generator PRIVATE -O0)
  endif()
endforeach()

set(folder ${PROJECT_BINARY_DIR}/generated)
set(renames ${CMAKE_CURRENT_BINARY_DIR}/renames.txt)
set(objects "")
get_target_property(halide_include Halide::Runtime HEADER_DIRS)
configure_file(${halide_include}/HalideRuntime.h ${folder}/HalideRuntime.h COPYONLY)

# Copies the object of a Halide library into `folder`, with the runtime's symbols renamed.
macro(sylvite_collect_object library)
  set_target_properties(${library} PROPERTIES EXCLUDE_FROM_ALL ON)
  add_custom_command(OUTPUT ${folder}/${library}.o
                     COMMAND ${CMAKE_OBJCOPY} --redefine-syms=${renames} ${library}.o ${folder}/${library}.o
                     DEPENDS ${library}.o ${renames} COMMENT "" VERBATIM)
  list(APPEND objects ${folder}/${library}.o)
endmacro()

list(GET SYLVITE_TARGETS 0 lowest)
list(JOIN SYLVITE_HALIDE_FEATURES - features)
add_halide_runtime(sylvite_runtime TARGETS ${SYLVITE_HALIDE_TARGET_${lowest}}-${features})
add_custom_command(OUTPUT ${renames}
                   COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DRUNTIME=sylvite_runtime.o
                           -DOUTPUT=${renames} -P ${PROJECT_SOURCE_DIR}/cmake/prefix_symbols.cmake
                   DEPENDS sylvite_runtime.o ${PROJECT_SOURCE_DIR}/cmake/prefix_symbols.cmake VERBATIM)
sylvite_collect_object(sylvite_runtime)

set(headers "")
sylvite_variants(variants)
foreach(variant IN LISTS variants)
  sylvite_split_variant(${variant})
  add_halide_library(${symbol}
    FROM sylvite::halide_generators::sylvite_${SYLVITE_KERNEL_${kernel}_OPERATOR}_generator
    GENERATOR ${SYLVITE_KERNEL_${kernel}_GENERATOR}
    TARGETS ${SYLVITE_HALIDE_TARGET_${target}}
    FEATURES ${SYLVITE_HALIDE_FEATURES}
    PARAMS ${SYLVITE_KERNEL_${kernel}_PARAMS} ${SYLVITE_TUNED_${kernel}_${class}_${target}}
    USE_RUNTIME sylvite_runtime
    STMT stmt)
  sylvite_collect_object(${symbol})
  # An unchanged header keeps its time, so that a new schedule recompiles no wrapper.
  add_custom_command(OUTPUT ${folder}/${symbol}.h
                     COMMAND ${CMAKE_COMMAND} -E copy_if_different ${symbol}.h ${folder}
                     DEPENDS ${symbol}.h COMMENT "" VERBATIM)
  list(APPEND headers ${folder}/${symbol}.h)
endforeach()
add_custom_target(sylvite_kernels DEPENDS ${objects} ${headers})

set(SYLVITE_GENERATED_FOLDER ${folder} PARENT_SCOPE)
set(SYLVITE_GENERATED_OBJECTS ${objects} PARENT_SCOPE)
