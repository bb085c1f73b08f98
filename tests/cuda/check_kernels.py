"""Checks the CUDA kernels: check_kernels.py PTXAS NM FOLDER [NVCC ARGUMENT...]

Each generated object in the folder must assemble without spills for each architecture, and call
only the hooks that runtime/cuda_hooks.cpp supplies. So must the tensor-core kernels, which the
remaining arguments compile.
"""

import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ARCHITECTURES = ("sm_75", "sm_80", "sm_90")
HOST_TRANSFERS = r"halide_(copy_to_host|device_and_host\w+|buffer_copy|device_sync\w*|device_crop)"


def assembly_faults(name, command):
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    report = result.stdout + result.stderr
    frames = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores", report)
    if result.returncode != 0 or not frames or "warning" in report:
        return [f"{name} does not assemble cleanly:\n{report}"]
    return [
        f"{name} has a stack frame of {stack} bytes, and spills {spilled}"
        for stack, spilled in frames
        if int(stack) or int(spilled)
    ]


def main(ptxas, nm, folder, *tensor_core_command):
    objects = sorted(Path(folder).glob("*_cuda.o"))
    faults = [] if objects else [f"{folder} has no CUDA kernels"]
    jobs = {}
    with tempfile.TemporaryDirectory() as work, ThreadPoolExecutor(2) as pool:
        for path in objects:
            symbols = subprocess.check_output([nm, "--undefined-only", path], text=True)
            faults += [f"{path.name} calls {call}" for call in re.findall(HOST_TRANSFERS, symbols)]
            if not (ptx := re.search(rb"\.version \d+\.\d+\n[^\0]*", path.read_bytes())):
                if "sylvite_dots_on_tensor_cores" not in symbols:
                    faults.append(f"{path.name} runs nothing on the GPU")
                continue
            source = Path(work, f"{path.stem}.ptx")
            source.write_bytes(ptx[0])
            for architecture in ARCHITECTURES:
                output = source.with_suffix(f".{architecture}")
                command = [ptxas, "-v", f"-arch={architecture}", source, "-o", output]
                jobs[f"{path.name} for {architecture}"] = command
        if tensor_core_command:
            jobs["the tensor-core GEMM"] = [*tensor_core_command, "-Xptxas=-v", f"-o={work}/image"]
        for found in pool.map(assembly_faults, jobs, jobs.values()):
            faults += found
    print(f"Assembled {len(jobs)} modules.")
    sys.exit("\n".join(faults) or 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
