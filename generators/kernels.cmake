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
  sylvite_kernel(binary_gemm_${output} GENERATOR binary_gemm POPCOUNT
                 PARAMS output=${output} weights=panels CLASSES general few_rows streaming)
  sylvite_kernel(binary_gemm_by_rows_${output} GENERATOR binary_gemm POPCOUNT
                 PARAMS output=${output} weights=rows CLASSES few_rows few_columns)
  set(on_gpu GENERATOR binary_gemm_gpu GPU PARAMS output=${output})
  sylvite_kernel(binary_gemm_gpu_${output} ${on_gpu} CLASSES general tensor_cores)
  sylvite_kernel(binary_gemm_thin_gpu_${output} ${on_gpu} CLASSES few_rows few_columns)
endforeach()
sylvite_kernel(weight_rows_gpu GENERATOR weight_rows_gpu GPU)

sylvite_operator(hamming NEEDS pack_bits binary_gemm)
sylvite_extern_tile(avx2 schedules/hamming_avx2.cpp)
sylvite_kernel(hamming_scan GENERATOR hamming_scan POPCOUNT)
foreach(bits 64 128 256)
  sylvite_kernel(hamming_scan_${bits} GENERATOR hamming_scan POPCOUNT PARAMS row_bits=${bits})
endforeach()
sylvite_kernel(hamming_hits GENERATOR hamming_hits)
sylvite_kernel(reverse_bits GENERATOR reverse_bits)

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

sylvite_operator(pool NEEDS reorder)
set(max x.type=uint8 out.type=uint8)
set(mean x.type=uint8 out.type=uint8 reduction=sum)
set(sum x.type=uint8 out.type=uint16 reduction=sum)
set(pairs lane=two_outputs narrowest_tile=16)
sylvite_kernel(pool_max GENERATOR pool PARAMS ${max})
sylvite_kernel(pool_max_16 GENERATOR pool PARAMS ${max} requantize_bits=16)
sylvite_kernel(pool_sum GENERATOR pool PARAMS ${sum} widest_tile=8)
sylvite_kernel(pool_paired_sum GENERATOR pool PARAMS ${sum} ${pairs})
sylvite_kernel(pool_paired_mean_16 GENERATOR pool PARAMS ${mean} ${pairs} requantize_bits=16)
sylvite_kernel(pool_paired_mean_32 GENERATOR pool PARAMS ${mean} ${pairs} requantize_bits=32)
sylvite_kernel(pool_paired_mean_2x2 GENERATOR pool PARAMS ${mean} ${pairs} square=2)
sylvite_kernel(pool_paired_mean_3x3 GENERATOR pool PARAMS ${mean} ${pairs} square=3)
foreach(bits 16 32)
  sylvite_kernel(pool_mean_${bits} GENERATOR pool PARAMS ${mean} requantize_bits=${bits} widest_tile=8)
  sylvite_kernel(pool_mean_of_sums_${bits} GENERATOR pool
                 PARAMS x.type=uint16 out.type=uint8 reduction=sum requantize_bits=${bits})
endforeach()
sylvite_kernel(pool_long_max GENERATOR pool PARAMS ${max} lane=tap)
sylvite_kernel(pool_long_max_16 GENERATOR pool PARAMS ${max} lane=tap requantize_bits=16)
sylvite_kernel(pool_long_sum GENERATOR pool PARAMS ${sum} lane=tap)
sylvite_kernel(pool_long_mean_32 GENERATOR pool PARAMS ${mean} lane=tap requantize_bits=32)
sylvite_kernel(pool_pick_pixels GENERATOR pick_pixels)

sylvite_operator(patches NEEDS reorder)
sylvite_kernel(gather_patches GENERATOR gather_patches)
foreach(type uint8 uint16 uint32 uint64 float32 float64)
  sylvite_kernel(scatter_patches_${type} GENERATOR scatter_patches PARAMS element=${type})
  sylvite_kernel(finish_fold_${type} GENERATOR finish_fold PARAMS element=${type})
endforeach()

sylvite_operator(quaternion)
foreach(bits 32 64)
  set(type float${bits})
  sylvite_kernel(quaternion_lift_image_${bits} GENERATOR lift_quaternions PARAMS terms.type=${type})
  sylvite_kernel(quaternion_lift_factor_${bits} GENERATOR lift_quaternions
                 PARAMS terms.type=${type} is_factor=true)
  sylvite_kernel(quaternion_multiply_${bits} GENERATOR multiply_terms
                 PARAMS image.type=${type} factor.type=${type} previous.type=${type} out.type=${type}
                 CLASSES general few_columns one_column)
  sylvite_kernel(quaternion_lower_${bits} GENERATOR lower_sums PARAMS sums.type=${type})
endforeach()
sylvite_kernel(quaternion_multiply_32_into_64 GENERATOR multiply_terms
               PARAMS image.type=float32 factor.type=float32 previous.type=float64 out.type=float64
               CLASSES general few_columns one_column)
