# Supplies the machine code of every variant: generates it, or checks the folder that the option
# SYLVITE_GENERATED_FOLDER names. Either way, that variable then names a folder of objects and
# headers that need nothing more from Halide, and the target sylvite_kernels brings it up to date.
include(cmake/generator_programs.cmake)
include(cmake/tuned_parameters.cmake)

# Sets `out` to the generator's arguments for a variant.
function(sylvite_recipe variant halide_target out)
  sylvite_split_variant(${variant})
  set(features ${SYLVITE_HALIDE_FEATURES})
  if(target STREQUAL "cuda")  # Device code cannot report to a sanitizer.
    list(REMOVE_ITEM features asan tsan check_unsafe_promises)
  endif()
  list(JOIN features - features)
  string(JOIN " " recipe -g ${SYLVITE_KERNEL_${kernel}_GENERATOR}
         target=${halide_target}-${features}-no_runtime
         ${SYLVITE_KERNEL_${kernel}_PARAMS} ${SYLVITE_CLASS_${kernel}_${class}_PARAMS}
         ${SYLVITE_TUNED_${kernel}_${class}_${target}})
  set(${out} ${recipe} PARENT_SCOPE)
endfunction()

function(sylvite_generate_variant symbol operator recipe)
  sylvite_generator_program(${operator} program)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/collect_object.cmake)
  set(folder ${SYLVITE_GENERATED_FOLDER})
  separate_arguments(arguments UNIX_COMMAND ${recipe})
  add_custom_command(
    OUTPUT ${folder}/${symbol}.o BYPRODUCTS ${folder}/${symbol}.h ${folder}/${symbol}.stamp
    COMMAND ${program} -f ${symbol} -e object,c_header,stmt -o . ${arguments}
    COMMAND ${CMAKE_COMMAND} -DSYMBOL=${symbol} -DFOLDER=${folder} -DPROGRAM=${program}
            -DRECIPE=${recipe} -DOBJCOPY=${CMAKE_OBJCOPY} -P ${script}
    DEPENDS ${program_DEPENDS} ${folder}/sylvite_runtime.o ${script}
    WORKING_DIRECTORY ${PROJECT_BINARY_DIR}/generators COMMENT "Generating ${symbol}" VERBATIM)
endfunction()

function(sylvite_check_variant symbol operator recipe)
  set(stem ${SYLVITE_GENERATED_FOLDER}/${symbol})
  set(error FATAL_ERROR "SYLVITE_GENERATED_FOLDER (${SYLVITE_GENERATED_FOLDER}) does not fit: ")
  if(NOT EXISTS ${stem}.stamp OR NOT EXISTS ${stem}.o OR NOT EXISTS ${stem}.h)
    message(${error} "it lacks ${symbol}. Generate it with the same SYLVITE_OPERATORS and "
                     "SYLVITE_TARGETS, for the same kind of CPU.")
  endif()
  file(STRINGS ${stem}.stamp stamp)
  list(POP_FRONT stamp its_recipe its_sources its_object)
  sylvite_fingerprint(${operator} sources)
  file(SHA256 ${stem}.o object)
  if(NOT its_sources STREQUAL sources)
    message(${error} "${symbol} was generated from other sources.")
  elseif(NOT its_recipe STREQUAL recipe)
    message(${error} "${symbol} was generated with other options.\n"
                     "  It has:  ${its_recipe}\n  We need: ${recipe}")
  elseif(NOT its_object STREQUAL object)
    message(${error} "${symbol}.o has changed since it was generated.")
  endif()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources_FILES} ${stem}.stamp)
endfunction()

# Sets SYLVITE_GENERATED_FOLDER and SYLVITE_GENERATED_OBJECTS.
function(sylvite_supply_objects)
  set(support_files HalideRuntime.h HalideRuntimeCuda.h Halide-LICENSE.txt)
  if(SYLVITE_GENERATED_FOLDER)
    set(supply sylvite_check_variant)
    foreach(file IN ITEMS sylvite_runtime.o ${support_files})
      if(NOT EXISTS ${SYLVITE_GENERATED_FOLDER}/${file})
        message(FATAL_ERROR "SYLVITE_GENERATED_FOLDER (${SYLVITE_GENERATED_FOLDER}) lacks ${file}. "
                            "It must be a copy of the folder generated/ of a finished build.")
      endif()
    endforeach()
  else()
    set(supply sylvite_generate_variant)
    set(SYLVITE_GENERATED_FOLDER ${PROJECT_BINARY_DIR}/generated)
    sylvite_generator_folder(generators)
    foreach(file IN LISTS support_files)
      configure_file(${generators}/${file} ${SYLVITE_GENERATED_FOLDER}/${file} COPYONLY)
    endforeach()
    list(GET SYLVITE_TARGETS 0 baseline)
    sylvite_generate_runtime(${SYLVITE_HALIDE_TARGET_${baseline}} ${PROJECT_BINARY_DIR}/generators
                             ${SYLVITE_GENERATED_FOLDER}/sylvite_runtime.o)
  endif()

  set(SYLVITE_GENERATED_OBJECTS ${SYLVITE_GENERATED_FOLDER}/sylvite_runtime.o)
  sylvite_variants(variants)
  foreach(variant IN LISTS variants)
    sylvite_split_variant(${variant})
    set(halide_target ${SYLVITE_HALIDE_TARGET_${target}})
    if(SYLVITE_KERNEL_${kernel}_POPCOUNT AND SYLVITE_HALIDE_POPCOUNT_TARGET_${target})
      set(halide_target ${SYLVITE_HALIDE_POPCOUNT_TARGET_${target}})
    endif()
    sylvite_recipe(${variant} ${halide_target} recipe)
    set_property(GLOBAL PROPERTY SYLVITE_RECIPE_${symbol} ${recipe})  # For kernels.json.
    sylvite_write_origin(${PROJECT_BINARY_DIR}/generators ${symbol} ${kernel}_${class}_${target})
    cmake_language(CALL ${supply} ${symbol} ${SYLVITE_KERNEL_${kernel}_PROGRAM} ${recipe})
    list(APPEND SYLVITE_GENERATED_OBJECTS ${SYLVITE_GENERATED_FOLDER}/${symbol}.o)
  endforeach()
  add_custom_target(sylvite_kernels DEPENDS ${SYLVITE_GENERATED_OBJECTS})
  return(PROPAGATE SYLVITE_GENERATED_FOLDER SYLVITE_GENERATED_OBJECTS)
endfunction()

foreach(target IN LISTS SYLVITE_TARGETS)
  sylvite_read_tuned_parameters(${target})
endforeach()
sylvite_supply_objects()
