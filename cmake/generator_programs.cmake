# Supplies the generator programs, which run on the machine that builds. They come from
#  - another build of sylvite, if sylvite-halide_generators_ROOT names its folder;
#  - this build, if it is a native build of sylvite alone;
#  - otherwise a nested build, which sees neither a cross compiler nor a parent project's flags, and
#    keeps Halide and Python out of the parent's cache.
include_guard(GLOBAL)
include(${CMAKE_CURRENT_LIST_DIR}/fingerprint.cmake)

set(sylvite-halide_generators_ROOT "" CACHE PATH "A native build of sylvite whose generators to reuse")
set(SYLVITE_HOST_CXX_COMPILER "" CACHE STRING "The compiler of a nested build of the generators")
if(FETCHCONTENT_FULLY_DISCONNECTED)
  option(SYLVITE_DOWNLOAD_HALIDE "Install Halide into the build folder if it is not found" OFF)
else()
  option(SYLVITE_DOWNLOAD_HALIDE "Install Halide into the build folder if it is not found" ON)
endif()

function(sylvite_add_nested_generators source folder)
  if(CMAKE_VERSION VERSION_LESS 3.28)
    message(FATAL_ERROR "Generating sylvite's kernels needs CMake 3.28, but this is ${CMAKE_VERSION}.")
  endif()
  set(forwarded Halide_DIR Halide_ROOT SYLVITE_DOWNLOAD_HALIDE SYLVITE_HALIDE_LICENSE SYLVITE_PYTHON
                Python_EXECUTABLE CMAKE_MAKE_PROGRAM)
  set(settings "")
  foreach(name IN LISTS forwarded)
    if(NOT "${${name}}" MATCHES "^$|-NOTFOUND$")
      list(APPEND settings -D${name}=${${name}})
    endif()
  endforeach()
  if(CMAKE_VERSION VERSION_LESS 4.5)
    list(APPEND settings --no-warn-unused-cli)
  else()
    list(APPEND settings -Wno-unused-cli)
  endif()
  set(prefixes "")
  if(NOT CMAKE_CROSSCOMPILING)
    set(prefixes ${CMAKE_PREFIX_PATH})
  endif()
  if(SYLVITE_HOST_CXX_COMPILER)
    list(APPEND settings -DCMAKE_CXX_COMPILER=${SYLVITE_HOST_CXX_COMPILER})
  elseif(NOT CMAKE_CROSSCOMPILING AND NOT CMAKE_CXX_COMPILER_ARG1)
    list(APPEND settings -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER})
  endif()

  if(CMAKE_GENERATOR MATCHES "Ninja")
    set(generator Ninja)
    set(build ${CMAKE_COMMAND} --build ${folder} --target)
  else()
    set(generator "Unix Makefiles")
    set(build "$(MAKE)" -C ${folder})  # So that it shares the jobs of the outer Make.
  endif()
  set(unset CXX CXXFLAGS LDFLAGS CMAKE_TOOLCHAIN_FILE)
  list(TRANSFORM unset PREPEND --unset=)
  message(STATUS "sylvite: configuring the generator programs in ${folder}")
  execute_process(COMMAND ${CMAKE_COMMAND} -E env ${unset}
                          ${CMAKE_COMMAND} -S ${source} -B ${folder} -G ${generator} ${settings}
                          "-DCMAKE_PREFIX_PATH=${prefixes}"
                  COMMAND_ERROR_IS_FATAL ANY)

  set(programs ${SYLVITE_ALL_PROGRAMS})
  list(TRANSFORM programs REPLACE ".+" "sylvite_\\0_generator")
  list(TRANSFORM programs PREPEND ${folder}/)
  add_custom_target(sylvite_generators
                    COMMAND ${build} $<REMOVE_DUPLICATES:$<TARGET_PROPERTY:sylvite_generators,SYLVITE_PROGRAMS>>
                    BYPRODUCTS ${programs} COMMAND_EXPAND_LISTS VERBATIM USES_TERMINAL)
endfunction()

# Sets `out` to the folder of the programs, which also holds HalideRuntime*.h and Halide-LICENSE.txt.
function(sylvite_generator_folder out)
  get_property(folder GLOBAL PROPERTY SYLVITE_GENERATOR_FOLDER)
  if(NOT folder)
    cmake_path(SET source NORMALIZE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../generators)
    if(sylvite-halide_generators_ROOT)
      set(folder ${sylvite-halide_generators_ROOT}/generators)
      if(NOT EXISTS ${folder}/HalideRuntime.h)
        message(FATAL_ERROR "sylvite-halide_generators_ROOT is ${sylvite-halide_generators_ROOT}, "
                            "but must be the folder of a native build of sylvite.")
      endif()
    elseif(CMAKE_SOURCE_DIR STREQUAL "${sylvite_SOURCE_DIR}" AND NOT CMAKE_CROSSCOMPILING)
      set(folder ${CMAKE_BINARY_DIR}/generators)
      add_subdirectory(${source} ${folder})
    else()
      set(folder ${CMAKE_CURRENT_BINARY_DIR}/sylvite_generators)
      sylvite_add_nested_generators(${source} ${folder})
    endif()
    set_property(GLOBAL PROPERTY SYLVITE_GENERATOR_FOLDER ${folder})
  endif()
  set(${out} ${folder} PARENT_SCOPE)
endfunction()

# Sets `out` to the path of the program of an operator, of <operator>_gpu or of `runtime`, and
# `out`_DEPENDS to what a command that runs it depends on.
function(sylvite_generator_program operator out)
  sylvite_generator_folder(folder)
  set(name sylvite_${operator}_generator)
  set(depends ${folder}/${name})
  if(TARGET ${name})
    set(depends ${name})
  elseif(TARGET sylvite_generators)
    set_property(TARGET sylvite_generators APPEND PROPERTY SYLVITE_PROGRAMS ${name})
    list(APPEND depends sylvite_generators)
  else()
    sylvite_fingerprint(${operator} wanted)
    set(found "")
    if(EXISTS ${folder}/${name}.sources)
      file(READ ${folder}/${name}.sources found)
    endif()
    if(NOT found STREQUAL wanted)
      message(FATAL_ERROR "${folder}/${name} is missing, or was built from other sources. Build it "
                          "first, or clear sylvite-halide_generators_ROOT.")
    endif()
  endif()
  set(${out} ${folder}/${name} PARENT_SCOPE)
  set(${out}_DEPENDS ${depends} PARENT_SCOPE)
endfunction()

# Writes Halide's runtime for `triple` as runtime.o in the folder `work`, and the new names of its
# symbols as renames.txt. The renamed object is `output`.
function(sylvite_generate_runtime triple work output)
  sylvite_generator_program(runtime program)
  list(JOIN SYLVITE_HALIDE_FEATURES - features)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/prefix_symbols.cmake)
  file(MAKE_DIRECTORY ${work})
  add_custom_command(
    OUTPUT ${output} BYPRODUCTS ${work}/renames.txt
    COMMAND ${program} -r runtime -e object -o . target=${triple}-${features}
    COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DRUNTIME=runtime.o -DOUTPUT=renames.txt -P ${script}
    COMMAND ${CMAKE_OBJCOPY} --redefine-syms=renames.txt runtime.o ${output}
    DEPENDS ${program_DEPENDS} ${script}
    WORKING_DIRECTORY ${work} COMMENT "Generating Halide's runtime" VERBATIM)
endfunction()
