"""What ./dev bench --docs writes."""

import shutil
from xml.etree import ElementTree

import pytest

from benchmarks import page
from benchmarks.gpu import page as gpu_page
from benchmarks.results import Contest, summarise, write_report
from benchmarks.sweep import ratios, shapes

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
    measured = page.marked("measured")
    assert measured.sub("", text) == measured.sub("", page.PAGE.read_text())
    assert "4.0x" in ElementTree.parse(copy.with_suffix(".svg")).getroot().itertext()


def test_a_gpu_report_replaces_only_its_part_and_outlasts_a_cpu_run(tmp_path):
    copy, report = tmp_path / page.PAGE.name, tmp_path / "report.json"
    shutil.copy(page.PAGE, copy)
    contest = Contest("graph", "cuda", "unfold", "a", {"sylvite": 1, "pytorch": 3})
    write_report(report, {"GPU": "Some GPU"}, [contest])
    gpu_page.write(report, copy)
    part = page.marked("gpu")
    assert part.sub("", copy.read_text()) == part.sub("", page.PAGE.read_text())
    page.write({"CPU": "Some CPU"}, summarise(CONTESTS), CONTESTS, copy)
    figures = part.search(copy.read_text())[0]
    assert "Some GPU" in figures and "150%" in figures and "3.00x pytorch" in figures


def test_cpu_timings_cannot_pass_for_a_gpus(tmp_path):
    write_report(tmp_path / "report.json", {"CPU": "Some CPU"}, CONTESTS)
    with pytest.raises(ValueError, match="does not hold the timings of a GPU"):
        gpu_page.write(tmp_path / "report.json", tmp_path / "page.md")


def test_one_slow_network_misses_the_floor_however_fast_the_others_are():
    networks = [
        Contest("Python", "avx2", "network", name, {"sylvite": 1, "onnxruntime": time})
        for name, time in [("a", 4), ("b", 100)]
    ]
    assert [row.reached for row in summarise(networks)] == pytest.approx([0.8, 20 / 12])


def test_a_seed_fixes_the_sweeps_shapes():
    jobs = list(shapes.jobs(1))
    assert jobs == list(shapes.jobs(1)) and len(set(jobs) - set(shapes.jobs(2))) >= 300
    assert all(shapes.as_text(shapes.from_text(text)) == text for _, text in jobs)


def test_the_sweep_compares_with_the_fastest_peer_that_has_no_more_threads():
    seconds = {"sylvite": 4, "two_threads": 2, "read_limit": 0.5, "numpy": 8, "pytorch": 12}
    contest = Contest("Python", "avx2", "unfold", "a", seconds | {"pytorch_two_threads": 1})
    found = [(r.threads, r.rival, r.value) for r in ratios.against_peers([contest])]
    assert found == [(1, "numpy", 2), (2, "pytorch", 0.5)]
    assert "1.0x, 0.50x" in ratios.operator_table([contest], ["avx2"])
