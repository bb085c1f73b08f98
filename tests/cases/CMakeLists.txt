add_library(sylvite_cases STATIC device_pages.cpp guarded_array.cpp)
foreach(operator IN LISTS SYLVITE_OPERATORS)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${operator}.cpp)
    target_sources(sylvite_cases PRIVATE ${operator}.cpp)
  endif()
endforeach()
target_link_libraries(sylvite_cases PUBLIC sylvite sylvite_internal)
# References round every step.
target_compile_options(sylvite_cases PUBLIC -ffp-contract=off)
