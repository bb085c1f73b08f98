"""Writes the measured part of docs/performance.md, and its chart."""

import math
import re
from collections.abc import Iterable
from html import escape
from pathlib import Path
from statistics import geometric_mean

from benchmarks.outputs import write_whole
from benchmarks.results import PEERS, Contest, Row, table

PAGE = Path(__file__).resolve().parent.parent / "docs/performance.md"

COLOURS = {"C++": "#2a6fb0", "Python": "#d98a1f"}
WIDTH, LEFT, RIGHT, TOP, ROW_HEIGHT = 720, 270, 60, 50, 16


def leads(contests: Iterable[Contest]) -> dict[tuple[str, str, str], float]:
    """For each suite, ISA and interface, the geometric mean against each shape's fastest peer."""
    ratios: dict[tuple[str, str, str], list[float]] = {}
    for c in contests:
        if peers := [name for name in c.seconds if PEERS.match(name)]:
            ratios.setdefault((c.suite, c.isa, c.interface), []).append(min(map(c.ratio, peers)))
    return {key: geometric_mean(values) for key, values in sorted(ratios.items())}


def chart(contests: Iterable[Contest]) -> str:
    """Bars that start at 1x on a logarithmic axis, so that a loss points to the left."""
    bars = leads(contests)
    lowest = math.floor(math.log2(min([1, *bars.values()])))
    highest = math.ceil(math.log2(max([2, *bars.values()])))
    bottom = TOP + ROW_HEIGHT * len(bars)

    def x_of(ratio: float) -> int:
        return LEFT + round(
            (WIDTH - LEFT - RIGHT) * (math.log2(ratio) - lowest) / (highest - lowest)
        )

    def text(x: int, y: int, anchor: str, words: str) -> str:
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 10}"'
        ' font-family="sans-serif" font-size="11">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(WIDTH // 2, 18, "middle", "Speed relative to the fastest peer, on one thread"),
    ]
    for power in range(lowest, highest + 1):
        x = x_of(2**power)
        parts.append(f'<path d="M{x} {TOP - 4}V{bottom}" stroke="#ddd"/>')
        parts.append(text(x, TOP - 8, "middle", f"{2**power:g}x"))
    for index, ((suite, isa, interface), ratio) in enumerate(bars.items()):
        y = TOP + ROW_HEIGHT * index + ROW_HEIGHT // 2
        stroke = f'stroke="{COLOURS[interface]}" stroke-width="{ROW_HEIGHT - 4}"'
        parts.append(text(LEFT - 8, y + 4, "end", f"{suite}, {isa}, {interface}"))
        parts.append(f'<path d="M{x_of(1)} {y}H{x_of(ratio)}" {stroke}/>')
        parts.append(text(x_of(max(ratio, 1)) + 4, y + 4, "start", f"{ratio:.1f}x"))
    return "\n".join([*parts, "</svg>\n"])


def marked(part: str) -> re.Pattern[str]:
    return re.compile(rf"(?<=<!-- begin {part} -->\n).*(?=<!-- end {part} -->)", re.DOTALL)


def replace(page: Path, part: str, sections: list[str]) -> None:
    """Replaces what lies between the markers of one part of the page."""
    content = "\n" + "\n\n".join(sections) + "\n\n"
    text, found = marked(part).subn(lambda _: content, page.read_text())
    if not found:
        raise ValueError(f"{page} has lost the markers around its {part} part")
    write_whole({page: text.encode()})


def machine_list(machine: dict[str, str]) -> str:
    return "\n".join(f"- {name}: {value}" for name, value in machine.items())


def write(machine: dict[str, str], rows: list[Row], contests: list[Contest], page: Path) -> None:
    picture = page.with_suffix(".svg")
    link = f"![Speed relative to the fastest peer]({picture.name})"
    replace(page, "measured", [machine_list(machine), link, table(rows)])
    write_whole({picture: chart(contests).encode()})
