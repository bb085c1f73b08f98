# Lists a new name for every global symbol of Halide's runtime, for objcopy --redefine-syms.
# Without it, the weak symbols of our copy and another Halide user's would replace each other.
#   cmake -DNM=... -DRUNTIME=... -DOUTPUT=... -P prefix_symbols.cmake
execute_process(COMMAND ${NM} --defined-only --extern-only --portability ${RUNTIME}
                OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
string(REGEX REPLACE "([^ \n]+) [^\n]*" "\\1 sylvite_\\1" renames "${symbols}")
# runtime/cuda_hooks.cpp supplies these. The tests' OpenCL kernels call the same code.
foreach(hook device_interface initialize_kernels finalize_kernels run)
  string(APPEND renames "halide_cuda_${hook} sylvite_halide_cuda_${hook}\n")
endforeach()
file(WRITE ${OUTPUT} "${renames}")
