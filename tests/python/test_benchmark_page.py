"""What ./dev bench --docs writes."""

import shutil
from xml.etree import ElementTree

import pytest

from benchmarks import page
from benchmarks.results import Contest, summarise

CONTESTS = [
    Contest("Python", "avx2", "binary_gemm", "a", {"sylvite": 1, "numkong": 2, "pytorch_int8": 9}),
    Contest("Python", "avx2", "binary_gemm", "b", {"sylvite": 1, "numkong": 9, "pytorch_int8": 8}),
    Contest("C++", "avx2", "one_row", "c", {"sylvite": 2, "read_limit": 1}),
]


def test_the_chart_compares_with_each_shapes_fastest_peer():
    assert page.leads(CONTESTS) == {("binary_gemm", "avx2", "Python"): pytest.approx(4)}


def test_only_the_measured_part_is_replaced(tmp_path):
    copy = tmp_path / page.PAGE.name
    shutil.copy(page.PAGE, copy)
    for cpu in ["Older CPU", "Newer CPU"]:
        page.write({"CPU": cpu}, summarise(CONTESTS), CONTESTS, copy)
    text = copy.read_text()
    assert "Newer CPU" in text and "Older CPU" not in text and "4.24x numkong" in text
    assert page.MEASURED.sub("", text) == page.MEASURED.sub("", page.PAGE.read_text())
    assert "4.0x" in ElementTree.parse(copy.with_suffix(".svg")).getroot().itertext()
