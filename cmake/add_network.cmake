# Compiles an ONNX model into the static library `name`. Its header, name.h, declares make_name().
#   sylvite_add_network(name MODEL file [OUTPUT tensor] [DEPENDS file...])
# docs/importing.md describes the arguments.
function(sylvite_add_network name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "MODEL;OUTPUT" "DEPENDS")
  set(error FATAL_ERROR "sylvite_add_network(${name}): ")
  get_target_property(operators sylvite::sylvite SYLVITE_OPERATORS)
  if(NOT name MATCHES "^[A-Za-z][A-Za-z0-9_]*$")
    message(${error} "the name must be a C++ identifier.")
  elseif(DEFINED ARG_UNPARSED_ARGUMENTS)
    message(${error} "\"${ARG_UNPARSED_ARGUMENTS}\" follows none of MODEL, OUTPUT, DEPENDS.")
  elseif(NOT DEFINED ARG_MODEL)
    message(${error} "MODEL must name an ONNX file.")
  elseif(NOT "network" IN_LIST operators)
    message(${error} "this sylvite lacks network, and has only: ${operators}")
  endif()

  # The importer runs from its sources, so the build needs no sylvite module for Python.
  get_property(packages GLOBAL PROPERTY SYLVITE_IMPORTER_PARENT)
  file(GLOB importer ${packages}/_onnx/*.py)
  if(NOT Python_EXECUTABLE)
    set(Python_EXECUTABLE python3) # Whichever is on the PATH of the build.
  endif()
  get_filename_component(model "${ARG_MODEL}" ABSOLUTE)
  if(EXISTS "${model}.data") # Where PyTorch's exporter puts the weights.
    list(APPEND ARG_DEPENDS "${model}.data")
  endif()

  set(work ${CMAKE_CURRENT_BINARY_DIR}/sylvite_network_${name})
  file(MAKE_DIRECTORY ${work})
  add_custom_command(
    OUTPUT ${work}/${name}.cpp ${work}/${name}.h
    COMMAND ${Python_EXECUTABLE} -B -m _onnx "${model}" ${work}/${name}.cpp "${ARG_OUTPUT}"
    DEPENDS "${model}" ${importer} ${ARG_DEPENDS}
    WORKING_DIRECTORY ${packages} COMMENT "Compiling ${ARG_MODEL} to C++" VERBATIM)
  add_library(${name} STATIC ${work}/${name}.cpp)
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${work}>)
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_link_libraries(${name} PUBLIC sylvite::sylvite)
endfunction()

# CMAKE_CURRENT_FUNCTION_LIST_DIR would need CMake 3.17, and the package serves 3.16.
set_property(GLOBAL PROPERTY SYLVITE_IMPORTER_PARENT
             ${CMAKE_CURRENT_LIST_DIR}/../wrappers/python/sylvite)
