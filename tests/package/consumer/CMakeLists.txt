# Uses an installed sylvite.
cmake_minimum_required(VERSION 3.16)
project(consumer LANGUAGES CXX)
find_package(sylvite 0.1 REQUIRED COMPONENTS pack_bits ${ALSO_NEEDED})

add_executable(consumer consumer.cpp)
target_link_libraries(consumer PRIVATE sylvite::sylvite)
