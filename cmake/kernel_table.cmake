# The commands of the kernel table (generators/kernels.cmake), and the headers derived from it.
# The commands only record their rows, in variables that the rest of the build reads.

set(SYLVITE_ALL_OPERATORS "")
set(SYLVITE_ALL_PROGRAMS runtime)

# Starts an operator, whose files have the stem `name` in every folder. A build that chooses it also
# gets the operators that it needs.
#   sylvite_operator(name [NEEDS operator...])
macro(sylvite_operator name)
  cmake_parse_arguments(SYLVITE_OPERATOR_${name} "" "" "NEEDS" ${ARGN})
  list(APPEND SYLVITE_ALL_OPERATORS ${name})
  set(SYLVITE_OPERATOR_${name}_KERNELS "")
  set(SYLVITE_OPERATOR_${name}_GPU_KERNELS "")
  set(sylvite_last_operator ${name})
endmacro()

# Adds a kernel to the last operator. It is compiled once for each CPU target and shape class, or
# with GPU for CUDA alone, by the generator program <operator>_gpu.
# POPCOUNT marks a kernel that needs a vector popcount where the target has one.
#   sylvite_kernel(name GENERATOR generator [POPCOUNT|GPU] [PARAMS key=value...] [CLASSES class...])
macro(sylvite_kernel name)
  cmake_parse_arguments(SYLVITE_KERNEL_${name} "POPCOUNT;GPU" "GENERATOR" "PARAMS;CLASSES" ${ARGN})
  if(NOT SYLVITE_KERNEL_${name}_CLASSES)
    set(SYLVITE_KERNEL_${name}_CLASSES general)
  endif()
  set(SYLVITE_KERNEL_${name}_OPERATOR ${sylvite_last_operator})
  if(SYLVITE_KERNEL_${name}_GPU)
    set(SYLVITE_KERNEL_${name}_PROGRAM ${sylvite_last_operator}_gpu)
    list(APPEND SYLVITE_OPERATOR_${sylvite_last_operator}_GPU_KERNELS ${name})
  else()
    set(SYLVITE_KERNEL_${name}_PROGRAM ${sylvite_last_operator})
    list(APPEND SYLVITE_OPERATOR_${sylvite_last_operator}_KERNELS ${name})
  endif()
  list(APPEND SYLVITE_ALL_PROGRAMS ${SYLVITE_KERNEL_${name}_PROGRAM})
  list(REMOVE_DUPLICATES SYLVITE_ALL_PROGRAMS)
endmacro()

# Gives one class of a kernel parameters that its wrapper relies on, so that no tuning can alter them.
#   sylvite_class_parameters(kernel class key=value...)
macro(sylvite_class_parameters kernel class)
  set(SYLVITE_CLASS_${kernel}_${class}_PARAMS ${ARGN})
endmacro()

# Adds the source of a define_extern tile that the schedules of `target` call.
macro(sylvite_extern_tile target source)
  list(APPEND SYLVITE_OPERATOR_${sylvite_last_operator}_TILES_${target} ${source})
endmacro()

# Sets `out` to every variant, each as kernel/class/target.
function(sylvite_variants out)
  set(variants "")
  foreach(kernel IN LISTS SYLVITE_KERNELS)
    set(targets ${SYLVITE_CPU_TARGETS})
    if(SYLVITE_KERNEL_${kernel}_GPU)
      set(targets cuda)
    endif()
    foreach(target IN LISTS targets)
      foreach(class IN LISTS SYLVITE_KERNEL_${kernel}_CLASSES)
        list(APPEND variants ${kernel}/${class}/${target})
      endforeach()
    endforeach()
  endforeach()
  set(${out} ${variants} PARENT_SCOPE)
endfunction()

# Sets `kernel`, `class`, `target` and `symbol`, which names the variant's function and files.
macro(sylvite_split_variant variant)
  string(REGEX MATCH "(.*)/(.*)/(.*)" symbol ${variant})
  set(kernel ${CMAKE_MATCH_1})
  set(class ${CMAKE_MATCH_2})
  set(target ${CMAKE_MATCH_3})
  set(symbol sylvite_${kernel}_${class}_${target})
endmacro()

# Writes kernel_table.h and built_isas.h.
function(sylvite_write_table_headers folder)
  set(includes "")
  set(names "")
  set(classes general)
  sylvite_variants(variants)
  foreach(variant IN LISTS variants)
    sylvite_split_variant(${variant})
    list(APPEND classes ${class})
    set(signature_${kernel} "decltype(${symbol})")
    string(APPEND includes "#include \"${symbol}.h\"\n")
    string(APPEND names "    \"${variant}\",\n")
    string(APPEND rows_${kernel}
           "    {\"${variant}\", Isa::${target}, runtime::ShapeClass::${class}, ${symbol}},\n")
  endforeach()

  set(kernels "")
  foreach(kernel IN LISTS SYLVITE_KERNELS)
    set(type "<${signature_${kernel}}>")
    string(APPEND kernels
           "inline constexpr runtime::Variant${type} ${kernel}_variants[] = {\n${rows_${kernel}}};\n"
           "inline constexpr runtime::Kernel${type} ${kernel}{\n"
           "    ${kernel}_variants, std::size(${kernel}_variants)};\n\n")
  endforeach()
  list(REMOVE_DUPLICATES classes)
  list(JOIN classes "\", \"" class_names)
  list(JOIN classes ", " classes)
  list(JOIN SYLVITE_CPU_TARGETS ", Isa::" isas)
  set(has_cuda false)
  if("cuda" IN_LIST SYLVITE_TARGETS)
    set(has_cuda true)
  endif()

  foreach(header kernel_table.h built_isas.h)
    configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${header}.in ${folder}/${header} @ONLY)
  endforeach()
endfunction()
