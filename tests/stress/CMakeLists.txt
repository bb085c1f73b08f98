file(GLOB draws CONFIGURE_DEPENDS ../cases/*/draws.cpp)
add_library(sylvite_operations OBJECT array.cpp draw.cpp operation.cpp ${draws})
target_link_libraries(sylvite_operations PUBLIC sylvite_cases)
target_precompile_headers(sylvite_operations PRIVATE ${SYLVITE_STANDARD_HEADERS})
# Only the file that fills and compares memory repays optimising. Sanitized, it would take most of a run.
target_compile_options(sylvite_operations PUBLIC -O0)
set_source_files_properties(array.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
                            COMPILE_OPTIONS "-O2;-fno-sanitize=all")

add_executable(sylvite_stress main.cpp invalid_trials.cpp valid_trials.cpp ../support/tsan.cpp)
target_link_libraries(sylvite_stress PRIVATE sylvite_operations)
target_precompile_headers(sylvite_stress REUSE_FROM sylvite_operations)

if(NOT CMAKE_CROSSCOMPILING)
  add_test(NAME stress COMMAND sylvite_stress mixed 10000)
endif()
