"""Stands in for a generator program. Its one parameter plants a fault in a real kernel.

planting_generator.py OBJECT PLANTS ARGUMENT...
OBJECT defines real_argv, PLANTS lists the choices, and the rest is a generator's command line.
"""

import os
import subprocess
import sys

BODIES = {
    "none": "return real_argv(argv);",
    "spill": "return real_argv(argv);",
    "slow": "usleep(2000); return real_argv(argv);",
    "crash": "__builtin_trap();",
    "hang": "for (;;) pause();",
    "stall": 'while (getenv("STALL")) pause(); usleep(2000); return real_argv(argv);',
    # The fastest of all, were it ever timed.
    "idle": "return 0;",
    "wrong": "real_argv(argv); last_byte(argv)[0] ^= 2; return 0;",
    "overrun": "real_argv(argv); last_byte(argv)[1] = 1; return 0;",
    # For pack_bits, whose first search shape is the only one that has 4096 columns.
    "overfit": "if (out(argv)->dim[0].extent != 4096) usleep(10000); return real_argv(argv);",
}
SOURCE = """
#include <stdlib.h>
#include <unistd.h>
struct Dimension { int min, extent, stride, flags; };
struct Buffer { long device, interface; char* host; long flags; int type, rank; Dimension* dim; };
static Buffer* out(void** argv) { return (Buffer*)argv[2]; }
static char* last_byte(void** argv) {
  Dimension* dim = out(argv)->dim;
  return out(argv)->host + dim[0].extent - 1 + (long)(dim[1].extent - 1) * dim[1].stride;
}
extern "C" int real_argv(void**);
extern "C" int sylvite_candidate_argv(void** argv) { BODY }
"""
# An index that is unknown until run time keeps the array out of the registers.
PTX = """
.version 6.3
.target sm_75
.address_size 64
.entry kernel(.param .u64 out, .param .u64 index) {
  .reg .u64 %out, %index, %place;
  ld.param.u64 %out, [out];
  ld.param.u64 %index, [index];
  BODY
  st.global.u64 [%out], %index;
}
"""
SPILL = """
  .local .align 8 .b8 array[4096];
  mov.u64 %place, array;
  add.u64 %place, %place, %index;
  st.local.u64 [%place], %out;
  ld.local.u64 %index, [array];
"""


def main(real, plants, *arguments):
    if "--answer" in arguments:
        for request in sys.stdin:
            parameters = plants and f"plant slow {plants}"
            print(f"ok 0.0.0 {parameters}" if "parameters" in request else "ok", flush=True)
        return
    plant = next((word[6:] for word in arguments if word.startswith("plant=")), "slow")
    with open(real + ".log", "a") as log:
        print(plant, file=log)
    if plant == "compiler_crash":
        os.abort()
    with open("sylvite_candidate.device_code", "w") as code:
        code.write(PTX.replace("BODY", SPILL if plant == "spill" else ""))
    subprocess.run(
        [os.environ["CXX"], "-fPIC", "-r", "-o", "sylvite_candidate.o", real, "-xc++", "-"],
        input=SOURCE.replace("BODY", BODIES[plant]),
        text=True,
        check=True,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
