"""The quaternion operators beside cuDNN on the expanded real layer, with TF32 off and on."""

from collections.abc import Callable, Iterator
from functools import partial

import torch

from benchmarks.contest import Contestants, Entry, Work
from benchmarks.quaternion_layers import HEADLINE, OPERATORS, Layer, one_operator, training_step

LAYERS = [
    Layer(32, 128, 4, 32, 5, 2, 2),
    Layer(32, 56, 64, 64, 3, 1, 1),
    Layer(32, 28, 256, 128, 1, 1, 0),
    Layer(32, 14, 512, 512, 3, 2, 1),
    Layer(1024, 7, 32, 48, 3, 1, 1),
]


def in_cudnn(work: Work, allow_tf32: bool) -> object:
    """cuDNN tries its algorithms on the first call, and keeps the fastest."""
    with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=allow_tf32):
        return work()


def with_tf32(prepare: Callable[[], Contestants], with_it_on: bool) -> Contestants:
    peers = prepare()
    contestants = {"sylvite": peers.pop("sylvite")}
    for name, work in peers.items():
        contestants[name] = partial(in_cudnn, work, False)
        if with_it_on:
            contestants[f"{name}_tf32"] = partial(in_cudnn, work, True)
    return contestants


def contests() -> Iterator[Entry]:
    for precision, layers in [("single", LAYERS), ("double", LAYERS[1:4:2])]:
        for layer in [HEADLINE, *layers]:
            for operator in OPERATORS:
                suite = "headline" if (layer, operator) == (HEADLINE, "weight_grad") else operator
                prepare = partial(one_operator, layer, operator, precision, "cuda")
                both = partial(with_tf32, prepare, precision == "single")
                yield Entry(f"quaternion_{suite}_{precision}", str(layer), both)
    step = partial(training_step, LAYERS[1], "single", "cuda")
    yield Entry("quaternion_step_single", str(LAYERS[1]), partial(with_tf32, step, True))
