"""Every example in a docstring or in docs/ gives what it shows."""

import doctest
import re

import numpy as np
import pytest

import sylvite
from support import ROOT

PUBLIC = [
    name for name, value in vars(sylvite).items() if callable(value) and not name.startswith("_")
]
PAGES = [
    page for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")] if ">>>" in page.read_text()
]


def check(text, name, names):
    examples = doctest.DocTestParser().get_doctest(text, names, name, name, 0)
    result = doctest.DocTestRunner(verbose=False).run(examples)
    assert result.attempted > 0, f"{name} has no example"
    assert result.failed == 0


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring(name):
    check(getattr(sylvite, name).__doc__, name, {"np": np, "sylvite": sylvite})


def test_package_docstring():
    check(sylvite.__doc__, "sylvite", {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page):
    text = page.read_text()
    if "import torch" in text:
        pytest.importorskip("torch")
    check(re.sub(r"(?m)^```.*", "", text), page.name, {"np": np, "sylvite": sylvite})
