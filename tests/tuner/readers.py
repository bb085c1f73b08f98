"""Gives one tuning file to the build and to the tuner."""

import json
import os

from tuner_case import ROOT, TABLE, TARGET, TUNER, TunerCase, run

LINE = "unpack_rows general streams=4 task_bytes=8192"
READER = """
cmake_minimum_required(VERSION 3.28)
include("${ROOT}/cmake/kernel_table.cmake")
include("${ROOT}/cmake/tuned_parameters.cmake")
include("${ROOT}/generators/kernels.cmake")
sylvite_read_tuning_file("${FILE}" ${FOR})
sylvite_write_origin(. kernel unpack_rows_general_${FOR})
"""


class Readers(TunerCase):
    def read_as_the_build(self):
        (self.folder / "read.cmake").write_text(READER)
        settings = [f"-DROOT={ROOT}", f"-DFOR={TARGET}", f"-DFILE={self.out}"]
        return run(os.environ["CMAKE"], *settings, "-P", "read.cmake", cwd=self.folder)

    def settings_of_the_build(self):
        origin = self.folder / "kernel.origin"
        return origin.read_text().splitlines()[1].split() if origin.exists() else []

    def generate(self):
        variant = self.variant("unpack_rows")
        command = [variant["program"], "-f", "kernel", "-e", "c_header", "-o", "."]
        return run(*command, *variant["arguments"], *self.settings_of_the_build(), cwd=self.folder)

    def read_as_the_tuner(self):
        """It works beside a copy of the table, and has time only to compile the file's line."""
        self.bundle.mkdir(exist_ok=True)
        table = self.bundle / "kernels.json"
        variants = [self.variant("unpack_rows") | {"tuned": []}]
        table.write_text(json.dumps(TABLE | {"variants": variants}))
        options = ["--kernels", table, "--target", TARGET, "--seconds", "1e-9", "--out", self.out]
        return run(TUNER, "build", "unpack_rows", *options)
