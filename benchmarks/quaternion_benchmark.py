"""The quaternion operators and whole training steps, beside PyTorch."""

from collections.abc import Iterator
from functools import partial
from types import SimpleNamespace as Sizes

from benchmarks.contest import Contestants, Entry, Sweeper, is_strided, window_of
from benchmarks.quaternion_layers import HEADLINE, OPERATORS, Layer, one_operator, training_step

LAYERS = [
    Layer(1, 128, 4, 4, 5, 1, 2),
    Layer(1, 56, 64, 64, 3, 1, 1),
    Layer(1, 28, 256, 128, 1, 1, 0),
    Layer(1, 14, 512, 512, 3, 2, 1),
    Layer(128, 7, 32, 48, 3, 1, 1),
]
# Windows from 3x3 at stride 1, with 16 quaternions or more on each side.
WIDE_LAYERS = [
    Layer(1, 56, 64, 64, 3, 1, 1),
    Layer(4, 14, 256, 256, 3, 1, 1),
    Layer(1, 28, 96, 128, 5, 1, 2),
]


def contests() -> Iterator[Entry]:
    for layer in WIDE_LAYERS:
        for operator in OPERATORS:
            prepare = partial(one_operator, layer, operator, "double", "cpu")
            yield Entry(f"quaternion_wide_{operator}_double", str(layer), prepare)
        step = partial(training_step, layer, "double", "cpu")
        yield Entry("quaternion_wide_step_double", str(layer), step)
    for precision in ["double", "single"]:
        headline = partial(one_operator, HEADLINE, "weight_grad", precision, "cpu")
        yield Entry(f"quaternion_headline_{precision}", str(HEADLINE), headline)
        for layer in LAYERS:
            for operator in OPERATORS:
                prepare = partial(one_operator, layer, operator, precision, "cpu")
                yield Entry(f"quaternion_{operator}_{precision}", str(layer), prepare)
            step = partial(training_step, layer, precision, "cpu")
            yield Entry(f"quaternion_step_{precision}", str(layer), step)


def swept(operator: str, s: Sizes) -> Contestants:
    layer = Layer(s.images, s.height, 4 * s.channels, 4 * s.outputs, *window_of(s), s.width)
    contestants: Contestants = one_operator(layer, operator, s.precision, "cpu", is_strided(s))
    return contestants


SWEPT: dict[str, Sweeper] = {
    f"quaternion_{operator}": partial(swept, operator)
    for operator in [*OPERATORS, "transposed", "transposed_input_grad"]
}
