"""What a GPU benchmark file is made of. Each *_benchmark.py has a function contests().

Entries are as in benchmarks/contest.py. A contestant must only enqueue work on PyTorch's current
stream, since it is captured in a graph. Those of the suite tiny_call are timed as plain calls.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import torch

from benchmarks.contest import Contestants, Work
from benchmarks.gpu.timing import in_graphs

Tensor: TypeAlias = Any


def random(shape: Sequence[int], dtype: Any, seed: int = 0) -> Tensor:
    """On the GPU: normal values of a float type, or the whole range of an integer type."""
    generator = torch.Generator("cuda").manual_seed(seed)
    values = torch.empty(shape, dtype=dtype, device="cuda")
    if dtype.is_floating_point or dtype.is_complex:
        return values.normal_(generator=generator)
    values.view(torch.uint8).random_(generator=generator)
    return values


def check(actual: Tensor, expected: Tensor) -> None:
    """Raises unless the shapes and all values are equal."""
    if actual.shape != expected.shape or not (actual == expected.to(actual.device)).all():
        raise AssertionError(f"a contestant gave\n{actual}\ninstead of\n{expected}")


def copy_limit(*operands: Tensor) -> Work:
    """A device-to-device copy whose reads and writes add up to the bytes of the operands."""
    source = random([max(sum(operand.nbytes for operand in operands) // 8, 1)], torch.int32)
    destination = torch.empty_like(source)
    # In a graph, the driver's own copy can be slower than a kernel that moves the same bytes.
    ways: Contestants = {
        "driver": lambda: destination.copy_(source),
        "kernel": lambda: torch.bitwise_not(source, out=destination),
    }
    seconds = in_graphs(ways)
    return ways[min(seconds, key=seconds.__getitem__)]


def torch_add() -> Work:
    """The yardstick of a tiny call. Wrap that call in a lambda too, to compare fairly."""
    x = random([4], torch.float32)
    return lambda: torch.add(x, x)
