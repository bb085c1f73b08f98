# The commands of the kernel table (generators/kernels.cmake), and the headers derived from it.
# The commands only record their rows, in variables that the rest of the build reads.

set(SYLVITE_ALL_OPERATORS "")
set(SYLVITE_ALL_PROGRAMS runtime)
set(SYLVITE_RETIRED_KERNELS "")

# Starts an operator, whose files go by `name` in every folder. A build that chooses it also
# gets the operators that it needs.
#   sylvite_operator(name [NEEDS operator...])
macro(sylvite_operator name)
  cmake_parse_arguments(SYLVITE_OPERATOR_${name} "" "" "NEEDS" ${ARGN})
  list(APPEND SYLVITE_ALL_OPERATORS ${name})
  foreach(sylvite_list KERNELS GPU_KERNELS ROUTES GPU_ROUTES THRESHOLDS)
    set(SYLVITE_OPERATOR_${name}_${sylvite_list} "")
  endforeach()
  set(sylvite_last_operator ${name})
endmacro()

# Adds a kernel to the last operator. It is compiled once for each CPU target and shape class, or
# with GPU for CUDA alone, by the generator program <operator>_gpu. PORTABLE compiles it for
# the CPUs and for CUDA, from one generator.
# POPCOUNT marks a kernel that needs a vector popcount where the target has one.
#   sylvite_kernel(name GENERATOR generator [POPCOUNT|GPU|PORTABLE] [PARAMS key=value...]
#                  [CLASSES class...])
macro(sylvite_kernel name)
  cmake_parse_arguments(SYLVITE_KERNEL_${name} "POPCOUNT;GPU;PORTABLE" "GENERATOR" "PARAMS;CLASSES" ${ARGN})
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
  if(SYLVITE_KERNEL_${name}_GPU OR SYLVITE_KERNEL_${name}_PORTABLE)
    set(SYLVITE_OPERATOR_${sylvite_last_operator}_RUNS_ON_GPU TRUE)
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

# Names the ways in which the last operator's plan can do a call, as routes::<operator>::<name>.
# Those after GPU belong to its GPU plan, and one that both plans have is listed twice.
#   sylvite_routes(name... [GPU name...])
macro(sylvite_routes)
  cmake_parse_arguments(sylvite_new "" "" "GPU" ${ARGN})
  list(APPEND SYLVITE_OPERATOR_${sylvite_last_operator}_ROUTES ${sylvite_new_UNPARSED_ARGUMENTS})
  list(APPEND SYLVITE_OPERATOR_${sylvite_last_operator}_GPU_ROUTES ${sylvite_new_GPU})
endmacro()

# Gives the last operator's plan a whole number, thresholds::<operator>::<name>, which a tuning file
# can set for each target. No value from `least` to `most` may change a result.
macro(sylvite_threshold name default least most)
  list(APPEND SYLVITE_OPERATOR_${sylvite_last_operator}_THRESHOLDS ${name})
  set(SYLVITE_THRESHOLD_${sylvite_last_operator}_${name} ${default} ${least} ${most})
endmacro()

# Names kernels that a release had. Users' tuning files may have lines for them, which are skipped.
macro(sylvite_retired_kernels)
  list(APPEND SYLVITE_RETIRED_KERNELS ${ARGN})
endmacro()

# Sets `out` to every variant, each as kernel/class/target.
function(sylvite_variants out)
  set(variants "")
  foreach(kernel IN LISTS SYLVITE_KERNELS)
    set(targets ${SYLVITE_CPU_TARGETS})
    if(SYLVITE_KERNEL_${kernel}_GPU)
      set(targets cuda)
    elseif(SYLVITE_KERNEL_${kernel}_PORTABLE)
      set(targets ${SYLVITE_TARGETS})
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

# Sets `out` to the definitions of an operator's thresholds, with the values of the tuning files.
function(sylvite_define_thresholds operator out)
  set(definitions "")
  foreach(name IN LISTS SYLVITE_OPERATOR_${operator}_THRESHOLDS)
    set(numbers ${SYLVITE_THRESHOLD_${operator}_${name}})
    list(POP_FRONT numbers default least most)
    set(values "")
    foreach(target baseline avx2 avx512 neon neon_dot cuda)  # As in enum Isa.
      set(value ${default})
      foreach(setting IN LISTS SYLVITE_TUNED_${operator}_thresholds_${target})
        if(setting MATCHES "^${name}=0*(.+)")
          set(value ${CMAKE_MATCH_1})
        endif()
      endforeach()
      list(APPEND values ${value})
    endforeach()
    list(JOIN values ", " values)
    string(APPEND definitions "inline constinit runtime::Threshold ${name}{\n"
                              "    \"${operator}/${name}\", ${least}, ${most}, {${values}}};\n")
  endforeach()
  set(${out} "${definitions}" PARENT_SCOPE)
endfunction()

# Writes kernels/<operator>.h, and appends to the lists of the caller's kernel_table.h.
function(sylvite_write_operator_header folder operator)
  foreach(text includes kernels routes)
    set(${text} "")
  endforeach()
  set(own ${SYLVITE_OPERATOR_${operator}_KERNELS})
  set(gpu_routes "")
  if(operator IN_LIST SYLVITE_GPU_OPERATORS)
    list(APPEND own ${SYLVITE_OPERATOR_${operator}_GPU_KERNELS})
    set(gpu_routes ${SYLVITE_OPERATOR_${operator}_GPU_ROUTES})
  endif()
  foreach(SYLVITE_KERNELS IN LISTS own)
    sylvite_variants(variants)
    set(rows "")
    foreach(variant IN LISTS variants)
      sylvite_split_variant(${variant})
      list(APPEND classes ${class})
      string(APPEND includes "#include \"${symbol}.h\"\n")
      string(APPEND variant_names "    \"${variant}\",\n")
      string(APPEND rows "    {\"${variant}\", Isa::${target}, runtime::ShapeClass::${class}, ${symbol}},\n")
    endforeach()
    set(type "<decltype(${symbol})>")
    string(APPEND kernels "inline constexpr runtime::Variant${type} ${kernel}_variants[] = {\n${rows}};\n"
                          "inline constexpr runtime::Kernel${type} ${kernel}{\n"
                          "    ${kernel}_variants, std::size(${kernel}_variants)};\n\n")
  endforeach()

  set(names ${SYLVITE_OPERATOR_${operator}_ROUTES} ${SYLVITE_OPERATOR_${operator}_GPU_ROUTES})
  list(REMOVE_DUPLICATES names)
  foreach(name IN LISTS names)
    string(APPEND routes "inline constexpr runtime::Route ${name}{\"${operator}/${name}\"};\n")
  endforeach()
  foreach(name IN LISTS SYLVITE_OPERATOR_${operator}_ROUTES)
    string(APPEND route_names "    \"${operator}/${name}\",\n")
  endforeach()
  foreach(name IN LISTS gpu_routes)
    string(APPEND gpu_route_names "    \"${operator}/${name}\",\n")
  endforeach()
  sylvite_define_thresholds(${operator} thresholds)
  foreach(name IN LISTS SYLVITE_OPERATOR_${operator}_THRESHOLDS)
    string(APPEND all_thresholds "    &thresholds::${operator}::${name},\n")
  endforeach()

  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/operator_table.h.in
                 ${folder}/kernels/${operator}.h @ONLY)
  foreach(text classes variant_names route_names gpu_route_names all_thresholds)
    set(${text} "${${text}}" PARENT_SCOPE)
  endforeach()
endfunction()

# Writes a header for each operator, so that a change to one compiles no other again, and the
# headers that cover them all.
function(sylvite_write_table_headers folder)
  foreach(text operator_includes variant_names route_names gpu_route_names all_thresholds)
    set(${text} "")
  endforeach()
  set(classes general)
  foreach(operator IN LISTS SYLVITE_OPERATORS)
    sylvite_write_operator_header(${folder} ${operator})
    string(APPEND operator_includes "#include \"kernels/${operator}.h\"\n")
  endforeach()
  list(REMOVE_DUPLICATES classes)
  list(JOIN classes "\", \"" class_names)
  list(JOIN classes ", " classes)
  list(JOIN SYLVITE_CPU_TARGETS ", Isa::" isas)
  set(has_cuda false)
  if("cuda" IN_LIST SYLVITE_TARGETS)
    set(has_cuda true)
  endif()

  foreach(header kernel_table.h shape_classes.h built_isas.h)
    configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${header}.in ${folder}/${header} @ONLY)
  endforeach()
endfunction()
