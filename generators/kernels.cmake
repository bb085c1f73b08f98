# The kernel table. It drives generation, dispatch, tests and benchmarks; cmake/kernel_table.cmake
# describes the commands.

sylvite_operator(pack_bits)
foreach(along rows columns)
  foreach(bits 8 16 32 64)
    sylvite_kernel(pack_${along}_${bits} GENERATOR pack_bits PARAMS along=${along} x.type=uint${bits})
  endforeach()
  sylvite_kernel(unpack_${along} GENERATOR unpack_bits PARAMS along=${along})
endforeach()

sylvite_operator(pack_weights NEEDS binary_gemm)
sylvite_kernel(pack_weights GENERATOR pack_weights)
sylvite_kernel(pack_weights_transposed GENERATOR pack_weights PARAMS transposed=true)

sylvite_operator(binary_gemm NEEDS pack_weights)
sylvite_extern_tile(avx2 schedules/binary_gemm_avx2.cpp)
foreach(output i32 f32 q8_8)
  sylvite_kernel(binary_gemm_${output} GENERATOR binary_gemm
                 PARAMS output=${output} weights=panels CLASSES general few_rows)
  sylvite_kernel(binary_gemm_by_rows_${output} GENERATOR binary_gemm
                 PARAMS output=${output} weights=rows CLASSES few_rows few_columns)
endforeach()
