add_executable(nearest_digit nearest_digit.cpp)
target_link_libraries(nearest_digit PRIVATE sylvite::sylvite)
