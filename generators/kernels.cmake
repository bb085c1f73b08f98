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
                 PARAMS output=${output} weights=panels CLASSES general few_rows streaming)
  sylvite_kernel(binary_gemm_by_rows_${output} GENERATOR binary_gemm
                 PARAMS output=${output} weights=rows CLASSES few_rows few_columns)
endforeach()

sylvite_operator(reorder)
foreach(bits 8 16 32 64)
  set(types in.type=uint${bits} out.type=uint${bits})
  sylvite_kernel(transpose_${bits} GENERATOR transpose PARAMS ${types} CLASSES general along_input)
  foreach(form to_pixels to_planes)
    sylvite_kernel(${form}_${bits} GENERATOR transpose PARAMS form=${form} ${types})
  endforeach()
endforeach()
sylvite_kernel(copy_runs GENERATOR copy_runs)

sylvite_operator(image_to_tensor)
foreach(channels 1 2 3 4)
  sylvite_kernel(image_to_tensor_${channels} GENERATOR image_to_tensor PARAMS channels=${channels})
endforeach()

sylvite_operator(pool)
set(bytes x.type=uint8 out.type=uint8)
set(sums x.type=uint16 out.type=uint8)
sylvite_kernel(pool_max GENERATOR pool PARAMS ${bytes} unroll_windows=true)
sylvite_kernel(pool_max_16 GENERATOR pool PARAMS ${bytes} requantize_bits=16 unroll_windows=true)
sylvite_kernel(pool_mean_16 GENERATOR pool PARAMS ${bytes} reduction=sum requantize_bits=16 unroll_windows=true)
sylvite_kernel(pool_mean_32 GENERATOR pool PARAMS ${bytes} reduction=sum requantize_bits=32)
sylvite_kernel(pool_sum GENERATOR pool PARAMS x.type=uint8 out.type=uint16 reduction=sum)
sylvite_kernel(pool_mean_of_sums_16 GENERATOR pool PARAMS ${sums} reduction=sum requantize_bits=16)
sylvite_kernel(pool_mean_of_sums_32 GENERATOR pool PARAMS ${sums} reduction=sum requantize_bits=32)
sylvite_kernel(pool_long_max GENERATOR pool PARAMS ${bytes} long_runs=true)
sylvite_kernel(pool_long_max_16 GENERATOR pool PARAMS ${bytes} requantize_bits=16 long_runs=true)
sylvite_kernel(pool_long_mean_32 GENERATOR pool PARAMS ${bytes} reduction=sum requantize_bits=32 long_runs=true)
sylvite_kernel(pool_pick_pixels GENERATOR pick_pixels)
