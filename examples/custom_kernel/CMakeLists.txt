# A project of its own: cmake -S . -B build -DCMAKE_PREFIX_PATH=<where sylvite is installed>
cmake_minimum_required(VERSION 3.28)
project(custom_kernel LANGUAGES CXX)
if(NOT TARGET sylvite::sylvite)
  find_package(sylvite 0.1 REQUIRED COMPONENTS binary_gemm)
endif()

# The XNOR GEMM of one layer, 784 inputs to 256 outputs, for any batch. With no TARGET, it is
# compiled for the CPU that builds it.
sylvite_add_kernel(first_layer KERNEL binary_gemm_i32 PARAMS block_m=128 SHAPE depth=784 out=_x256)

add_executable(custom_kernel custom_kernel.cpp)
target_link_libraries(custom_kernel PRIVATE first_layer)
