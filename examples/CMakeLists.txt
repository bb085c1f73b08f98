if("pack_bits" IN_LIST SYLVITE_OPERATORS AND "binary_gemm" IN_LIST SYLVITE_OPERATORS)
  add_executable(nearest_digit nearest_digit.cpp)
  target_link_libraries(nearest_digit PRIVATE sylvite::sylvite)
endif()
