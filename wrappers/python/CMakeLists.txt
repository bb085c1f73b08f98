# The Python package. The build leaves an importable copy in python/sylvite of the build folder.

if(NOT Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python)
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy
             OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/sylvite)

nanobind_add_module(sylvite_python_module STABLE_ABI NB_SUPPRESS_WARNINGS NOMINSIZE NB_DOMAIN sylvite)
# nanobind's own sources are not held to this project's warnings.
get_target_property(nanobind_library sylvite_python_module LINK_LIBRARIES)
target_compile_options(${nanobind_library} PRIVATE -w)

target_sources(sylvite_python_module PRIVATE arrays.cpp call.cpp function.cpp module.cpp parameters.cpp)
foreach(operator IN LISTS SYLVITE_OPERATORS)
  file(GLOB binding CONFIGURE_DEPENDS ${operator}_binding.cpp)
  target_sources(sylvite_python_module PRIVATE ${binding})
endforeach()
target_include_directories(sylvite_python_module PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(sylvite_python_module SYSTEM PRIVATE ${Python_NumPy_INCLUDE_DIRS})
target_compile_options(sylvite_python_module PRIVATE -O2)
set_source_files_properties(module.cpp PROPERTIES
                            COMPILE_DEFINITIONS SYLVITE_VERSION_TEXT="${PROJECT_VERSION}")
target_link_libraries(sylvite_python_module PRIVATE sylvite)
target_link_options(sylvite_python_module PRIVATE
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(sylvite_python_module PROPERTIES
                      OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})

# Links, so that an edit to the Python sources needs no build.
file(GLOB sources CONFIGURE_DEPENDS sylvite/*.py sylvite/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(source IN LISTS sources)
  get_filename_component(name ${source} NAME)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()

add_custom_command(OUTPUT ${package}/_core.pyi
                   COMMAND Python::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/write_stubs.py ${package}
                   DEPENDS sylvite_python_module write_stubs.py VERBATIM)
add_custom_target(sylvite_python ALL DEPENDS ${package}/_core.pyi)

if(SKBUILD)
  install(TARGETS sylvite_python_module LIBRARY DESTINATION sylvite COMPONENT python)
  install(FILES ${sources} ${package}/_core.pyi DESTINATION sylvite COMPONENT python)

  # The module holds compiled code of Halide, of nanobind and of nanobind's hash map.
  set(notices ${CMAKE_CURRENT_BINARY_DIR}/notices)
  file(GLOB nanobind_license ${nanobind_ROOT}/../../nanobind-*.dist-info/licenses/LICENSE)
  configure_file(${nanobind_license} ${notices}/nanobind-LICENSE.txt COPYONLY)
  file(READ ${nanobind_ROOT}/../ext/robin_map/include/tsl/robin_map.h header)
  string(REGEX MATCH "^[^#]*" comment "${header}")
  file(WRITE ${notices}/robin-map-LICENSE.txt "${comment}")
  install(FILES ${SYLVITE_GENERATED_FOLDER}/Halide-LICENSE.txt ${notices}/nanobind-LICENSE.txt
                ${notices}/robin-map-LICENSE.txt
          DESTINATION ${SKBUILD_METADATA_DIR}/licenses COMPONENT python)
endif()
