# Finds Halide 21, or else installs its pinned wheel into the build folder.
# Defines Halide::Halide, SYLVITE_HALIDE_RUNTIME_HEADERS (a folder) and SYLVITE_HALIDE_LICENSE.

# Halide's Python bindings are not used, and would ask for Python's development headers.
set(CMAKE_DISABLE_FIND_PACKAGE_Halide_Python ON)

# A wheel keeps its CMake package inside the Python package, where find_package does not look.
# Takes the Python interpreters to ask, in order.
macro(sylvite_find_halide)
  set(wheels "")
  foreach(python IN ITEMS ${ARGN})
    execute_process(
      COMMAND ${python} -c "import importlib.util as u; print(u.find_spec('halide').origin)"
      OUTPUT_VARIABLE wheel OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    if(IS_ABSOLUTE "${wheel}")
      cmake_path(GET wheel PARENT_PATH wheel)
      list(APPEND wheels ${wheel}/lib64/cmake ${wheel}/lib/cmake)
    endif()
  endforeach()
  list(PREPEND CMAKE_PREFIX_PATH ${wheels})
  find_package(Halide 21 QUIET CONFIG COMPONENTS Halide)
endmacro()

function(sylvite_install_halide python environment)
  file(STRINGS ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../requirements/build.txt pin REGEX "^halide==")
  string(CONCAT advice "Run `pip install ${pin}`, or set Halide_ROOT to a Halide 21, or set "
                       "SYLVITE_GENERATED_FOLDER to objects that were generated elsewhere.")
  if(NOT SYLVITE_DOWNLOAD_HALIDE)
    message(FATAL_ERROR "Halide 21 was not found, and SYLVITE_DOWNLOAD_HALIDE is off. ${advice}")
  elseif(NOT python)
    message(FATAL_ERROR "Halide 21 was not found, nor a python3 to download it with. ${advice}")
  endif()
  message(STATUS "sylvite: installing ${pin} into ${environment}")
  execute_process(COMMAND ${python} -m venv --clear ${environment} RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "${python} could not make a virtual environment for Halide; on Debian it "
                        "needs the package python3-venv. ${advice}")
  endif()
  execute_process(COMMAND ${environment}/bin/python -m pip install --quiet --no-deps
                          --disable-pip-version-check --only-binary=:all: ${pin}
                  RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "pip could not install ${pin}. ${advice}")
  endif()
endfunction()

find_program(SYLVITE_PYTHON NAMES python3 python HINTS ${CMAKE_CURRENT_LIST_DIR}/../.venv/bin
             DOC "The Python that has Halide's wheel, or that downloads it")
set(environment ${CMAKE_CURRENT_BINARY_DIR}/halide-venv)
sylvite_find_halide(${environment}/bin/python ${Python_EXECUTABLE} ${SYLVITE_PYTHON})
if(NOT Halide_FOUND)
  sylvite_install_halide(${SYLVITE_PYTHON} ${environment})
  unset(Halide_DIR CACHE)
  unset(HalideHelpers_DIR CACHE)
  sylvite_find_halide(${environment}/bin/python)
  find_package(Halide 21 REQUIRED CONFIG COMPONENTS Halide)
endif()

get_target_property(halide_include Halide::Runtime HEADER_DIRS)
set(SYLVITE_HALIDE_RUNTIME_HEADERS ${halide_include})

# Every build holds a copy of Halide's runtime, so it must carry the notice.
find_file(SYLVITE_HALIDE_LICENSE NAMES LICENSE.txt copyright NO_DEFAULT_PATH
          PATHS ${halide_include}/.. ${halide_include}/../..
          PATH_SUFFIXES share/doc/Halide share/doc/halide share/licenses/halide share/doc/libhalide21
          DOC "Halide's LICENSE.txt")
if(NOT SYLVITE_HALIDE_LICENSE)
  message(FATAL_ERROR "Halide's LICENSE.txt is not near ${halide_include}. "
                      "Set SYLVITE_HALIDE_LICENSE to its path.")
endif()
