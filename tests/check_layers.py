"""Checks what each folder may include, and that algorithms and schedules stay apart."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PUBLIC = r"sylvite/.*"
# What a kernel shares with its plan. These need no Halide.
LAYOUTS = r"generators/(.*layout|window_axis)\.h"
# In schedules/, plans run with each call, and all else when the kernels are generated.
PLANS = r"schedules/(\w+/)?plan.*"
SCHEDULES = rf"(?!{PLANS})schedules/.*"
PLAN_INCLUDES = [
    PUBLIC,
    LAYOUTS,
    PLANS,
    r"runtime/.*",
    r"(kernels/\w+|shape_classes)\.h",
    r"wrappers/.*checks\.h",
]

# The first rule whose path matches names the project and Halide headers that a file may include.
INCLUDE_RULES = [
    (LAYOUTS, [LAYOUTS]),
    (r"generators/main\.cpp", [r"Halide\.h", r"schedules/tuning_commands\.h"]),
    (
        r"tuner/trial(_device|_kernel|_thresholds)?\..*",
        [PUBLIC, r"(tuner|runtime|tests/cases)/.*", r"benchmarks/limits\.h", r"kernel_table\.h"],
    ),
    (r"tuner/.*", [r"tuner/.*", r"runtime/thread_limits\.h"]),
    (
        r"generators/\w+/(generator(_gpu)?\.cpp|\w+_generators\.h)",
        [r"Halide\.h", r"generators/.*", SCHEDULES],
    ),
    (r"generators/.*", [r"Halide\.h", r"generators/.*"]),
    (PLANS, [*PLAN_INCLUDES, r"tensor_core_image\.h"]),
    (r"schedules/.*", [r"Halide(Runtime)?\.h", r"generators/.*", SCHEDULES]),
    (
        r"runtime/.*",
        [
            r"HalideRuntime(Cuda)?\.h",
            r"runtime/.*",
            r"built_isas\.h",
            r"sylvite/(context|error|view)\.h",
        ],
    ),
    (r"wrappers/include/.*", [PUBLIC]),
    (r"wrappers/python/.*", [PUBLIC, r"wrappers/python/.*"]),
    (
        r"network/.*",
        [
            PUBLIC,
            LAYOUTS,
            r"network/.*",
            r"wrappers/.*checks\.h",
            PLANS,
            r"runtime/(crew|machine|thread_limits)\.h",
        ],
    ),
    (r"wrappers/.*", [*PLAN_INCLUDES, r"wrappers/(?!python/).*\.h"]),
    (r"tests/reference/.*", [r"tests/reference/.*"]),
]
FOLDERS = ["generators", "network", "runtime", "schedules", "tests/reference", "tuner", "wrappers"]
INCLUDE = re.compile(r'#include (?:"(.*)"|<((?:Halide|sylvite/).*)>)')
SCHEDULING = re.compile(
    r"\.(compute_at|compute_root|store_at|store_in|split|tile|fuse|reorder|vectorize|unroll"
    r"|parallel|specialize|gpu_\w+)\("
)
DEFINITION = re.compile(r"^\s*[\w.]+\([^=;]*\) [+*]?= ", re.MULTILINE)


def faults(name, text):
    allowed = next(rules for path, rules in INCLUDE_RULES if re.fullmatch(path, name))
    for quoted, angled in INCLUDE.findall(text):
        if not any(re.fullmatch(rule, quoted or angled) for rule in allowed):
            yield f"may not include {quoted or angled}"
    code = re.sub(r"//.*", "", text)
    if name.startswith("generators/") and (call := SCHEDULING.search(code)):
        yield f"schedules, with {call[1]}"
    if name.startswith("generators/") and name.endswith(".h") and re.search(r"\bTarget\b", code):
        yield "is an algorithm but names a Target"
    if re.fullmatch(SCHEDULES, name) and (definition := DEFINITION.search(code)):
        yield f"is a schedule but defines a value: {definition[0].strip()}"


def main():
    found = [
        f"{path.relative_to(ROOT)} {fault}"
        for folder in FOLDERS
        for path in sorted((ROOT / folder).rglob("*"))
        if path.suffix in (".h", ".cpp", ".cu", ".cuh")
        for fault in faults(str(path.relative_to(ROOT)), path.read_text())
    ]
    sys.exit("\n".join(found) or 0)


if __name__ == "__main__":
    main()
