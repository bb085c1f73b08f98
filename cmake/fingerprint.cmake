# Tells whether a generator program, or an object that it wrote, was made from these sources.
#   cmake -DOPERATOR=... -DOUTPUT=... -P fingerprint.cmake
cmake_policy(VERSION 3.25...3.28)

# Sets `out` to the sources of the generator program of an operator, of <operator>_gpu or of
# `runtime`, beside main.cpp.
function(sylvite_program_sources program out)
  cmake_path(GET CMAKE_CURRENT_FUNCTION_LIST_DIR PARENT_PATH root)
  set(files generators/${program}/generator.cpp schedules/${program}/cpu.cpp)
  if(program MATCHES "^(.*)_gpu$")
    set(files generators/${CMAKE_MATCH_1}/generator_gpu.cpp schedules/${CMAKE_MATCH_1}/gpu.cpp)
  endif()
  # An operator may do with schedules/generic.h, and `runtime` has neither file.
  set(sources "")
  foreach(file IN LISTS files)
    if(EXISTS ${root}/${file})
      list(APPEND sources ${file})
    endif()
  endforeach()
  set(${out} "${sources}" PARENT_SCOPE)
endfunction()

# Sets `out` to a hash of the sources of an operator's generator, and `out`_FILES to their paths.
function(sylvite_fingerprint operator out)
  cmake_path(GET CMAKE_CURRENT_FUNCTION_LIST_DIR PARENT_PATH root)
  sylvite_program_sources(${operator} pending)
  list(PREPEND pending generators/main.cpp)
  set(files "")
  set(hashes "")
  while(pending)
    list(POP_FRONT pending file)
    if(NOT "${root}/${file}" IN_LIST files)
      list(APPEND files ${root}/${file})
      file(SHA256 ${root}/${file} hash)
      string(APPEND hashes ${hash})
      file(STRINGS ${root}/${file} includes REGEX "^#include \"(generators|schedules)/")
      list(TRANSFORM includes REPLACE "^#include \"([^\"]*)\".*" "\\1")
      list(APPEND pending ${includes})
    endif()
  endwhile()
  string(SHA256 hash ${hashes})
  set(${out} ${hash} PARENT_SCOPE)
  set(${out}_FILES ${files} PARENT_SCOPE)
endfunction()

if(CMAKE_SCRIPT_MODE_FILE STREQUAL CMAKE_CURRENT_LIST_FILE)
  sylvite_fingerprint(${OPERATOR} fingerprint)
  file(WRITE ${OUTPUT} ${fingerprint})
endif()
