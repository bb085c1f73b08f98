"""What the tuner's tests share. CTest sets SYLVITE_BUILD, CMAKE and CXX."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["SYLVITE_BUILD"])
FULL = bool(os.environ.get("SYLVITE_FULL_TESTS"))
TABLE = json.loads((BUILD / "tuning/kernels.json").read_text())
TUNER = BUILD / "tuning/sylvite_tuner"
TRIAL = BUILD / "tuning/sylvite_trial"
# Every recent x86 CPU then builds and runs the same candidates.
os.environ.setdefault("SYLVITE_MAX_ISA", "avx2")
TARGET = subprocess.check_output([TRIAL], text=True).strip()
# A search ends when its candidates do, however slow the machine.
UNHURRIED = ("--seconds", "100000", "--patience", "600")


def run(*command, **options):
    return subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False, **options
    )


class TunerCase(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(suffix=" with space")))
        self.bundle = self.folder / "bundle"
        self.out = self.folder / "mine.txt"

    def variant(self, kernel, target=TARGET):
        for variant in TABLE["variants"]:
            if (variant["kernel"], variant["target"]) == (kernel, target):
                return variant
        return self.skipTest(f"this build lacks {kernel} for {target}")

    def command(self, *arguments):
        return [TUNER, "--bundle", self.bundle, "--jobs", "1", *UNHURRIED, *arguments]

    def tune(self, *arguments):
        return self.succeed(run(*self.command(*arguments)))

    def succeed(self, result):
        self.assertEqual(result.returncode, 0, result.stdout)
        return result.stdout

    def assert_refused(self, result, *parts):
        self.assertEqual(result.returncode, 1, result.stdout)
        for part in parts:
            self.assertIn(part, result.stdout)

    def state(self):
        (file,) = (self.bundle / "searches").glob("*.json")
        return json.loads(file.read_text())
