"""Writes the type stubs of the compiled module into its built package, whose folder is given."""

import sys
import textwrap
from importlib import import_module
from pathlib import Path

from nanobind.stubgen import StubGen

package = Path(sys.argv[1])
sys.path.insert(0, str(package.parent))
core = import_module("sylvite._core")

members = vars(core)
lines = ["import collections.abc", "import os", "import typing", "", "import sylvite._arrays", ""]

# nanobind describes the classes, but can only guess at built-in functions.
for name, signature in members.pop("_signatures").items():
    docstring = textwrap.indent(f'r"""{members.pop(name).__doc__}"""', "    ")
    lines += [f"def {signature}:", docstring, ""]

for member in members.values():
    if isinstance(member, type):
        member.__module__ = core.__name__  # Or it would pass for an import.
classes = StubGen(core, include_private=True)
classes.put(core)

(package / "_core.pyi").write_text("\n".join([*lines, classes.get()]))
