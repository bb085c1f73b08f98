if(NOT "avx2" IN_LIST SYLVITE_ALL_TARGETS)
  message(FATAL_ERROR "The benchmarks measure the machine's limits with x86 instructions.")
endif()
find_package(benchmark REQUIRED)
find_package(dnnl 3 REQUIRED)

add_executable(sylvite_benchmarks contest.cpp limits.cpp main.cpp onednn.cpp routes.cpp sweep.cpp)
foreach(operator IN LISTS SYLVITE_OPERATORS)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${operator}_benchmark.cpp)
    target_sources(sylvite_benchmarks PRIVATE ${operator}_benchmark.cpp)
  endif()
endforeach()
target_link_libraries(sylvite_benchmarks PRIVATE sylvite_cases benchmark::benchmark DNNL::dnnl)
# conda-forge's oneDNN needs the newer C++ and OpenMP libraries that lie beside it.
target_link_options(sylvite_benchmarks PRIVATE -fopenmp)
target_link_directories(sylvite_benchmarks PRIVATE $<TARGET_FILE_DIR:DNNL::dnnl>)

add_library(sylvite_peak MODULE peak.cpp)
target_include_directories(sylvite_peak PRIVATE ${PROJECT_SOURCE_DIR})
