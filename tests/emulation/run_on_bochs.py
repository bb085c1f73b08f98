#!/usr/bin/env python3
"""Run an x86-64 Linux program on an emulated Ice Lake CPU, to test AVX-512 code on any host.

Prints the program's output (standard error merged in) and exits with its status: 128 + N after
signal N, 124 after a time-out, 125 if the guest fails and 77 if the host is not Debian. Files that
it writes are discarded.

Needs a Debian host with current package lists (apt-get update). It installs nothing: the first
run unpacks Bochs, a kernel and the boot tools into the cache.

Bochs 3.0 computes these wrongly, so it cannot test code that uses them: vpconflictd/q,
vpshufbitqmb, vpexpandb/w, masked vpmultishiftqb, and vpcompressb/w with every mask bit set.
"""

import argparse
import os
import platform
import re
import shlex
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NoReturn

NOT_DEBIAN = 77
TIMED_OUT = 124
GUEST_FAILED = 125

# Debian 13 has Bochs 3.0. Debian 12's 2.7 also gets gathers and vgf2p8affineqb wrong.
SUITE = "trixie"
PACKAGES = "bochs bochs-term bochsbios vgabios genisoimage isolinux syslinux-common busybox-static"
LIBRARIES = "usr/lib/x86_64-linux-gnu"

KERNEL_OPTIONS = (
    # Linux hangs while booting if it uses the "fast short rep mov" that Bochs advertises.
    "clearcpuid=fsrm console=ttyS0,115200 "
    # The rest only saves time.
    "quiet mitigations=off nokaslr lpj=400000 tsc=reliable cryptomgr.notests init_on_alloc=0"
)

BOCHS_CONFIG = """\
cpu: model=corei7_icelake_u, ips=100000000, reset_on_triple_fault=0
memory: guest=1024, host=1024
clock: sync=none
romimage: file="{root}/usr/share/bochs/BIOS-bochs-latest", options=fastboot
vgaromimage: file="{root}/usr/share/vgabios/vgabios.bin"
display_library: term
sound: driver=dummy
speaker: enabled=0
ata0-master: type=cdrom, path=boot.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=console
com2: enabled=1, mode=file, dev=output
panic: action=fatal
"""

# The pipe hides the terminal from the program. Closing the port waits for its output to drain.
INIT_SCRIPT = """\
#!/busybox sh
/busybox mkdir -p /dev /proc /sys /tmp {folder}
/busybox mount -t devtmpfs dev /dev
/busybox mount -t proc proc /proc
/busybox mount -t sysfs sys /sys
exec 3<>/dev/ttyS1
/busybox stty 115200 raw <&3
cd {folder}
( (export {environment}; exec {command}) </dev/null 2>&1 3>&-; echo $? >/status) | /busybox cat >&3
exec 3>&-
echo "exit status $(/busybox cat /status)."
/busybox sleep 1
/busybox poweroff -f
"""


def fail(message: str, status: int = GUEST_FAILED) -> NoReturn:
    print(f"run_on_bochs: {message}", file=sys.stderr)
    sys.exit(status)


def run_tool(*command: str | Path, cwd: Path | None = None) -> str:
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        fail(f"{shlex.join(map(str, command))} failed:\n{result.stderr}")
    return result.stdout


def correct_mask_shifts(bochs: Path) -> None:
    """Bochs 3.0 takes a kshiftlw or kshiftrw by 15, which LLVM emits often, for one by 16."""
    code = bytearray(bochs.read_bytes())
    compare_with_14 = b"\x83\xf9\x0e"
    for address in re.findall(
        r"^(\w+) T .*KSHIFT[LR]W_", run_tool("nm", "-D", bochs), re.MULTILINE
    ):
        found = code.find(compare_with_14, int(address, 16), int(address, 16) + 32)
        if found >= 0:
            code[found + 2] = 15
    bochs.write_bytes(code)


def unpack_packages(root: Path) -> None:
    """Download with a private apt state and only unpack, so that the host is left as it was."""
    mirrors = run_tool("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian")
    if not mirrors:
        fail("apt knows no Debian mirror; run apt-get update")
    root.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=root.parent) as name:
        state = Path(name)
        keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
        source = f"deb [arch=amd64 signed-by={keyring}] {mirrors.split()[0]} {SUITE} main\n"
        (state / "sources.list").write_text(source)
        (state / "status").touch()
        (state / "lists").mkdir()
        private = [f"-oDir::{key}={state}" for key in ("State", "Cache")]
        private += [f"-oDir::State::status={state}/status", "-oDir::Etc::SourceParts=-"]
        private += [f"-oDir::Etc::SourceList={state}/sources.list"]
        run_tool("apt-get", *private, "update", "--error-on=any")
        download = ("install", "--yes", "--download-only", "--no-install-recommends")
        run_tool("apt-get", *private, *download, *PACKAGES.split())
        # The kernel comes from the host's release: Debian 12's boots in half the time of 13's.
        depends = run_tool("apt-cache", "depends", "linux-image-cloud-amd64")
        kernel = re.findall(r"linux-image-\d\S+", depends)
        run_tool("apt-get", "download", *kernel, cwd=state / "archives")
        for archive in state.glob("archives/*.deb"):
            run_tool("dpkg-deb", "-x", archive, state / "root")
        correct_mask_shifts(state / "root/usr/bin/bochs-bin")
        try:
            (state / "root").rename(root)
        except OSError:
            if not root.exists():  # Otherwise a parallel run got there first.
                raise


def unpacked_tool(root: Path, name: str) -> list[str]:
    """Return a command that runs a tool on its own C library, which may be newer than ours."""
    libraries = root / LIBRARIES
    loader = [f"{libraries}/ld-linux-x86-64.so.2", "--library-path"]
    return [*loader, f"{libraries}:{libraries}/pulseaudio", f"{root}/usr/bin/{name}"]


def shared_libraries(program: str) -> list[str]:
    # ldd fails on a static program, which needs no libraries.
    listing = subprocess.run(["ldd", program], capture_output=True, text=True, check=False).stdout
    if "not found" in listing:
        fail(f"{program} lacks a library:\n{listing}")
    return re.findall(r"(/.*) \(0x", listing)


def write_initramfs(archive: Path, files: dict[str, Path]) -> None:
    """Write an uncompressed cpio archive ("newc") from a map of guest paths to host files."""
    with archive.open("wb") as out:

        def add(name: str, mode: int, data: bytes = b"") -> None:
            path = os.fsencode(name) + b"\0"
            fields = (0, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(path), 0)
            for part in (b"070701" + b"%08x" * 13 % fields + path, data):
                out.write(part + bytes(-len(part) % 4))

        for folder in sorted({parent for name in files for parent in Path(name).parents}):
            add(str(folder), stat.S_IFDIR | 0o755)
        for name, source in files.items():
            add(name, stat.S_IFREG | 0o755, source.read_bytes())
        add("TRAILER!!!", 0)


def write_boot_image(work: Path, root: Path, files: dict[str, Path]) -> None:
    disc = work / "disc"
    disc.mkdir()
    shutil.copy(next(root.glob("boot/vmlinuz-*")), disc / "linux")
    shutil.copy(root / "usr/lib/ISOLINUX/isolinux.bin", disc)
    shutil.copy(root / "usr/lib/syslinux/modules/bios/ldlinux.c32", disc)
    (disc / "isolinux.cfg").write_text(
        f"default guest\nlabel guest\nkernel linux\nappend initrd=initrd {KERNEL_OPTIONS}\n"
    )
    busybox = root / "usr/bin/busybox"
    write_initramfs(disc / "initrd", {**files, "/init": work / "init", "/busybox": busybox})
    options = "-b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table -o boot.iso disc"
    run_tool(*unpacked_tool(root, "genisoimage"), *options.split(), cwd=work)


def run_guest(work: Path, root: Path, timeout: float) -> int:
    (work / "bochsrc").write_text(BOCHS_CONFIG.format(root=root))
    console, output, log = work / "console", work / "output", work / "log"
    console.touch()
    output.touch()
    deadline = time.monotonic() + timeout
    with log.open("wb") as log_file, output.open("rb") as output_file:
        bochs = subprocess.Popen(
            [*unpacked_tool(root, "bochs-bin"), "-q", "-f", "bochsrc"],
            cwd=work,
            env={"TERM": "dumb", "LTDL_LIBRARY_PATH": f"{root}/{LIBRARIES}/bochs/plugins"},
            stdin=subprocess.DEVNULL,
            stdout=log_file,
            stderr=log_file,
        )
        try:
            while True:
                time.sleep(0.1)
                stopped = bochs.poll() is not None
                messages = console.read_text(errors="replace")
                sys.stdout.buffer.write(output_file.read())
                sys.stdout.buffer.flush()
                if status := re.search(r"exit status (\d+)\.", messages):
                    return int(status[1])
                if stopped or "end Kernel panic" in messages:
                    log_tail = log.read_text(errors="replace")[-2000:]
                    fail(f"the guest crashed or did not start:\n{log_tail}\n{messages}")
                if time.monotonic() > deadline:
                    fail(f"timed out after {timeout:g} s\n{messages}", TIMED_OUT)
        finally:
            bochs.kill()
            bochs.wait()


def main() -> int:
    cache = Path(__file__).resolve().parents[2] / "build/bochs"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--file", action="append", default=[], metavar="PATH", help="copy it in")
    parser.add_argument("--timeout", type=float, default=1800, metavar="SECONDS")
    parser.add_argument("--cache", type=Path, default=cache, metavar="DIR")
    parser.add_argument("program")
    parser.add_argument("args", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    # Unwind on SIGTERM, so that Bochs does not outlive us.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))

    if platform.freedesktop_os_release()["ID"] != "debian":
        fail("this script needs a Debian host", NOT_DEBIAN)
    if not all("=" in setting for setting in options.env):
        fail("--env takes NAME=VALUE")
    program = os.path.abspath(shutil.which(options.program) or options.program)
    libraries = shared_libraries(program)
    paths = [program, *libraries, *map(os.path.abspath, options.file)]
    for path in paths:
        if not os.path.isfile(path):
            fail(f"{path} is not a file")
    root = options.cache.resolve() / SUITE
    if not root.exists():
        unpack_packages(root)

    # The guest has no ld.so.cache.
    search_path = ":".join(dict.fromkeys(map(os.path.dirname, libraries)))
    init = INIT_SCRIPT.format(
        folder=shlex.quote(os.getcwd()),
        environment=shlex.join([f"LD_LIBRARY_PATH={search_path}", *options.env]),
        command=shlex.join([program, *options.args]),
    )
    with tempfile.TemporaryDirectory(prefix="bochs-") as name:
        work = Path(name)
        (work / "init").write_bytes(os.fsencode(init))
        write_boot_image(work, root, {path: Path(path) for path in paths})
        status = run_guest(work, root, options.timeout)
    if status > 128:
        fail(f"{program} ended with status {status}: signal {status - 128}", status)
    return status


if __name__ == "__main__":
    sys.exit(main())
