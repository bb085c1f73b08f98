# The kernel table. It drives generation, dispatch, tests and benchmarks; cmake/kernel_table.cmake
# describes the commands.

sylvite_operator(pack_bits)
foreach(along rows columns)
  foreach(bits 8 16 32 64)
    sylvite_kernel(pack_${along}_${bits} GENERATOR pack_bits PARAMS along=${along} x.type=uint${bits})
  endforeach()
  sylvite_kernel(unpack_${along} GENERATOR unpack_bits PARAMS along=${along})
endforeach()
foreach(bits 8 16 32 64)
  set(input element_bits=${bits} x.type=uint${bits})
  sylvite_kernel(pack_words_${bits} GENERATOR pack_bits GPU PARAMS ${input} out.type=uint32)
  sylvite_kernel(pack_octets_${bits} GENERATOR pack_bits GPU PARAMS ${input} out.type=uint8)
endforeach()
set(wide x.type=uint32 lanes=4)
sylvite_kernel(pack_wide_8 GENERATOR pack_bits GPU PARAMS ${wide} element_bits=8 out.type=uint16)
sylvite_kernel(pack_wide_16 GENERATOR pack_bits GPU PARAMS ${wide} element_bits=16 out.type=uint8)
sylvite_kernel(pack_wide_32 GENERATOR pack_bits GPU PARAMS ${wide} element_bits=32 out.type=uint8)
sylvite_kernel(unpack_one GENERATOR unpack_bits GPU PARAMS form=one out.type=int8)
foreach(form sixteen_along four_across)
  sylvite_kernel(unpack_${form} GENERATOR unpack_bits GPU PARAMS form=${form} out.type=uint32)
endforeach()
sylvite_routes(generic rows short_rows unpack_generic unpack_rows
               GPU generic rows wide_rows unpack_generic unpack_wide_rows unpack_four_columns)
# How many short rows are encoded before their spare bits are cleared.
sylvite_threshold(short_rows_at_once 2048 1 65536)

sylvite_operator(pack_weights NEEDS binary_gemm)
sylvite_kernel(pack_weights GENERATOR pack_weights)
sylvite_kernel(pack_weights_transposed GENERATOR pack_weights PARAMS transposed=true)
sylvite_routes(generic few_words)

sylvite_operator(binary_gemm NEEDS pack_weights)
sylvite_extern_tile(avx2 schedules/binary_gemm/avx2.cpp)
foreach(output i32 f32 q8_8)
  sylvite_kernel(binary_gemm_${output} GENERATOR binary_gemm POPCOUNT
                 PARAMS output=${output} weights=panels
                 CLASSES general few_rows streaming few_columns plain)
  sylvite_kernel(binary_gemm_by_rows_${output} GENERATOR binary_gemm POPCOUNT
                 PARAMS output=${output} weights=rows CLASSES few_rows few_columns)
  set(on_gpu GENERATOR binary_gemm_gpu GPU PARAMS output=${output})
  sylvite_kernel(binary_gemm_gpu_${output} ${on_gpu} CLASSES general tensor_cores)
  sylvite_class_parameters(binary_gemm_gpu_${output} tensor_cores tensor_cores=true)
  sylvite_kernel(binary_gemm_thin_gpu_${output} ${on_gpu} CLASSES few_rows few_columns)
  sylvite_kernel(generic_gemm_${output} GENERATOR generic_gemm PARAMS output=${output})
  sylvite_kernel(generic_gemm_gpu_${output} GENERATOR generic_gemm GPU PARAMS output=${output})
endforeach()
sylvite_kernel(weight_rows_gpu GENERATOR weight_rows_gpu GPU)
sylvite_routes(generic panels along_depth transposed_in_place plain_in_place GPU generic tiled thin)
# Up to this many rows of A are taken one at a time, and an unpacked B is read in place.
sylvite_threshold(few_rows 2 1 8)
# Up to this many columns, most of a general tile would be empty.
sylvite_threshold(few_columns 16 0 64)
# A product of up to this many steps over a panel is over before a general tile repays its set-up.
sylvite_threshold(few_steps 48 0 1024)
# About this much of an unpacked B is laid out in panels at a time, and should stay in the L2 cache.
sylvite_threshold(block_bytes 131072 1024 4194304)

sylvite_operator(binary_conv)
sylvite_extern_tile(avx2 schedules/binary_gemm/avx2.cpp)
sylvite_kernel(binary_conv_counts GENERATOR binary_conv_counts POPCOUNT CLASSES general few_rows)
sylvite_kernel(binary_conv_narrow_counts GENERATOR binary_conv_counts POPCOUNT PARAMS narrow=true)
sylvite_kernel(binary_conv_depthwise_signs GENERATOR binary_conv_depthwise_signs)
sylvite_kernel(binary_conv_depthwise GENERATOR binary_conv_depthwise)
foreach(output i32 f32 bits)
  sylvite_kernel(binary_conv_${output} GENERATOR binary_conv_${output})
  sylvite_kernel(binary_conv_generic_${output} GENERATOR binary_conv_generic_${output})
endforeach()
sylvite_kernel(max_pool_bits GENERATOR max_pool_bits)
foreach(output i32 f32 bits)
  sylvite_kernel(binary_conv_gpu_${output} GENERATOR binary_conv_${output} GPU)
  sylvite_kernel(binary_conv_generic_gpu_${output} GENERATOR binary_conv_generic_${output} GPU)
endforeach()
sylvite_kernel(binary_filters_gpu GENERATOR binary_filters GPU)
sylvite_kernel(max_pool_bits_gpu GENERATOR max_pool_bits GPU)
sylvite_routes(generic gathered pointwise narrow_panels joined_groups depthwise joined_windows
               pool_generic pool_by_rows pool_closed_gaps GPU generic direct pool_generic)
# The most patches that are gathered together.
sylvite_threshold(tile_patches 128 1 128)
# The most filters whose counts a tile of patches holds at once.
sylvite_threshold(block_filters 1024 32 1024)
# Up to this many filters are counted 8 at a time, and more as a whole panel.
sylvite_threshold(most_narrow_filters 24 0 24)
# The most bytes, one for each channel of a pixel, that a depthwise tile spreads on the stack.
sylvite_threshold(depthwise_tile_bytes 32768 1024 32768)
# The most words in a tile of max_pool_bits that is pooled by rows.
sylvite_threshold(pool_tile_words 4096 64 4096)

sylvite_operator(hamming NEEDS pack_bits binary_gemm binary_conv)
sylvite_routes(generic counts scan scan_256 short_database sparse_mask one_by_one first_floor
               equal_parts joined)
# Up to this many queries each scan the rows, which saves laying those out in panels.
sylvite_threshold(scan_queries 8 0 64)
# The same for rows of at most 8 bytes, whose scan needs no sums across lanes.
sylvite_threshold(short_row_scan_queries 32 0 256)
# The most queries that share one pass over the database.
sylvite_threshold(block_queries 512 16 2048)
# Among pairs of 64-bit codes, sorting a row by one part costs as much as this many comparisons.
sylvite_threshold(part_cost 400 0 100000)
sylvite_extern_tile(avx2 schedules/hamming/avx2.cpp)
sylvite_kernel(hamming_scan GENERATOR hamming_scan POPCOUNT CLASSES general streaming)
foreach(bits 32 64 128 256)
  sylvite_kernel(hamming_scan_${bits} GENERATOR hamming_scan POPCOUNT CLASSES general streaming
                 PARAMS row_bits=${bits})
endforeach()
sylvite_kernel(hamming_hits GENERATOR hamming_hits)
sylvite_kernel(hamming_count_hits GENERATOR hamming_count_hits)
sylvite_kernel(hamming_places GENERATOR hamming_places)
foreach(element signs int8 float16 bfloat16 float32 float64)
  sylvite_kernel(rescore_${element} GENERATOR inner_products PARAMS element=${element})
endforeach()
sylvite_kernel(reverse_bits GENERATOR reverse_bits)

sylvite_operator(reorder)
sylvite_routes(memcpy transpose to_pixels to_planes staged streamed listed triples generic
               GPU tiles sweep generic)
# The ways of the first cache, which say how many rows at a power-of-two stride it holds.
sylvite_threshold(cache_ways 8 2 32)
# An array of more than this share of the last cache is taken to come from memory.
sylvite_threshold(cached_percent 38 0 400)
# 1 where transpose_runs has stores that bypass the caches. Elsewhere it is a plain copy.
sylvite_threshold(streams 0 0 1)
# A run of this many bytes is a block of its own, which threads can share.
sylvite_threshold(long_run_bytes 4096 64 65536)
# A single batch of matrices needs this many elements to repay making lists of offsets.
sylvite_threshold(least_listed 2048 0 65536)
# Enough blocks for the threads to finish together.
sylvite_threshold(blocks_per_thread 8 1 64)
foreach(tier avx2 avx512)
  sylvite_extern_tile(${tier} schedules/reorder/avx2.cpp)
  sylvite_extern_tile(${tier} schedules/reorder/streaming_avx2.cpp)
endforeach()
foreach(bits 8 16 32 64)
  set(types in.type=uint${bits} out.type=uint${bits})
  sylvite_kernel(transpose_${bits} GENERATOR transpose PARAMS ${types} CLASSES general along_input)
  sylvite_kernel(transpose_listed_${bits} GENERATOR transpose_listed PARAMS ${types})
  foreach(form to_pixels to_planes)
    sylvite_kernel(${form}_${bits} GENERATOR transpose PARAMS form=${form} ${types})
  endforeach()
endforeach()
sylvite_kernel(copy_runs GENERATOR copy_runs)
sylvite_kernel(transpose_runs GENERATOR transpose_runs)
sylvite_kernel(permute_generic_gpu GENERATOR permute GPU)
foreach(bits 8 16 32 64)
  set(types in.type=uint${bits} out.type=uint${bits})
  sylvite_kernel(copy_strided_${bits} GENERATOR copy_strided GPU PARAMS ${types})
  if(bits LESS 64)
    sylvite_kernel(transpose_tiles_${bits} GENERATOR transpose_tiles GPU PARAMS ${types})
  endif()
endforeach()
set(words in.type=uint32 out.type=uint32)
sylvite_kernel(copy_strided_128 GENERATOR copy_strided GPU PARAMS ${words} lanes=4)
sylvite_kernel(transpose_tiles_8x4 GENERATOR transpose_tiles GPU PARAMS ${words} packed=4)
sylvite_kernel(transpose_tiles_16x2 GENERATOR transpose_tiles GPU PARAMS ${words} packed=2)

sylvite_operator(image_to_tensor)
sylvite_routes(dense_pixels generic picked_pairs resize_generic GPU sweep generic resize_generic)
# About how many pixels a thread takes at a time.
sylvite_threshold(tile_pixels 16384 64 1048576)
sylvite_kernel(image_to_tensor_generic GENERATOR image_to_tensor)
foreach(channels 1 2 3 4)
  sylvite_kernel(image_to_tensor_${channels} GENERATOR dense_pixels PARAMS channels=${channels})
endforeach()
sylvite_kernel(image_to_tensor_generic_gpu GENERATOR image_to_tensor GPU)
sylvite_kernel(pixels_to_tensor GENERATOR sweep_pixels GPU)
sylvite_kernel(pick_pairs_to_tensor GENERATOR pick_pairs)
set(samplings blend filter)
set(flags false true)
foreach(sampling flag IN ZIP_LISTS samplings flags)
  foreach(type uint8 uint16 float32)
    set(pixels PARAMS antialias=${flag} image.type=${type})
    sylvite_kernel(${sampling}_rows_${type} GENERATOR resize_rows ${pixels})
    sylvite_kernel(${sampling}_pixels_gpu_${type} GENERATOR resize_pixels GPU ${pixels})
  endforeach()
  sylvite_kernel(${sampling}_columns_to_tensor GENERATOR resize_columns PARAMS antialias=${flag})
endforeach()

sylvite_operator(pool NEEDS reorder)
sylvite_routes(generic direct separable running_sums rows_first transposed packed every_pixel long_runs
               squares
               GPU generic words pixels planes team_words team_runs team_bytes bands separable)
# The bytes of input that a tile reads in one row of each of its windows.
sylvite_threshold(tile_bytes 131072 256 4194304)
# The same where a tile also fills scratch memory, which should stay in the cache.
sylvite_threshold(scratch_tile_bytes 32768 256 1048576)
# The most cells of a plane that is transposed. One of under 64 columns may have four times as many.
sylvite_threshold(transposed_cells 4096 0 65536)
# What the second pass of the separable route costs an output, in taps.
sylvite_threshold(pass_taps 8 0 256)
# On a GPU, the fewest taps of a window that threads share.
sylvite_threshold(team_taps 32 1 4096)
foreach(reduction max sum)
  set(bytes PARAMS reduction=${reduction} x.type=uint8 out.type=uint8)
  set(shorts PARAMS reduction=${reduction} x.type=uint16 out.type=uint16)
  sylvite_kernel(pool_generic_${reduction} GENERATOR pool_formula ${bytes})
  sylvite_kernel(pool_generic_${reduction}_16 GENERATOR pool_formula ${shorts})
  sylvite_kernel(pool_gpu_generic_${reduction} GENERATOR pool_formula GPU ${bytes})
  sylvite_kernel(pool_gpu_generic_${reduction}_16 GENERATOR pool_formula GPU ${shorts})
endforeach()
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
sylvite_kernel(pool_running_mean GENERATOR running_mean)
sylvite_kernel(pool_pick_pixels GENERATOR pick_pixels)
foreach(reduction max sum)
  set(common GENERATOR pool_gpu GPU PARAMS reduction=${reduction})
  foreach(form words pixels planes)
    sylvite_kernel(pool_gpu_${form}_${reduction} ${common} form=${form})
  endforeach()
  foreach(form words runs bytes)
    sylvite_kernel(pool_gpu_team_${form}_${reduction} ${common} form=${form} teams=true)
  endforeach()
endforeach()

sylvite_operator(patches NEEDS reorder)
sylvite_routes(generic unfold_runs unfold_frame unfold_phases unfold_permute unfold_whole_moves
               fold_tiles fold_phases fold_by_windows fold_rows_inside fold_planes_inside fold_masked
               GPU generic unfold_words fold_cells wide_words packed_words fold_bands)
# The usual size of a padded copy of a tile, which should stay in the second cache.
sylvite_threshold(frame_bytes 65536 1024 131072)
# From this length, a run is copied straight from the image, and its padding filled separately.
sylvite_threshold(long_run_bytes 256 16 4096)
# The usual size of a tile of sums, which should fit the first cache.
sylvite_threshold(sum_bytes 32768 2048 65536)
sylvite_retired_kernels(finish_fold_uint64)
sylvite_kernel(gather_patches GENERATOR gather_patches)
foreach(bits 8 16 32)
  sylvite_kernel(unfold_generic_${bits} GENERATOR unfold_generic PARAMS element=uint${bits})
  sylvite_kernel(unfold_generic_gpu_${bits} GENERATOR unfold_generic_gpu GPU PARAMS element=uint${bits})
endforeach()
foreach(type uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64)
  sylvite_kernel(fold_generic_${type} GENERATOR fold_generic PARAMS element=${type})
  sylvite_kernel(fold_generic_gpu_${type} GENERATOR fold_generic_gpu GPU PARAMS element=${type})
  sylvite_kernel(scatter_patches_${type} GENERATOR scatter_patches PARAMS element=${type})
endforeach()
foreach(type uint8 uint16 uint32 uint64 float32 float64)
  sylvite_kernel(fold_gpu_${type} GENERATOR fold_gpu GPU PARAMS patches.type=${type} image.type=${type})
endforeach()
foreach(type uint8 uint16 uint32 float32 float64)
  sylvite_kernel(finish_fold_${type} GENERATOR finish_fold PARAMS element=${type} out.type=${type})
endforeach()
foreach(type float16 bfloat16)
  sylvite_kernel(finish_fold_${type} GENERATOR finish_fold PARAMS element=${type} out.type=uint16)
endforeach()
sylvite_kernel(finish_fold_uint8_into_16 GENERATOR finish_fold PARAMS element=uint8 out.type=uint16)
set(widths 8 8 16 16 32)
set(sum_widths 16 32 32 64 64)
foreach(bits sum_bits IN ZIP_LISTS widths sum_widths)
  sylvite_kernel(fold_gpu_uint${bits}_into_${sum_bits} GENERATOR fold_gpu GPU
                 PARAMS patches.type=uint${bits} image.type=uint${sum_bits})
endforeach()
sylvite_kernel(fold_gpu_wide_float32 GENERATOR fold_gpu GPU
               PARAMS patches.type=float32 image.type=float32 lanes=4)
set(gather GENERATOR gather_gpu GPU PARAMS)
foreach(bits 8 16)
  sylvite_kernel(gather_gpu_${bits} ${gather} image.type=uint${bits} patches.type=uint${bits})
  sylvite_kernel(gather_gpu_packed_${bits} ${gather} image.type=uint${bits} patches.type=uint32)
endforeach()
sylvite_kernel(gather_gpu_32 ${gather} image.type=uint32 patches.type=uint32)
sylvite_kernel(gather_gpu_128 ${gather} image.type=uint32 patches.type=uint32 lanes=4)

sylvite_operator(quaternion NEEDS reorder)
sylvite_routes(generic lifted one_run zones shared_phases exchanged pointwise shallow prefetched
               winograd GPU generic lifted exchanged)
# Arrays that together exceed this are taken to be out of the caches, and are prefetched.
sylvite_threshold(prefetch_above_kib 8192 0 1048576)
foreach(result y x w)
  sylvite_kernel(quaternion_generic_${result} GENERATOR quaternion_formula PARAMS result=${result})
  sylvite_kernel(quaternion_generic_gpu_${result} GENERATOR quaternion_formula_gpu GPU
                 PARAMS result=${result})
endforeach()
set(widths 32 64)
set(other_widths 64 32)
foreach(bits other_bits IN ZIP_LISTS widths other_widths)
  set(type float${bits})
  sylvite_kernel(quaternion_lift_image_${bits} GENERATOR lift_quaternions PARAMS terms.type=${type})
  sylvite_kernel(quaternion_lift_factor_${bits} GENERATOR lift_quaternions
                 PARAMS terms.type=${type} is_factor=true)
  set(multiply GENERATOR multiply_terms CLASSES general few_columns one_column
               PARAMS image.type=${type} factor.type=${type})
  sylvite_kernel(quaternion_multiply_${bits} ${multiply} previous.type=${type} out.type=${type})
  sylvite_kernel(quaternion_multiply_${bits}_into_${other_bits} ${multiply}
                 previous.type=float64 out.type=float${other_bits})
  set(in_place CLASSES general few_columns one_column PARAMS sum_type=${type})
  sylvite_kernel(quaternion_shallow_${bits} GENERATOR multiply_shallow ${in_place} out.type=float32)
  sylvite_kernel(quaternion_deep_${bits} GENERATOR multiply_deep ${in_place} out.type=float64)
  set(on_gpu GENERATOR quaternion_product_gpu GPU CLASSES general few_columns PARAMS sum_type=${type})
  sylvite_kernel(quaternion_convolve_gpu_${bits} ${on_gpu})
  sylvite_kernel(quaternion_correlate_gpu_${bits} ${on_gpu} correlates=true)
  set(on_gpu GENERATOR sum_parts_gpu GPU PARAMS parts.type=${type})
  sylvite_kernel(quaternion_sum_few_gpu_${bits} ${on_gpu} lanes=1 cells=64)
  sylvite_kernel(quaternion_sum_many_gpu_${bits} ${on_gpu} lanes=32 cells=4)
endforeach()
sylvite_kernel(quaternion_multiply_64_whole ${multiply} previous.type=float64 out.type=float32
               takes_both_units=true)
sylvite_kernel(quaternion_pad GENERATOR pad_edges PORTABLE)
sylvite_kernel(quaternion_unpad GENERATOR pad_edges PORTABLE PARAMS transposed=true)
foreach(taps 3 5)
  math(EXPR points "${taps} + 3")
  foreach(size ${taps} 4 ${points})
    set(sizes PARAMS points=${points} size=${size})
    sylvite_kernel(quaternion_to_points_${points}_${size} GENERATOR to_points ${sizes})
    if(size LESS points)
      sylvite_kernel(quaternion_from_points_${points}_${size} GENERATOR from_points ${sizes})
    endif()
  endforeach()
endforeach()
foreach(bundles 1 2)
  set(at_points GENERATOR multiply_at_points PARAMS tile_bundles=${bundles})
  sylvite_kernel(quaternion_sum_channels_${bundles} ${at_points})
  sylvite_kernel(quaternion_sum_tiles_${bundles} ${at_points} sums_tiles=true)
endforeach()
sylvite_kernel(quaternion_round GENERATOR round_sums)
sylvite_kernel(quaternion_repair_gpu GENERATOR repair_border_gpu GPU)

sylvite_operator(arithmetic)
# About how many elements a thread takes at a time.
sylvite_threshold(tile_elements 16384 2048 1048576)
foreach(name add subtract multiply divide maximum minimum)
  sylvite_kernel(combine_${name} GENERATOR combine PARAMS combination=${name})
endforeach()
foreach(name sigmoid tanh silu gelu gelu_tanh hard_swish softplus erf exp log sqrt inverse_sqrt cube)
  sylvite_kernel(apply_${name} GENERATOR apply PARAMS function=${name})
endforeach()
sylvite_kernel(apply_power GENERATOR apply_power)
sylvite_kernel(copy_floats GENERATOR copy_floats)
foreach(name add maximum minimum)
  sylvite_kernel(reduce_short_${name} GENERATOR reduce PARAMS combination=${name})
  sylvite_kernel(reduce_long_${name} GENERATOR reduce PARAMS combination=${name} is_long=true)
endforeach()
sylvite_kernel(index_of_best_short GENERATOR index_of_best)
sylvite_kernel(index_of_best_long GENERATOR index_of_best PARAMS is_long=true)
sylvite_kernel(sum_terms GENERATOR sum_terms PARAMS is_long=true)
sylvite_kernel(pool_terms GENERATOR pool_terms)
sylvite_kernel(pool_terms_long GENERATOR pool_terms PARAMS accumulator=float64)

sylvite_operator(resample)
# About how many elements of the result a thread takes at a time.
sylvite_threshold(tile_elements 32768 1024 1048576)
foreach(kernel pick_pixels blend_columns blend_rows)
  sylvite_kernel(resample_${kernel} GENERATOR ${kernel})
endforeach()

sylvite_operator(layers NEEDS reorder)
sylvite_routes(generic conv_depthwise conv_planar conv_tail conv_bits_8 conv_bits_24 conv_pixels conv_pixels_16
               pool_flat_rows pool_side_by_side)
# Up to this many filters, a convolution takes the tiles of its class few_columns.
sylvite_threshold(conv_few_filters 8 0 16)
# Up to this many windows, a convolution takes them one by one.
sylvite_threshold(conv_few_rows 2 0 16)
# The windows that stay in the cache while every filter passes over them.
sylvite_threshold(conv_block_rows 480 24 7680)
# From this many channels on, one window of a pool keeps the vectors busy.
sylvite_threshold(pool_many_channels 32 1 256)
# With fewer windows in a row, too many are at its ends, so a pool runs down the columns.
sylvite_threshold(pool_many_windows 32 1 256)
# The cells that a tile of a pool reads. They stay in the L2 cache between its edges and its middle.
sylvite_threshold(pool_tile_cells 262144 4096 4194304)
# The elements that stay in the L1 cache, with their powers, between the two kernels of a softmax.
sylvite_threshold(softmax_block_elements 4096 256 65536)
sylvite_kernel(float_conv GENERATOR float_conv PARAMS out.type=float32
               CLASSES general few_rows few_columns)
sylvite_kernel(float_conv_depthwise GENERATOR float_conv PARAMS out.type=float32 depthwise=true)
sylvite_kernel(float_conv_planar GENERATOR float_conv_planar)
sylvite_kernel(float_conv_bits_8 GENERATOR float_conv PARAMS bits=8 out.type=uint8)
sylvite_kernel(float_conv_bits_16 GENERATOR float_conv PARAMS bits=16 out.type=uint16)
sylvite_kernel(float_conv_bits_24 GENERATOR float_conv PARAMS bits=24 out.type=uint32)
foreach(bits 16 32)
  sylvite_kernel(pixel_conv_bits_${bits} GENERATOR pixel_conv
                 PARAMS flip.type=uint${bits} out.type=uint${bits})
endforeach()
sylvite_kernel(float_max_pool GENERATOR float_pool)
sylvite_kernel(float_avg_pool GENERATOR float_pool PARAMS average=true)
sylvite_kernel(float_avg_pool_long GENERATOR float_pool PARAMS average=true accumulator=float64)
sylvite_kernel(survey_finite GENERATOR survey)
sylvite_kernel(survey_pixels GENERATOR survey PARAMS pixels=true)
foreach(kernel pair_pixels pool_planes bytes_to_floats pointwise threshold_bits
               softmax softmax_powers softmax_finish)
  sylvite_kernel(${kernel} GENERATOR ${kernel})
endforeach()

sylvite_operator(output_step NEEDS layers binary_conv)
sylvite_routes(generic from_counts from_mismatches from_sums)
# Fewer windows would leave the tiles of a convolution too empty.
sylvite_threshold(least_windows 7 1 64)
# The most words in a filter that is counted in place. That needs a vector popcount of whole words.
sylvite_threshold(most_direct_words 0 0 65536)
foreach(source floats counts)
  sylvite_kernel(finish_${source} GENERATOR finish_${source})
  sylvite_kernel(finish_${source}_edge GENERATOR finish_${source} PARAMS edge=true)
endforeach()
sylvite_kernel(finish_sums GENERATOR finish_sums)
sylvite_kernel(finish_sums_narrow GENERATOR finish_sums PARAMS channels=16)
sylvite_kernel(finish_depthwise_sums GENERATOR finish_sums PARAMS depthwise=true)
sylvite_kernel(finish_depthwise_sums_narrow GENERATOR finish_sums PARAMS depthwise=true channels=16)
sylvite_kernel(finish_mismatches GENERATOR finish_mismatches POPCOUNT)

sylvite_operator(network
  NEEDS layers binary_conv output_step pack_bits reorder arithmetic resample)
