"""Checks what each folder may include, and that algorithms and schedules stay apart."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PUBLIC = r"sylvite/.*"
LAYOUTS = r"generators/\w+_layout\.h"

# The first rule whose path matches names the project and Halide headers that a file may include.
INCLUDE_RULES = [
    (LAYOUTS, [LAYOUTS]),
    (r"generators/main\.cpp", [r"Halide\.h", r"schedules/tuner/generator_side\.h"]),
    (r"schedules/tuner/generator_side\.h", [r"Halide\.h", r"schedules/tunable\.h"]),
    (
        r"schedules/tuner/trial(_device|_kernel)?\..*",
        [PUBLIC, r"(schedules/tuner|runtime|tests/cases)/.*", r"benchmarks/limits\.h"],
    ),
    (r"schedules/tuner/.*", [r"schedules/tuner/.*", r"runtime/thread_limits\.h"]),
    (r"generators/\w+_generator\.cpp", [r"Halide\.h", r"generators/.*", r"schedules/.*"]),
    (r"generators/.*", [r"Halide\.h", r"generators/.*"]),
    (r"schedules/.*", [r"Halide(Runtime)?\.h", r"generators/.*", r"schedules/.*"]),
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
        r"wrappers/network/.*",
        [
            PUBLIC,
            r"wrappers/network/.*",
            r"wrappers/(checks|layers/checks|rounding)\.h",
            r"runtime/thread_limits\.h",
        ],
    ),
    (
        r"wrappers/.*",
        [
            PUBLIC,
            LAYOUTS,
            r"runtime/.*",
            r"wrappers/(?!network/|python/).*\.h",
            r"(kernel_table|tensor_core_image)\.h",
        ],
    ),
    (r"tests/reference/.*", [r"tests/reference/.*"]),
]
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
    if re.fullmatch(r"schedules/[^/]*", name) and (definition := DEFINITION.search(code)):
        yield f"is a schedule but defines a value: {definition[0].strip()}"


def main():
    found = [
        f"{path.relative_to(ROOT)} {fault}"
        for folder in ("generators", "schedules", "runtime", "wrappers", "tests/reference")
        for path in sorted((ROOT / folder).rglob("*"))
        if path.suffix in (".h", ".cpp", ".cu", ".cuh")
        for fault in faults(str(path.relative_to(ROOT)), path.read_text())
    ]
    sys.exit("\n".join(found) or 0)


if __name__ == "__main__":
    main()
