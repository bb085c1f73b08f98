"""Uses sylvite as other projects do, in folders outside the checkout whose paths have spaces.

    check_package.py [Installed] [FromGeneratedObjects] [Subproject] [NewOperator] [FromNothing]

The first three reuse the finished build/default. FromNothing downloads Halide, and takes minutes.
"""

import functools
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build/default"
SCRATCH = tempfile.TemporaryDirectory(prefix="sylvite package ")
WORK = Path(SCRATCH.name)

CMAKE = shutil.which("cmake")  # The pinned one, under ./dev.
SYSTEM_CMAKE = "/usr/bin/cmake"  # 3.25 on Debian 12.
MAKE = ["-G", "Unix Makefiles"]
NINJA = ["-G", "Ninja", f"-DCMAKE_MAKE_PROGRAM={shutil.which('ninja')}"]
REUSE_GENERATORS = f"-Dsylvite-halide_generators_ROOT={BUILD}"
# This path leads to no Halide.
ENVIRONMENT = os.environ | {"PATH": "/usr/bin:/bin", "CMAKE_BUILD_PARALLEL_LEVEL": "2"}


def tearDownModule():
    SCRATCH.cleanup()


def run(*command, fails=False, **environment):
    """Returns the output, with single spaces in place of CMake's line breaks if it is an error."""
    result = subprocess.run(
        command,
        cwd=WORK,
        env=ENVIRONMENT | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if (result.returncode != 0) != fails:
        raise AssertionError(f"{command} ended with {result.returncode}:\n{result.stdout}")
    return " ".join(result.stdout.split()) if fails else result.stdout


def configure(source, name, *options, cmake=CMAKE, fails=False):
    return run(cmake, "-S", source, "-B", WORK / name, *options, fails=fails)


def build(source, name, *options, cmake=CMAKE):
    configure(source, name, *options, cmake=cmake)
    run(cmake, "--build", WORK / name)
    return WORK / name


def install(folder):
    """Installs, then moves the tree."""
    run(CMAKE, "--install", folder, "--prefix", WORK / "first place")
    return (WORK / "first place").rename(f"{folder} installed")


@functools.cache
def sources():
    """A git repository of the working tree, with no .venv beside it."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    copy = WORK / "sources"
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    run(*git, "init", "--initial-branch=main")
    run(*git, "add", "--all")
    run(*git, "commit", "--no-gpg-sign", "--message=Copy")
    return copy


def consumer():
    return sources() / "tests/package/consumer"


def manual(page, language):
    """The blocks of code on a page."""
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / page).read_text())


def application(name, commands, source=None):
    """A project that has the README's program, or else `source`, as `app`."""
    project = WORK / name
    project.mkdir()
    (project / "app.cpp").write_text(source or manual("README.md", "cpp")[0])
    if "project(" not in commands:
        start = (
            "cmake_minimum_required(VERSION 3.28)\nproject(app CXX)\nadd_executable(app app.cpp)"
        )
        commands = f"{start}\n{commands}"
    (project / "CMakeLists.txt").write_text(commands)
    shutil.copy(ROOT / "examples/digits/digits.onnx", project)
    return project


def linked_kernels(program):
    return set(re.findall(r" T sylvite_(\w+)_argv$", run("nm", program), flags=re.MULTILINE))


def check_custom_kernel(test, prefix, name, *options, emulator=()):
    folder = build(sources() / "examples/custom_kernel", name, f"-Dsylvite_ROOT={prefix}", *options)
    output = run(*emulator, folder / "custom_kernel")
    test.assertIn("agrees with the built-in one", output)
    test.assertIn("out has extent 200 along axis 1 but the kernel was compiled for 256", output)


class Installed(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cpack = Path(CMAKE).with_name("cpack")
        run(cpack, "--config", BUILD / "CPackConfig.cmake", "-B", WORK / "cpack")
        (tarball,) = (WORK / "cpack").glob("sylvite-*-linux-*.tar.gz")
        (WORK / "unpacked").mkdir()
        run("tar", "--extract", "--file", tarball, "--directory", WORK / "unpacked")
        (cls.prefix,) = (WORK / "unpacked").iterdir()
        cls.find = f"-DCMAKE_PREFIX_PATH={cls.prefix}"

    def test_holds_both_licences_and_no_path_of_the_build(self):
        notices = self.prefix / "share/doc/sylvite"
        self.assertEqual((notices / "LICENSE").read_text(), (ROOT / "LICENSE").read_text())
        self.assertIn("MIT CSAIL", (notices / "Halide-LICENSE.txt").read_text())
        checkout = rf"(?<![\w.}})>-]){re.escape(str(ROOT))}/"  # Not the end of a longer path.
        for path in self.prefix.rglob("*"):
            if path.is_file() and path.suffix != ".a":
                self.assertNotRegex(path.read_text(), checkout, path)

    def test_serves_an_old_cmake_and_links_only_the_operator_that_is_called(self):
        folder = build(consumer(), "consumer", self.find, *MAKE, cmake=SYSTEM_CMAKE)
        run(folder / "consumer")
        self.assertNotRegex((folder / "CMakeCache.txt").read_text(), "Halide|LLVM|Python")
        self.assertNotRegex(run("ldd", folder / "consumer"), "Halide|LLVM|python")
        kernels = linked_kernels(folder / "consumer")
        self.assertTrue(any(kernel.startswith("pack_rows") for kernel in kernels))
        self.assertEqual({k for k in kernels if not re.match(r"(un)?pack_(?!weights)", k)}, set())

    def test_names_a_missing_component(self):
        error = configure(consumer(), "component", self.find, "-DALSO_NEEDED=fft", fails=True)
        self.assertIn("It lacks fft, and has only: pack_bits", error)

    def test_serves_pkg_config(self):
        (file,) = self.prefix.rglob("sylvite.pc")
        flags = run("pkg-config", "--cflags", "--libs", "sylvite", PKG_CONFIG_PATH=str(file.parent))
        run("c++", "-std=c++20", consumer() / "consumer.cpp", *shlex.split(flags), "-o", "plain")
        run(WORK / "plain")

    def test_compiles_a_custom_kernel(self):
        check_custom_kernel(self, self.prefix, "custom", REUSE_GENERATORS, *MAKE)

    def test_compiles_a_network_into_a_program(self):
        python = f"-DPython_EXECUTABLE={sys.executable}"  # It has onnx, but no sylvite.
        source = sources() / "examples/digits"
        folder = build(source, "digits", self.find, python, *MAKE, cmake=SYSTEM_CMAKE)
        self.assertNotRegex(run("ldd", folder / "classify_digits"), "protobuf|python")
        stroke = ([0] * 13 + [255] * 3 + [0] * 12) * 20
        one = ",".join(map(str, [0] * 112 + stroke + [0] * 112 + [1]))
        (WORK / "ones.csv").write_text(f"{one}\n" * 5)
        self.assertIn("100.0% of 1 images", run(folder / "classify_digits", "ones.csv"))

    def test_builds_the_program_of_the_readme(self):
        project = application("readme", manual("docs/installing.md", "cmake")[0])
        run(build(project, "readme build", self.find, *NINJA) / "app")

    def test_builds_the_program_of_the_tutorial(self):
        (commands,), (source,) = (manual("docs/tutorial.md", kind) for kind in ("cmake", "cpp"))
        project = application("tutorial", commands, source)
        python = f"-DPython_EXECUTABLE={sys.executable}"
        self.assertEqual(run(build(project, "app", self.find, python, *NINJA) / "app"), "1\n")

    def test_accepts_the_other_commands_of_the_manual(self):
        commands = [
            *manual("docs/importing.md", "cmake"),
            manual("docs/installing.md", "cmake")[2],
            *manual("docs/tuning.md", "cmake"),
        ]
        project = application("manual", "".join(commands))
        line = "scatter_patches_float32 general"
        targets = ("baseline", "avx2", "avx512")
        (project / "mine.txt").write_text("".join(f"target {t}\n{line}\n" for t in targets))
        configure(project, "manual build", self.find, REUSE_GENERATORS, *NINJA)

    def test_explains_a_wrong_request_for_a_kernel(self):
        at_configure = {
            "KERNEL gemm": 'KERNEL is "gemm" but this sylvite has only: pack_rows_8,',
            "KERNEL unpack_rows CLASS wide": "unpack_rows has only: general",
            "KERNEL unpack_rows TARGET avx2": 'TARGET is "avx2" but must be host or',
            "KERNEL pack_weights PARAMS transposed=true": "KERNEL decides transposed",
            "KERNEL unpack_rows SHAPE out=4,4": "takes the forms out=64x128",
        }
        at_build = {
            "KERNEL unpack_rows PARAMS tile=4": "has no GeneratorParam named: tile",
            "KERNEL unpack_rows SHAPE out=4": "this kernel takes bits=_x_ out=_x_,",
            "KERNEL unpack_rows SHAPE out=0x4": "a size must be from 1",
            "KERNEL binary_gemm_i32 CLASS few_rows SHAPE b=_x_x3": "axis 2 is always",
        }
        project = WORK / "requests"
        project.mkdir()
        for request, expected in (at_configure | at_build).items():
            with self.subTest(request):
                (project / "CMakeLists.txt").write_text(
                    "cmake_minimum_required(VERSION 3.28)\nproject(p CXX)\n"
                    f"find_package(sylvite REQUIRED)\nsylvite_add_kernel(own {request})\n"
                )
                options = [self.find, REUSE_GENERATORS, *NINJA]
                error = configure(project, "wrong", *options, fails=request in at_configure)
                if request in at_build:
                    error = run(CMAKE, "--build", WORK / "wrong", fails=True)
                self.assertIn(expected, error)


class FromGeneratedObjects(unittest.TestCase):
    def setUp(self):
        self.objects = WORK / "objects"
        shutil.rmtree(self.objects, ignore_errors=True)
        shutil.copytree(BUILD / "generated", self.objects)
        self.options = [
            f"-DSYLVITE_GENERATED_FOLDER={self.objects}",
            "-DSYLVITE_TARGETS=avx2",
            *NINJA,
        ]

    def test_makes_a_shared_library_of_the_public_interface(self):
        # Unoptimised, to save time, and so that inline functions are there to be leaked.
        options = ["-DBUILD_SHARED_LIBS=ON", "-DCMAKE_BUILD_TYPE=None", *self.options]
        folder = build(sources(), "shared", *options)
        self.assertNotRegex((folder / "CMakeCache.txt").read_text(), "Halide_DIR|SYLVITE_PYTHON")
        prefix = install(folder)

        (library,) = prefix.rglob("libsylvite.so")
        exported = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", "-C", library)
        self.assertIn("sylvite::pack_bits(", exported)
        headers = "".join(path.read_text() for path in (prefix / "include").rglob("*.h"))
        for symbol in exported.splitlines():
            name = re.search(r"(?:^| )sylvite::(\w+)", symbol)
            self.assertTrue(name and re.search(rf"\b{name[1]}\b", headers), symbol)
            self.assertNotRegex(symbol, r"runtime::|kernels::|halide")

        program = build(consumer(), "shared consumer", f"-Dsylvite_ROOT={prefix}", *NINJA)
        run(program / "consumer")
        self.assertIn("libsylvite.so.", run("ldd", program / "consumer"))
        check_custom_kernel(self, prefix, "shared custom", REUSE_GENERATORS, *NINJA)

    def test_refuses_a_folder_that_does_not_fit(self):
        source = shutil.copytree(sources(), WORK / "edited", ignore=shutil.ignore_patterns(".git"))
        options = [*self.options, "-DSYLVITE_OPERATORS=pack_bits", "-DSYLVITE_SANITIZE="]
        configure(source, "misfit", *options)
        error = configure(source, "misfit", *options, "-DSYLVITE_SANITIZE=address", fails=True)
        self.assertIn("was generated with other options", error)

        variant = min(self.objects.glob("sylvite_unpack_rows_*.o"))
        for path, expected in [
            (source / "generators/common.h", "was generated from other sources"),
            (variant, "has changed since it was generated"),
        ]:
            original = path.read_bytes()
            path.write_bytes(original + b"\n")
            self.assertIn(expected, configure(source, "misfit", *options, fails=True))
            path.write_bytes(original)
        variant.unlink()
        self.assertIn(f"lacks {variant.stem}", configure(source, "misfit", *options, fails=True))


class Subproject(unittest.TestCase):
    def test_fetch_content_leaves_the_parent_alone(self):
        options = [f"-DSOURCE=file://{sources()}", REUSE_GENERATORS, *MAKE]
        folder = build(sources() / "tests/package/parent", "fetched", *options)
        self.assertEqual(run(folder / "consumer"), "baseline\n")
        self.assertNotIn("libsylvite", run("ldd", folder / "consumer"))
        ctest = Path(CMAKE).with_name("ctest")
        self.assertIn("Total Tests: 0", run(ctest, "--test-dir", folder, "--show-only"))
        run(CMAKE, "--install", folder, "--prefix", WORK / "parent installed")
        self.assertFalse((WORK / "parent installed").exists())

    def test_accepts_the_commands_of_the_manual(self):
        commands = manual("docs/installing.md", "cmake")[1]
        commands = commands.replace("<url>", f'"file://{sources()}"').replace("<commit>", "main")
        output = configure(application("fetch", commands), "fetch build", REUSE_GENERATORS, *NINJA)
        self.assertIn("operators pack_bits;pack_weights;binary_gemm,", output)

    def test_explains_wrong_options(self):
        for options, expected in [
            (["-DSYLVITE_OPERATORS=fft"], '"fft", but takes only: all, pack_bits,'),
            (["-DSYLVITE_TARGETS=sse9"], '"sse9", but takes only: all, baseline, avx2,'),
            (["-DSYLVITE_DOWNLOAD_HALIDE=OFF"], "Halide 21 was not found, and SYLVITE_DOWNLOAD"),
            ([f"-Dsylvite-halide_generators_ROOT={WORK}"], "must be the folder of a native build"),
        ]:
            with self.subTest(options):
                error = configure(sources(), "options", "--fresh", *options, *NINJA, fails=True)
                self.assertIn(expected, error)


class NewOperator(unittest.TestCase):
    def test_the_manuals_example_runs_on_the_cpu_and_as_opencl(self):
        page, tree = "docs/adding-an-operator.md", WORK / "with box_sum"
        shutil.copytree(sources(), tree)
        for block in manual(page, "cpp"):
            if path := re.match(r"// (\S+)\n", block):
                (tree / path[1]).parent.mkdir(exist_ok=True)
                (tree / path[1]).write_text(block)
        with (tree / "generators/kernels.cmake").open("a") as table:
            table.write(manual(page, "cmake")[0])
        tools, folder = {"PATH": os.environ["PATH"]}, tree / "build"
        options = ["-DSYLVITE_OPERATORS=box_sum", "-DSYLVITE_BUILD_TESTS=ON"]
        run(CMAKE, "-S", tree, "-B", folder, *NINJA, *options, "-DCMAKE_BUILD_TYPE=None", **tools)
        suites = ["sylvite_tests", "sylvite_opencl_tests"]
        run(CMAKE, "--build", folder, "--target", *suites, **tools)
        for suite in suites:
            self.assertRegex(run(folder / "tests" / suite), r"OK \] \w+\.\w*MatchesPlainLoops")


class FromNothing(unittest.TestCase):
    def test_a_plain_build_downloads_halide(self):
        options = ["-DSYLVITE_OPERATORS=pack_bits", "-DSYLVITE_TARGETS=baseline"]
        folder = build(sources(), "plain build", *options)
        self.assertTrue((folder / "generators/halide-venv").is_dir())
        program = build(consumer(), "plain consumer", f"-Dsylvite_ROOT={install(folder)}")
        self.assertEqual(run(program / "consumer"), "baseline\n")

    def test_a_subdirectory_builds_its_generators_apart_from_the_parent(self):
        options = [f"-DSOURCE={sources()}", "-DADD_KERNEL=ON", *MAKE]
        folder = build(sources() / "tests/package/parent", "added", *options)
        self.assertEqual(run(folder / "consumer"), "baseline\n")
        self.assertNotRegex(run(CMAKE, "--build", folder), "Generating|Building|Linking")

    def test_cross_compiles_in_one_step(self):
        arm = [
            f"--toolchain={sources()}/cmake/aarch64-linux-gnu.cmake",
            f"-DSYLVITE_PYTHON={sys.executable}",
            *NINJA,
        ]
        qemu = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
        options = ["-DSYLVITE_OPERATORS=pack_bits;binary_gemm", "-DSYLVITE_TARGETS=neon"]
        prefix = install(build(sources(), "arm", *arm, *options))
        program = build(consumer(), "arm consumer", *arm, f"-Dsylvite_ROOT={prefix}")
        self.assertEqual(run(*qemu, program / "consumer"), "neon\n")
        check_custom_kernel(self, prefix, "arm custom", *arm, emulator=qemu)


if __name__ == "__main__":
    unittest.main(verbosity=2)
