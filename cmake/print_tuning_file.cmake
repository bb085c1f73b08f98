# Lets the tuner read a tuning file as the build does.
#   cmake -DFILE=... -DFOR=<target> -P print_tuning_file.cmake
# Prints "-- entry KERNEL CLASS LINE SETTING..." for each line that is in force on that target.
cmake_minimum_required(VERSION 3.28)
include(${CMAKE_CURRENT_LIST_DIR}/kernel_table.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/tuned_parameters.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/../generators/kernels.cmake)

sylvite_read_tuning_file("${FILE}" ${FOR})
foreach(variant IN LISTS SYLVITE_TUNED_VARIANTS)
  sylvite_split_variant(${variant})
  string(REGEX MATCH "[0-9]+$" line "${SYLVITE_ORIGIN_${kernel}_${class}_${target}}")
  list(JOIN SYLVITE_TUNED_${kernel}_${class}_${target} " " settings)
  message(STATUS "entry ${kernel} ${class} ${line} ${settings}")
endforeach()
