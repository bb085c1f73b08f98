if("pack_bits" IN_LIST SYLVITE_OPERATORS AND "binary_gemm" IN_LIST SYLVITE_OPERATORS)
  add_executable(nearest_digit nearest_digit.cpp)
  target_link_libraries(nearest_digit PRIVATE sylvite::sylvite)
endif()
# Only on request, since it needs a Python with the onnx package.
if("network" IN_LIST SYLVITE_OPERATORS)
  add_subdirectory(digits EXCLUDE_FROM_ALL)
endif()
# It runs a generator, which a build from generated objects does without.
if("binary_gemm" IN_LIST SYLVITE_OPERATORS AND "$CACHE{SYLVITE_GENERATED_FOLDER}" STREQUAL "")
  add_subdirectory(custom_kernel)
endif()
