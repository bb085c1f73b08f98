add_library(sylvite_cases STATIC device_pages.cpp guarded_array.cpp guarded_pages.cpp)
if(SYLVITE_SANITIZE)
  # Marking and scanning pages would otherwise take much of a sanitized run.
  set_source_files_properties(guarded_array.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
                              COMPILE_OPTIONS "-O3;-fno-sanitize=all")
endif()
foreach(operator IN LISTS SYLVITE_OPERATORS)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${operator}/case.cpp)
    target_sources(sylvite_cases PRIVATE ${operator}/case.cpp)
  endif()
endforeach()
if("network" IN_LIST SYLVITE_OPERATORS)
  target_sources(sylvite_cases PRIVATE network/comparison.cpp network/random_graphs.cpp)
endif()
target_link_libraries(sylvite_cases PUBLIC sylvite sylvite_internal)
target_precompile_headers(sylvite_cases PRIVATE ${SYLVITE_STANDARD_HEADERS})
# References round every step.
target_compile_options(sylvite_cases PUBLIC -ffp-contract=off)
