"""The table of supported operators, which the modules that define them fill."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from .activations import Activation
from .constants import Array, Shape, compact
from .files import printable
from .graph import Node


@dataclass
class Call:
    """A node whose inputs ONNX's rules allow, and the shape of one sample of its output."""

    node: Node
    inputs: list[Activation | Array | None]
    shape: Shape
    batch: int  # One that the graph was tried with.
    is_folded: bool  # See Activation.is_folded.
    more_shapes: list[Shape]  # Those of any further outputs.

    @property
    def x(self) -> Activation:
        if not isinstance(self.inputs[0], Activation):
            raise ValueError("its first input must depend on the network's input")
        return self.inputs[0]

    @property
    def rank(self) -> int:
        """That of the first input, with its batch axis."""
        return len(self.x.shape) + (not self.x.is_folded)

    def word(self, attribute: str, *choices: str) -> str:
        """The first choice is the default."""
        word = printable(self.node.get(attribute, choices[0]))
        if word not in choices:
            listed = ", ".join(map(repr, choices))
            raise ValueError(f"its {attribute} is {word!r}, but only these are supported: {listed}")
        return word

    def optional(self, position: int, attribute: str = "") -> Array | None:
        """A constant input, which older opsets may have as an attribute."""
        value = self.inputs[position] if position < len(self.inputs) else None
        if isinstance(value, Activation):
            raise ValueError(f"its input {position} must be a constant")
        given = self.node.get(attribute) if value is None else value
        return None if given is None else np.asarray(given)

    def constant(self, position: int, attribute: str = "") -> Array:
        if (value := self.optional(position, attribute)) is None:
            raise ValueError(f"its input {position} is missing")
        return value

    def operand(self, position: int) -> Activation | Array:
        """One sample of an input that broadcasts to the output."""
        if not isinstance(x := self.inputs[position], Activation):
            return self.sample(self.constant(position))
        if (missing := len(self.shape) - len(x.shape)) and self.batch != 1:
            raise ValueError("it broadcasts the batch axis of an input along another axis")
        return x.reshaped(*[1] * missing, *x.shape)

    def scalar(self, position: int, attribute: str, default: float) -> float:
        value = self.optional(position, attribute)
        return default if value is None else float(value.item())

    def axis(self, axis: int) -> int:
        """Turns an axis of the tensor into one of a sample."""
        rank = self.rank
        if not -rank <= axis < rank or axis % rank == 0:
            raise ValueError(f"it works along axis {axis}, but samples must stay apart on axis 0")
        return axis % rank - (not self.x.is_folded)

    def sample(self, constant: Array) -> Array:
        """A constant that broadcasts to the output, without its batch axis."""
        if self.is_folded and constant.ndim == len(self.shape) and len(constant) > 1:
            constant = constant.reshape(self.batch, -1, *constant.shape[1:])
        if constant.ndim <= len(self.shape):
            return constant
        samples = compact(constant)
        if not np.array_equal(samples[1:], samples[:-1], equal_nan=True):
            raise ValueError("a constant differs between the samples of a batch")
        return np.asarray(constant[0])


Meaning = Callable[[Call], Activation | list[Activation]]
Operator = TypeVar("Operator", bound=Meaning)
OPERATORS: dict[str, Meaning] = {}


def operator(*names: str) -> Callable[[Operator], Operator]:
    def register(function: Operator) -> Operator:
        OPERATORS.update(dict.fromkeys(names, function))
        return function

    return register
