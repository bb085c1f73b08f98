"""Checks the machine code of the library: scan_objects.py OBJDUMP NM LIBRARY TARGET...

No object may hold an opcode that some CPU of its tier lacks, the products must use the instructions
that they were written for, and no symbol may clash with another Halide runtime's.
"""

import re
import subprocess
import sys

# The products are built for Zen 4, which has these beyond Ice Lake.
NOT_ON_ICE_LAKE = r"^(extrq|insertq|movnts[sd]|vdpbf16ps|vcvtne2?ps2bf16|vmovw|v\w+[ps]h\b(?<!2ph))"
NOT_ON_HASWELL = rf"{NOT_ON_ICE_LAKE}|%zmm|%k\d|mm(1[6-9]|[23]\d)|^(vpopcnt|vpternlog|vpdp|v?gf2p8)"
NOT_IN_SSE2 = (
    r"^(v\w+ .*mm|vzero|popcnt|lzcnt|andn\b|bextr|bls|bzhi|mulx|pdep|pext\b|rorx|s[ah][lr]x|movbe"
    r"|crc32|pshufb|pabs|palignr|ph(add|sub|min)|pmaddubsw|pmulhrsw|psign|p?blend|pmov[sz]x|pmulld"
    r"|pmuldq|pm(in|ax)(sb|sd|uw|ud)|p(ins|ext)r[bdq]\b|ptest|packusdw|pcmp(eq|gt)q|round[ps]"
    r"|(insert|extract)ps|dpp[sd]|h(add|sub)p|addsubp|movddup|movs[hl]dup|lddqu|extrq|insertq)"
)
NOT_IN_ARMV8_2 = r"^([su]mmla|usdot|sudot|bf(dot|mmla|cvt)|eor3|bcax|fml[as]l)|\b[zp]\d+[./]"
FORBIDDEN = {
    "baseline": NOT_IN_SSE2,
    "avx2": NOT_ON_HASWELL,
    "avx512": NOT_ON_ICE_LAKE,
    "neon": rf"{NOT_IN_ARMV8_2}|^([su]dot|sqrdml[as]h)",
    "neon_dot": NOT_IN_ARMV8_2,
}


def disassemble(objdump, library):
    """Maps each member of the archive to its (address, instruction) pairs."""
    text = subprocess.check_output([objdump, "-d", "--no-show-raw-insn", library], text=True)
    parts = re.split(r"^(\S+):\s+file format.*$", text, flags=re.MULTILINE)[1:]
    members = {}
    for name, body in zip(parts[::2], parts[1::2], strict=True):
        lines = re.findall(r"^\s*([0-9a-f]+):\t([^<\n]*)", body, flags=re.MULTILINE)
        members.setdefault(name, []).extend((int(at, 16), " ".join(op.split())) for at, op in lines)
    return members


def counting_loops(code, popcount):
    """The bodies of the loops that hold a popcount and no other branch."""
    branch = re.compile(r"^(?:j\w+|b\.\w+|cbn?z \w+,) ([0-9a-f]+)")
    position = {}  # Filled on the way, because addresses start again in each section.
    for index, (address, instruction) in enumerate(code):
        position[address] = index
        if (jump := branch.match(instruction)) and int(jump[1], 16) < address:
            body = [op for _, op in code[position[int(jump[1], 16)] : index]]
            if any(op.startswith(popcount) for op in body) and not any(map(branch.match, body)):
                yield body


def counting_faults(code, target):
    """A step of a product takes an xor, a popcount and an add for each vector, with no spills."""
    popcount, arithmetic = (
        ("vpopcnt", r"^vp(?!broadcast)") if target == "avx512" else ("cnt", r"^(?!ld)\w+ v\d")
    )
    # A loop that also stores results runs over tiles of one step, not over steps.
    stack = r"\(%rsp|\(%rbp\)|\[sp|\[x29, #"
    result = r"^v?mov\w* %\w+,.*\)|^st\w+ "
    loops = [
        body
        for body in counting_loops(code, popcount)
        if not any(re.search(result, op) and not re.search(stack, op) for op in body)
    ]
    if not loops:
        yield f"has no loop with {popcount}"
    for body in loops:
        vectors = sum(op.startswith(popcount) for op in body)
        operations = sum(bool(re.match(arithmetic, op)) for op in body)
        if operations > 3 * vectors:
            yield f"takes {operations} instructions for {vectors} vectors"
        # A frame register that the loop advances is serving as an ordinary pointer.
        advances_frame = any(re.search(r"^add x29,|^add .*,%rbp$", op) for op in body)
        spill = r"\(%rsp|\[sp" if advances_frame else stack
        if any(re.search(r"%[xyz]mm|^(ld|st)\w+ q", op) and re.search(spill, op) for op in body):
            yield "spills in its inner loop"


def main(objdump, nm, library, *targets):
    faults = []
    members = disassemble(objdump, library)
    scanned = set()
    for name, code in members.items():
        target = next((t for t in targets if re.search(rf"(^|_){t}(\.cpp)?\.o$", name)), targets[0])
        opcodes = {op.split()[0] for _, op in code if re.search(FORBIDDEN[target], op)}
        if opcodes:
            faults.append(f"{name} is {target} code but holds {', '.join(sorted(opcodes))}")
        if name.startswith("sylvite_binary_gemm") and target in ("avx512", "neon", "neon_dot"):
            faults.extend(f"{name} {fault}" for fault in counting_faults(code, target))
        if name.startswith("sylvite_binary_gemm") and code:
            scanned.add(target)
    faults.extend(f"no product was found for {target}" for target in set(targets) - scanned)

    symbols = subprocess.check_output(
        [nm, "--extern-only", "--format=just-symbols", library], text=True
    )
    faults.extend(
        f"{symbol} could clash with another Halide runtime"
        for symbol in sorted(set(symbols.split()))
        if "halide" in symbol.lower() and "sylvite" not in symbol
    )
    print(f"Scanned {len(members)} objects.")
    sys.exit("\n".join(faults) or 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
