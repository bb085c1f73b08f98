"""Tuning files, as the build and the tuner take them."""

import os
import re
import shutil

from readers import LINE, Readers
from tuner_case import BUILD, ROOT, TARGET, run

PARENT = """
cmake_minimum_required(VERSION 3.28)
project(parent CXX)
set(SYLVITE_OPERATORS pack_bits)
add_subdirectory("${ROOT}" sylvite)
sylvite_add_kernel(own KERNEL ${KERNEL} TARGET x86-64-linux TUNING own.txt PARAMS task_bytes=4096)
"""


class Files(Readers):
    def assert_both_read_the_line(self):
        self.succeed(self.read_as_the_build())
        self.assertEqual(self.settings_of_the_build(), LINE.split()[2:])
        self.succeed(self.read_as_the_tuner())
        self.assertLessEqual(
            {"streams": "4", "task_bytes": "8192"}.items(), self.state()["incumbent"].items()
        )

    def test_untidy_files_read_as_the_clean_one(self):
        clean = f"version 1\ntarget {TARGET}\n{LINE}\n"
        spaced = re.sub("[ =]", lambda match: f" \t{match[0]}  ", clean).replace("\n", " \n\n\t")
        for text in [
            clean,
            "\ufeff" + spaced.replace("\n", "\r\n"),
            clean.replace("\n", " # é; [a] \\ target=b\r").rstrip(),
            clean.replace(" ", "\N{NO-BREAK SPACE}").replace("\n", "\f\r", 1),
            f"target {TARGET}\nunpack_rows general streams=1\n{LINE}\n"
            "target cuda\nunpack_rows general streams=3",
        ]:
            with self.subTest(text):
                self.out.write_bytes(text.encode())
                self.assert_both_read_the_line()

    def test_a_file_with_no_version_or_target_is_for_the_target_in_its_name(self):
        self.out = self.folder / f"{TARGET}.txt"
        self.out.write_text(f"# As in the first release.\n\n{LINE}\n")
        self.assert_both_read_the_line()

    def test_a_file_of_the_last_release_is_read(self):
        self.out.write_text(
            "version 1\ntarget avx2\nbinary_gemm_i32 few_rows tile_n=64 tile_m=1 block_m=1\n"
            "scatter_patches_float32 general long_run_vectors=16\n"
            "target cuda\nbinary_gemm_gpu_i32 general tile_m=8\n"
        )
        self.succeed(self.read_as_the_build())
        self.variant("scatter_patches_float32", "avx2")
        options = ["--target", "avx2", "--candidates", "1", "--seconds", "1e-9", "--out", self.out]
        self.tune("build", "scatter_patches_float32", *options)
        self.assertEqual(self.state()["incumbent"]["long_run_vectors"], "16")

    def test_faults_of_form_name_the_file_the_line_and_the_choices(self):
        start = f"\n# Line 2.\ntarget {TARGET}\n"
        for text, message in [
            ("\nversion 2", ':2: the version is "2" but this sylvite reads only: 1'),
            ("target avx3", ':1: the target is "avx3" but must be one of: avx2, avx512, '),
            (LINE, ':1: a line such as "target avx2" must come first'),
            (start + "unpack_rows general streams", ':4: "streams" must have the form key=value'),
            (start + "pack_row general", ':4: the kernel is "pack_row" but must be one of: pack_'),
            (start + "unpack_rows odd", ':4: the class is "odd" but unpack_rows has only: gen'),
        ]:
            with self.subTest(text):
                self.out.write_text(text)
                self.assert_refused(self.read_as_the_build(), f"{self.out}{message}")
                self.assert_refused(self.read_as_the_tuner(), f"{self.out}{message}")

    def test_faults_of_settings_name_the_file_the_line_and_the_choices(self):
        for setting, message in [
            ("stream=2", 'the key is "stream" but this kernel has only: task_bytes, run_bytes, '),
            ("along=columns", 'the key is "along" but this kernel has only: '),
            ("streams=9", 'streams is "9" but must be a whole number from 1 to 8'),
            ("streams=2.5", 'streams is "2.5" but must be a whole number from 1 to 8'),
            ("prefetch_words=3", 'prefetch_words is "3" but must be one of: 0, 1, 2, 4'),
        ]:
            with self.subTest(setting):
                self.out.write_text(f"target {TARGET}\n\nunpack_rows general {setting}\n")
                self.succeed(self.read_as_the_build())
                self.assert_refused(self.generate(), f"{self.out}:3: {message}")
                self.assert_refused(self.read_as_the_tuner(), f"{self.out}:3: {message}")

    def test_the_option_and_the_custom_kernel_pass_their_lines_to_the_generator(self):
        self.variant("unpack_rows", "baseline")
        self.out.write_text(f"target baseline\n{LINE}")
        (self.folder / "own.txt").write_text("target baseline\npack_rows_8 general streams=3")
        (self.folder / "CMakeLists.txt").write_text(PARENT)
        configure = [os.environ["CMAKE"], "-B", "build", f"-DROOT={ROOT}"]
        configure += [f"-Dsylvite-halide_generators_ROOT={BUILD}", "-DSYLVITE_TARGETS=avx2"]
        configure += ["-DSYLVITE_TUNING_FILE=mine.txt"]

        self.succeed(run(*configure, "-DKERNEL=pack_rows_8", cwd=self.folder))
        rules = "".join(
            file.read_text()
            for name in ("build.ninja", "build.make")
            for file in self.folder.rglob(name)
        )
        self.assertRegex(
            rules, "unpack_rows_general_baseline .*along=rows streams=4 task_bytes=8192"
        )
        self.assertNotRegex(rules, "-f sylvite_unpack_rows_general_avx2 [^&\n]*task_bytes=8192")
        self.assertRegex(rules, "sylvite_custom_own .*uint8 streams=3 task_bytes=4096")
        self.assert_refused(run(*configure, "-DKERNEL=pack_rows_16", cwd=self.folder), "TUNING (")

    def test_a_bundle_replaces_no_file_of_the_user(self):
        for name in ("work/notes.txt", "errors.log"):
            mine = self.bundle / name
            mine.parent.mkdir(parents=True, exist_ok=True)
            mine.write_text("mine")
            self.assert_refused(run(*self.command("build", "unpack_rows")), "would be replaced")
            self.assertEqual(mine.read_text(), "mine")
            shutil.rmtree(self.bundle)

    def test_a_failed_write_leaves_the_old_file_and_its_neighbours(self):
        (self.bundle / "searches").mkdir(parents=True)
        old = {"sylvite_tuner": "old", "sylvite_tuner.part": "mine", "lock": "", "errors.log": ""}
        for name, text in old.items():
            (self.bundle / name).write_text(text)
        full_disk = ["sh", "-c", 'trap "" XFSZ; ulimit -f 1; exec "$@"', "sh"]
        self.assert_refused(run(*full_disk, *self.command("build", "unpack_rows")), "cannot write")
        self.assertEqual({f.name: f.read_text() for f in self.bundle.iterdir() if f.is_file()}, old)

    def test_a_pipe_is_no_tuning_file(self):
        os.mkfifo(self.out)
        self.assert_refused(self.read_as_the_tuner(), "a device or a pipe")

    def test_nul_bytes_are_refused_as_in_utf_16(self):
        text = f"target {TARGET}\n{LINE}\n"
        for content in (text.encode("utf-16"), f"# A comment.\0\n{text}".encode()):
            self.out.write_bytes(content)
            self.assert_refused(self.read_as_the_build(), "UTF-8")
            self.assert_refused(self.read_as_the_tuner(), "UTF-8")
