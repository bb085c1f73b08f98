# Compiles the C++ in the manual. Each block becomes <page>_<number>.inc, which a source here
# includes among the variables that it needs. tests/package builds the whole programs.

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})
foreach(page IN LISTS pages)
  cmake_path(GET page STEM stem)
  file(READ ${page} text)
  set(number 0)
  while(text MATCHES "```cpp\n([^`]*)```(.*)")
    math(EXPR number "${number} + 1")
    set(block "${CMAKE_MATCH_1}")
    set(text "${CMAKE_MATCH_2}")
    file(CONFIGURE OUTPUT ${stem}_${number}.inc CONTENT "@block@" @ONLY)
  endwhile()
endforeach()
include_directories(${CMAKE_CURRENT_BINARY_DIR})

add_executable(docs_test docs_test.cpp)
target_link_libraries(docs_test PRIVATE first_layer sylvite_test_support GTest::gmock_main)
target_precompile_headers(docs_test REUSE_FROM sylvite_test_support)
add_test(NAME docs COMMAND docs_test --gtest_brief=1)

add_library(docs_schedule OBJECT schedule.cpp)
target_link_libraries(docs_schedule PRIVATE sylvite_generator_main)
target_precompile_headers(docs_schedule REUSE_FROM sylvite_generator_main)

if(TARGET sylvite_python_module)
  add_library(docs_binding OBJECT binding.cpp)
  get_target_property(libraries sylvite_python_module LINK_LIBRARIES)
  target_link_libraries(docs_binding PRIVATE ${libraries} sylvite_internal)
  target_compile_options(docs_binding PRIVATE -O0 -fvisibility=hidden)
  add_dependencies(sylvite_python docs_binding)
endif()
