# Copies a variant from the current folder into the folder of generated objects, with the runtime's
# symbols renamed, and with a stamp that says what it was made from.
#   cmake -DSYMBOL=... -DFOLDER=... -DPROGRAM=... -DRECIPE=... -DOBJCOPY=... -P collect_object.cmake
# A short loop that straddles a cache line can run at half its speed. With each function on a line's
# start, a kernel is as fast in every program as it was when it was tuned.
execute_process(COMMAND ${OBJCOPY} --redefine-syms=renames.txt --set-section-alignment=.text.*=64
                        ${SYMBOL}.o ${FOLDER}/${SYMBOL}.o
                COMMAND_ERROR_IS_FATAL ANY)
# An unchanged header keeps its time, so that a new schedule recompiles no wrapper.
file(COPY_FILE ${SYMBOL}.h ${FOLDER}/${SYMBOL}.h ONLY_IF_DIFFERENT)

file(READ ${PROGRAM}.sources sources)
file(SHA256 ${FOLDER}/${SYMBOL}.o object)
file(WRITE ${FOLDER}/${SYMBOL}.stamp "${RECIPE}\n${sources}\n${object}\n")
