"""The sweep's operators, and the shapes that a seed draws for them.

Both interfaces receive a shape as text, such as "kind=tiny m=6 n=4 depth=396 weights=packed".
Windows are square, with a padding of (kernel - 1) // 2.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from random import Random
from types import SimpleNamespace as Sizes

# How many shapes of each kind an operator gets, and their least and most work over its usual work.
KINDS = {
    "tiny": (3, 0, 0.01),
    "ragged": (5, 0.05, 1),
    "strided": (3, 0.05, 1),
    "large": (2, 9, 11),
}


@dataclass(frozen=True)
class Operator:
    axes: dict[str, tuple[int, int]]  # The least and most of each size.
    work: Callable[[Sizes], float]
    usual: float  # The work of a typical layer.
    choices: dict[str, Sequence[int | str]] = field(default_factory=dict)

    def draw(self, kind: str, random: Random) -> Sizes:
        """Each size is uniform in its logarithm, among the shapes that have the kind's work."""
        _, least, most = KINDS[kind]
        choices = {name: random.choice(values) for name, values in self.choices.items()}
        while True:
            sizes = {}
            for name, (low, high) in self.axes.items():
                end = 1 + (min(high, 16 * low) if kind == "tiny" else high)
                sizes[name] = int(low * (end / low) ** random.random())
            shape = Sizes(kind=kind, **sizes, **choices)
            if least <= self.work(shape) / self.usual <= most:
                return shape


def elements(s: Sizes) -> float:
    return float(math.prod(vars(s)[axis] for axis in IMAGES))


def taps(s: Sizes) -> float:
    """Of all the windows, on all channels."""
    return elements(s) * float(s.kernel / s.stride) ** 2


def cells(s: Sizes) -> float:
    return float(s.rows * s.columns)


IMAGES = {"images": (1, 8), "height": (2, 500), "width": (2, 500), "channels": (1, 600)}
MATRIX = {"rows": (1, 100_000), "columns": (2, 10_000)}
TYPES = ["uint8", "float16", "float32", "float32", "float64"]

PRODUCT = Operator(
    {"m": (1, 8000), "n": (1, 8000), "depth": (32, 16_000)},
    # An output costs about as much as 256 products, and reading B as much as four rows of A.
    lambda s: (s.m + 4) * s.n * (s.depth + 256),
    2e8,
    {"weights": ["packed", "packed", "plain", "transposed"]},
)
BINARY_CONVOLUTION = Operator(
    IMAGES | {"channels": (3, 600), "outputs": (2, 600), "kernel": (1, 5)},
    lambda s: taps(s) * s.groups * (s.outputs + 16) * (1 + 32 / s.channels),
    1e8,
    {"stride": [1, 1, 2], "groups": [1, 1, 1, 4], "output": ["bits", "int32", "float32"]},
)
POOLING = Operator(
    IMAGES | {"kernel": (2, 9)},
    lambda s: elements(s) * s.kernel,
    1.5e6,
    {"stride": [1, 2, 2, 3], "layout": ["NHWC", "NHWC", "NCHW"], "requantized": [0, 1]},
)
PATCHES = Operator(IMAGES | {"kernel": (2, 8)}, taps, 4e5, {"stride": [1, 1, 2, 3]})
LAID_OUT_PATCHES = replace(PATCHES, choices=PATCHES.choices | {"layout": ["NCHW", "NHWC"]})
QUATERNIONS = Operator(
    IMAGES | {"channels": (1, 128), "outputs": (1, 128), "kernel": (1, 5)},
    lambda s: 8 * (taps(s) + elements(s)) * (s.outputs + 2) * (1 + 2 / s.channels),
    2e7,
    {"stride": [1, 1, 2], "precision": ["double", "single"]},
)
FLOAT_ROWS = Operator(MATRIX, cells, 2e5)
FLOAT_POOLING = Operator(IMAGES | {"kernel": (2, 5)}, taps, 4e5, {"stride": [1, 2, 2]})

# An interface skips those that it lacks.
OPERATORS = {
    "pack_bits": Operator(MATRIX, cells, 4e5, {"type": ["int8", *TYPES[1:]], "axis": [0, 1]}),
    "unpack_bits": Operator(MATRIX, cells, 4e5, {"axis": [0, 1]}),
    "pack_bytes": Operator(MATRIX, cells, 4e5),
    "pack_weights": Operator(
        {"n": (1, 50_000), "depth": (32, 16_000)},
        lambda s: s.n * s.depth,
        2e6,
        {"weights": ["plain", "transposed"]},
    ),
    "binary_gemm": replace(PRODUCT, choices=PRODUCT.choices | {"output": ["int32", "float32"]}),
    "binary_gemm_q8_8": replace(PRODUCT, choices=PRODUCT.choices | {"output": ["q8_8"]}),
    "binary_conv2d": BINARY_CONVOLUTION,
    "binary_conv2d_depthwise": Operator(
        IMAGES | {"channels": (8, 1000), "kernel": (2, 7)},
        taps,
        1e6,
        {"stride": [1, 1, 2], "output": BINARY_CONVOLUTION.choices["output"]},
    ),
    "max_pool_bits": replace(FLOAT_POOLING, axes=FLOAT_POOLING.axes | {"channels": (1, 32)}),
    "hamming_topk": Operator(
        {"queries": (1, 2000), "rows": (4, 1_000_000), "bytes": (8, 256), "k": (1, 200)},
        lambda s: (s.queries + 2) * (s.rows + 32 * s.k) * (s.bytes + 16),
        2e7,
    ),
    "permute": Operator(
        dict.fromkeys("ABCD", (2, 300)),
        lambda s: s.A * s.B * s.C * s.D,
        2e5,
        {"type": TYPES, "target": ["".join(order) for order in permutations("ABCD")][1:]},
    ),
    "reorder": Operator(IMAGES, elements, 2e5, {"type": TYPES, "target": ["NCHW", "NHWC"]}),
    "image_to_tensor": Operator(
        {"height": (2, 2200), "width": (2, 4000)},
        lambda s: s.height * s.width,
        1e5,
        {"normalized": [0, 1]},
    ),
    "avg_pool2d": replace(POOLING, choices=POOLING.choices | {"count_include_pad": [0, 1]}),
    "max_pool2d": POOLING,
    "unfold": LAID_OUT_PATCHES,
    "fold": LAID_OUT_PATCHES,
    "unwrap": PATCHES,
    "wrap": PATCHES,
    "quaternion_conv": QUATERNIONS,
    "quaternion_input_grad": QUATERNIONS,
    "quaternion_transposed": QUATERNIONS,
    "quaternion_transposed_input_grad": QUATERNIONS,
    "quaternion_weight_grad": QUATERNIONS,
    "imported_network": Operator(
        {"images": (1, 100)},
        lambda s: s.images - 1,
        4,
        {"model": ["gtsrb_30x30", "pynq_cnv", "pynq_lfc", "tfc_where", "xnor_lenet"]},
    ),
    "built_network": Operator(
        IMAGES | {"channels": (4, 128)}, lambda s: elements(s) * (s.channels + 32), 5e5
    ),
    "float_conv": Operator(
        IMAGES | {"channels": (1, 64), "outputs": (2, 128), "kernel": (1, 5)},
        lambda s: taps(s) * (s.outputs + 4),
        3e6,
        {"stride": [1, 1, 2], "thresholded": [0, 1]},
    ),
    "float_avg_pool": FLOAT_POOLING,
    "float_max_pool": FLOAT_POOLING,
    "pointwise": FLOAT_ROWS,
    "threshold_bits": FLOAT_ROWS,
    "to_floats": FLOAT_ROWS,
    "softmax": FLOAT_ROWS,
    "log_softmax": FLOAT_ROWS,
}

# An operator's name, and a shape as text.
Job = tuple[str, str]


def as_text(shape: Sizes) -> str:
    return " ".join(f"{name}={value}" for name, value in vars(shape).items())


def from_text(text: str) -> Sizes:
    pairs = (pair.split("=") for pair in text.split())
    return Sizes(**{name: int(value) if value.isdigit() else value for name, value in pairs})


def generator(seed: int, name: str) -> Random:
    """One for each operator, so that a filter does not change the others' shapes."""
    return Random(f"{seed} {name}")


def jobs(seed: int) -> Iterator[Job]:
    for name, operator in OPERATORS.items():
        random = generator(seed, name)
        for kind, (count, _, _) in KINDS.items():
            for _ in range(count):
                yield name, as_text(operator.draw(kind, random))
