"""The tuner's searches, on planted candidates whose fate is certain, and on real ones."""

import fcntl
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from tuner_case import BUILD, FULL, TABLE, TARGET, TRIAL, TunerCase, run

STAND_IN = os.environ | {"LD_LIBRARY_PATH": str(BUILD / "tests/cuda/stand_in")}
# Two only prepare weights, and the stand-in's GPU has tensor cores.
NOT_IN_A_CALL = r"(weight_rows_gpu|binary_filters_gpu|binary_gemm_gpu_\w+)/general"
SMALL = ("--shape", "8x4096")


def has_parameters(variant):
    if variant["thresholds"]:
        return True
    answer = run(variant["program"], "--answer", *variant["arguments"], input="parameters\n")
    return not re.fullmatch(r"ok \S+\s*", answer.stdout)


class Planted(TunerCase):
    """The default of the parameter `plant` is a kernel that sleeps."""

    def plant(self, plants, target=TARGET):
        variant = self.variant("unpack_rows")
        generate = [variant["program"], "-f", "real", "-e", "object", "-o", self.folder]
        self.succeed(run(*generate, *variant["arguments"]))
        program = self.folder / "generator"
        script = Path(__file__).with_name("planting_generator.py")
        words = shlex.join(map(str, [sys.executable, "-S", script, self.folder / "real.o", plants]))
        program.write_text(f'#!/bin/sh\nexec {words} "$@"\n')
        program.chmod(0o755)
        table = self.folder / "kernels.json"
        planted = variant | {"program": str(program), "tuned": [], "target": target}
        table.write_text(json.dumps(TABLE | {"variants": [planted], "tuned_folder": "/none"}))
        return ["unpack_rows", "--kernels", table, "--target", target, *SMALL]

    def compiled(self):
        return sorted((self.folder / "real.o.log").read_text().split())

    def test_faults_are_logged_and_dropped_and_the_sound_candidate_wins(self):
        search = self.plant("slow,crash,hang,wrong,idle,overrun,compiler_crash,none")
        self.out.write_bytes(b"# Mine.\r\ntarget neon\r\nunpack_rows general streams=1\r\n")
        log = self.tune(*search, "--out", self.out, "--patience", "2")
        for plant, fate in {
            "crash": "crashed",
            "hang": "ran past its time limit",
            "wrong": "is wrong",
            "idle": "is wrong",
            "overrun": "crashed|is wrong",
            "compiler_crash": "its build crashed",
        }.items():
            self.assertRegex(log, f"dropped plant={plant}: .*({fate})")
        timed = {c["settings"]["plant"] for c in self.state()["candidates"] if c["seconds"] > 0}
        self.assertEqual(timed, {"slow", "none"})
        self.assertRegex(log, r"\d+ s left, .* best [\d.]+x: plant=none")
        self.assertRegex(log, "default +current +tuned +limit")
        self.assertRegex(
            self.out.read_bytes().decode(),
            f"^# Mine.\r\ntarget neon\r\nunpack_rows general streams=1\r\n\r\ntarget {TARGET}\r\n"
            r"unpack_rows +general +plant=none +# .*8x4096, Halide 0.0.0, [\d-]{10}\r\n$",
        )

    def test_only_the_kernels_own_line_is_replaced_whatever_the_endings(self):
        search = self.plant("slow,none")
        start = f"target {TARGET}\r\r\n\rpack_rows_8 general streams=1\r\r\r\n"
        self.out.write_bytes(f"{start}unpack_rows general plant=slow\r\r\n# End.\n".encode())
        self.tune(*search, "--out", self.out)
        own = r"unpack_rows +general +plant=none +#.*\n"
        self.assertRegex(self.out.read_bytes().decode(), f"^{start}{own}# End.\n$")

    def test_a_gain_that_fails_on_held_out_shapes_is_not_written(self):
        log = self.tune(*self.plant("slow,overfit"), "--out", self.out)
        self.assertRegex(log, "best .*: plant=overfit")
        self.assertIn("kept the defaults: the best gains less than 3% on the held-out shapes", log)
        self.assertFalse(self.out.exists())

    def test_a_killed_search_resumes_and_compiles_nothing_twice(self):
        search = [*self.plant("slow,stall,none"), "--out", self.out]
        self.tune("build", *search[:-2])
        for stop in (signal.SIGINT, signal.SIGKILL):
            with subprocess.Popen(
                self.command(*search),
                stdout=subprocess.PIPE,
                env=os.environ | {"STALL": "1"},  # It cannot finish first.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            ) as tuner:
                try:
                    tuner.stdout.readline()
                    self.assert_refused(run(*self.command(*search)), "another tuner is working")
                    # Only this kind of lock is never inherited, so that it ends with the tuner.
                    with (self.bundle / "lock").open("a") as lock, self.assertRaises(OSError):
                        fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                finally:
                    tuner.send_signal(stop)
            self.assertEqual(tuner.returncode, -stop)
        self.tune(*search)
        self.assertIn("plant=none", self.out.read_text())
        self.assertEqual(self.compiled(), ["none", "slow", "stall"])

    def test_a_changed_generator_discards_its_objects(self):
        self.tune("build", *self.plant("slow,none"))
        stale = set((self.bundle / "objects").iterdir())
        self.tune("build", *self.plant("slow"))
        self.assertEqual((len(stale), [path for path in stale if path.exists()]), (2, []))

    def test_a_kernel_with_no_parameters_takes_no_time(self):
        self.assertIn("it has no parameters", self.tune(*self.plant(""), "--out", self.out))
        self.assertEqual(list((self.bundle / "objects").iterdir()), [])

    def test_a_bundle_is_measured_elsewhere_with_nothing_else(self):
        self.tune("build", *self.plant("slow,none"))
        self.assertEqual([c["seconds"] for c in self.state()["candidates"]], [0, 0])
        elsewhere = shutil.move(self.bundle, self.folder / "elsewhere")
        for name in ("generator", "kernels.json"):
            (self.folder / name).unlink()
        self.out.write_text("My notes.")
        measure = [elsewhere / "sylvite_tuner", "measure"]
        self.assert_refused(run(*measure, "--out", self.out), "must be a tuning file")
        self.assertEqual(self.out.read_text(), "My notes.")
        self.succeed(run(*measure, cwd="/"))
        self.assertIn("plant=none", (elsewhere / f"{TARGET}.txt").read_text())

    def test_cuda_candidates_that_spill_are_dropped(self):
        if not TABLE["ptxas"]:
            self.skipTest("there is no ptxas")
        log = self.tune("build", *self.plant("slow,spill,none", "cuda"))
        self.assertIn("dropped plant=spill: its build spills to local memory", log)
        kept = {c["settings"]["plant"] for c in self.state()["candidates"] if c["object"]}
        self.assertEqual(kept, {"slow", "none"})

    def test_a_full_bundle_takes_no_more_candidates(self):
        self.bundle.mkdir()
        with (self.bundle / "ballast").open("wb") as ballast:
            ballast.truncate(56 << 20)
        self.assertIn("the bundle is full", self.tune("build", *self.plant("slow,none")))
        self.assertEqual(self.compiled(), ["slow"])


class Real(TunerCase):
    def test_a_short_search_runs_from_end_to_end(self):
        self.variant("unpack_rows")
        log = self.tune("unpack_rows", *SMALL, "--candidates", "3", "--out", self.out)
        self.assertRegex(log, r"8x4096( +[\d.]+){4}\n(.|\n)*(kept|wrote) ")
        candidates = self.state()["candidates"]
        self.assertGreater(len({candidate["code"] for candidate in candidates}), 1)
        self.assertGreater(sum(candidate["seconds"] > 0 for candidate in candidates), 1)
        self.assertNotIn("dropped", log)

    def test_thresholds_are_searched_within_their_ranges(self):
        self.variant("hamming")
        search = ["hamming/thresholds", "--shape", "6x4000x32", "--out", self.out]
        self.out.write_text(f"target {TARGET}\nhamming thresholds scan_queries=0\n")
        log = self.tune(*search, "--candidates", "4")
        self.assertRegex(log, r"6x4000x32,kernel=\S+( +[\d.-]+){4}(.|\n)*(kept|wrote) ")
        self.assertNotIn("dropped", log)
        self.assertGreater(sum(c["seconds"] > 0 for c in self.state()["candidates"]), 1)
        self.out.write_text(f"target {TARGET}\nhamming thresholds scan_queries=65\n")
        self.assert_refused(run(*self.command(*search)), ':2: scan_queries is "65"', "0 to 64")

    def test_both_autoschedulers_give_a_baseline(self):
        self.variant("unpack_rows")
        log = self.tune("baselines", "unpack_rows", *SMALL)
        self.assertRegex(log, r"Adams2019 +Mullapudi2016 .*\n +8x4096( +[\d.]+){4}x")

    def test_every_variant_has_shapes_of_each_kind(self):
        for variant in TABLE["variants"]:
            # The GPU's shapes are large. On the stand-in driver they launch but compute nothing.
            name = f"{variant['kernel']}/{variant['shape_class']}"
            on_gpu = variant["target"] == "cuda" and not re.fullmatch(NOT_IN_A_CALL, name)
            if variant["target"] == TARGET or (on_gpu and FULL):
                names = [variant[key] for key in ("family", "kernel", "shape_class", "target")]
                names += variant["arguments"] if variant["thresholds"] else []
                answer = run(TRIAL, *names, input="covered\n", env=STAND_IN).stdout
                with self.subTest(names):
                    self.assertTrue(answer == "ok\n" or not has_parameters(variant), answer)

    def test_bad_requests_are_refused(self):
        self.variant("unpack_rows")
        for arguments, *parts in [
            (["unpack_row"], '"unpack_row"', "pack_bits", "unpack_rows"),
            (["unpack_rows/odd"], "Classes: general"),
            (["unpack_rows", "--target", "avx3"], '"avx3"', TARGET),
            (["unpack_rows", "--seconds", "-1"], '--seconds is "-1"'),
            (["unpack_rows", "--shape", "8xq"], '"q"', "The form is"),
            (["unpack_rows", "--shape", "8x8,axis=9999999"], "from 0 to 1000000"),
            (["unpack_rows", "--shape", "8 64"], "an x between its sizes"),
            (["unpack_rows", "--shape", "8x8,axes=0"], 'no option "axes"'),
            (["unpack_rows", "--shape", "8x8,axis=0"], "does not run unpack_rows"),
            (["unpack_rows", "--out", "/nonexistent/x.txt"], "cannot write in /nonexistent"),
            (["measure"], "nothing of this kind has been built"),
        ]:
            with self.subTest(arguments):
                self.assert_refused(run(*self.command(*arguments)), *parts)
