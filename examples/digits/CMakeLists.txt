# Also builds alone, against an installed sylvite.
cmake_minimum_required(VERSION 3.16)
project(digits LANGUAGES CXX)
if(NOT TARGET sylvite::sylvite)
  find_package(sylvite REQUIRED COMPONENTS network)
endif()

sylvite_add_network(digits MODEL digits.onnx)

add_executable(classify_digits classify_digits.cpp)
target_link_libraries(classify_digits PRIVATE digits)
