# Compiles the tensor-core GEMM into the library, if there is a CUDA compiler that works. Otherwise
# its image is empty, and Halide's kernels serve every GPU.

find_program(SYLVITE_NVCC nvcc HINTS ${CUDAToolkit_ROOT} ENV CUDA_PATH PATHS /usr/local/cuda
             PATH_SUFFIXES bin DOC "The CUDA compiler for the tensor-core GEMM, or OFF for none")

block(PROPAGATE SYLVITE_TENSOR_CORE_COMMAND)
  set(folder ${PROJECT_BINARY_DIR}/tensor_cores)
  set(source ${PROJECT_SOURCE_DIR}/schedules/binary_gemm/tensor_cores.cu)
  set(header ${folder}/tensor_core_image.h)
  set(script ${CMAKE_CURRENT_LIST_DIR}/embed_image.cmake)
  set(compile ${SYLVITE_NVCC} -std=c++17 -I${PROJECT_SOURCE_DIR} -fatbin
              -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90)

  # A toolkit may be too old for Hopper or for the host's compiler, which must not fail the build.
  if(SYLVITE_NVCC AND NOT SYLVITE_NVCC STREQUAL SYLVITE_NVCC_TRIED)
    file(WRITE ${folder}/empty.cu "")
    execute_process(COMMAND ${compile} empty.cu WORKING_DIRECTORY ${folder}
                    RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
    execute_process(COMMAND ${SYLVITE_NVCC} --version OUTPUT_VARIABLE version)
    set(major "")
    if(status EQUAL 0 AND version MATCHES "release ([0-9]+)")
      set(major ${CMAKE_MATCH_1})
    endif()
    set(SYLVITE_NVCC_TRIED ${SYLVITE_NVCC} CACHE INTERNAL "")
    set(SYLVITE_NVCC_MAJOR "${major}" CACHE INTERNAL "")
  endif()

  if(SYLVITE_NVCC AND SYLVITE_NVCC_MAJOR)
    set(SYLVITE_TENSOR_CORE_COMMAND ${compile} ${source})
    add_custom_command(
      OUTPUT ${header}
      COMMAND ${SYLVITE_TENSOR_CORE_COMMAND} -o image -MD -MT ${header} -MF image.d
      COMMAND ${CMAKE_COMMAND} -DIMAGE=image -DMAJOR=${SYLVITE_NVCC_MAJOR} -DOUTPUT=${header} -P ${script}
      DEPENDS ${source} ${script} DEPFILE ${folder}/image.d
      WORKING_DIRECTORY ${folder} COMMENT "Compiling the tensor-core GEMM" VERBATIM)
  else()
    message(STATUS "sylvite: no working nvcc, so no tensor-core GEMM")
    add_custom_command(OUTPUT ${header} DEPENDS ${script} VERBATIM
                       COMMAND ${CMAKE_COMMAND} -DMAJOR=0 -DOUTPUT=${header} -P ${script})
  endif()
  target_sources(sylvite PRIVATE schedules/binary_gemm/plan_tensor_cores.cpp ${header})
  target_include_directories(sylvite SYSTEM PRIVATE ${folder})
endblock()
