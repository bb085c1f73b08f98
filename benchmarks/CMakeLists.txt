if(NOT "avx2" IN_LIST SYLVITE_ALL_TARGETS)
  message(FATAL_ERROR "The benchmarks measure the machine's limits with x86 instructions.")
endif()
find_package(benchmark REQUIRED)
find_package(dnnl 3 REQUIRED)
find_package(OpenMP REQUIRED)

add_executable(sylvite_benchmarks contest.cpp limits.cpp main.cpp sweep.cpp)
foreach(operator IN LISTS SYLVITE_OPERATORS)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${operator}_benchmark.cpp)
    target_sources(sylvite_benchmarks PRIVATE ${operator}_benchmark.cpp)
  endif()
endforeach()
target_link_libraries(sylvite_benchmarks PRIVATE sylvite_cases benchmark::benchmark DNNL::dnnl
                                                 OpenMP::OpenMP_CXX)
# conda-forge's oneDNN needs the newer C++ library that lies beside it.
target_link_directories(sylvite_benchmarks PRIVATE $<TARGET_FILE_DIR:DNNL::dnnl>)
