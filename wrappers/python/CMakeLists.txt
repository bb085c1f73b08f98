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

function(configure_module module folder)
  target_sources(${module} PRIVATE arrays.cpp call.cpp daemon_threads.cpp function.cpp module.cpp
                                   openmp.cpp parameters.cpp signals.cpp streams.cpp torch_exchange.cpp)
  foreach(operator IN LISTS SYLVITE_OPERATORS)
    file(GLOB binding CONFIGURE_DEPENDS ${operator}_binding.cpp ${operator}_*_binding.cpp)
    target_sources(${module} PRIVATE ${binding})
  endforeach()
  target_include_directories(${module} PRIVATE ${PROJECT_SOURCE_DIR})
  target_include_directories(${module} SYSTEM PRIVATE ${Python_NumPy_INCLUDE_DIRS})
  target_compile_options(${module} PRIVATE -O2)
  target_link_libraries(${module} PRIVATE sylvite)
  target_link_options(${module} PRIVATE LINKER:--wrap=__gxx_personality_v0 # See daemon_threads.cpp.
                      LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  set_target_properties(${module} PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${folder})
endfunction()
configure_module(sylvite_python_module ${package})
target_precompile_headers(sylvite_python_module PRIVATE <nanobind/ndarray.h> ${SYLVITE_STANDARD_HEADERS})
set_source_files_properties(module.cpp PROPERTIES
                            COMPILE_DEFINITIONS SYLVITE_VERSION_TEXT="${PROJECT_VERSION}")

# Links, so that an edit to the Python sources needs no build.
file(GLOB sources CONFIGURE_DEPENDS sylvite/*.py sylvite/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(source IN LISTS sources ITEMS ${CMAKE_CURRENT_SOURCE_DIR}/sylvite/_onnx)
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
  install(DIRECTORY sylvite/_onnx DESTINATION sylvite COMPONENT python
          FILES_MATCHING PATTERN *.py PATTERN __pycache__ EXCLUDE)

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

# The module again, for the GPU bundle: in the stable ABI, which serves Python 3.12 and later
# whichever Python this build uses. nanobind_add_module knows only the latter.
set(SYLVITE_STABLE_PYTHON_HEADERS "" CACHE PATH "The headers of a Python from 3.12 on")
if(SYLVITE_STABLE_PYTHON_HEADERS)
  set(nanobind_source ${nanobind_ROOT}/../src/nb_combined.cpp)
  set_source_files_properties(${nanobind_source} PROPERTIES COMPILE_OPTIONS "-w;-fno-strict-aliasing")
  add_library(sylvite_stable_module MODULE EXCLUDE_FROM_ALL ${nanobind_source})
  configure_module(sylvite_stable_module ${PROJECT_BINARY_DIR}/python_stable)
  target_compile_definitions(sylvite_stable_module PRIVATE Py_LIMITED_API=0x030C0000 NB_DOMAIN=sylvite)
  target_include_directories(sylvite_stable_module SYSTEM PRIVATE ${SYLVITE_STABLE_PYTHON_HEADERS}
                             ${nanobind_ROOT}/../include ${nanobind_ROOT}/../ext/robin_map/include)
  file(WRITE ${PROJECT_BINARY_DIR}/python_stable/operators.txt "${SYLVITE_OPERATORS}")
  set_target_properties(sylvite_stable_module PROPERTIES PREFIX "" SUFFIX .abi3.so
                        CXX_VISIBILITY_PRESET hidden EXPORT_COMPILE_COMMANDS OFF)
endif()
