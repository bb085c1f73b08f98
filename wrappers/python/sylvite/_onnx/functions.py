"""Smooth functions of each element: those that ONNX names, and those that exporters spell out."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .constants import Array
from .layers import Layer, add, affine, apply, clip, combine, divide, power, prelu
from .operators import Call


def _elu(x: Layer, alpha: float, width: float = 1) -> Layer:
    return add(clip(x, 0, math.inf), affine(_expm1(divide(clip(x, -math.inf, 0), width)), alpha))


def _expm1(x: Layer) -> Layer:
    return affine(apply(x, "exp"), 1, -1)


def _celu(x: Layer, alpha: float) -> Layer:
    if alpha <= 0:
        raise ValueError(f"its alpha is {alpha:g} but must be positive")
    return _elu(x, alpha, alpha)


def _gated(x: Layer, gate: Layer) -> Layer:
    return recognised(combine("multiply", x, gate))


def _gelu(x: Layer, call: Call) -> Layer:
    return apply(x, "gelu" if call.word("approximate", "none", "tanh") == "none" else "gelu_tanh")


FORMULAS: dict[str, Callable[[Layer, Call], Layer]] = {
    **dict.fromkeys(
        ["Erf", "Exp", "Log", "Sigmoid", "Softplus", "Sqrt", "Tanh"],
        lambda x, call: apply(x, call.node.op.lower()),
    ),
    "Celu": lambda x, call: _celu(x, call.node.get("alpha", 1)),
    "Elu": lambda x, call: _elu(x, call.node.get("alpha", 1)),
    "Gelu": _gelu,
    "HardSwish": lambda x, _: apply(x, "hard_swish"),
    "Mish": lambda x, _: _gated(x, apply(apply(x, "softplus"), "tanh")),
    "Reciprocal": lambda x, _: power(x, -1),
    "Selu": lambda x, call: affine(
        _elu(x, call.node.get("alpha", 1.6732632)), call.node.get("gamma", 1.050701)
    ),
    "Softsign": lambda x, _: combine("divide", x, affine(prelu(x, -1), 1, 1)),
    "Swish": lambda x, call: _gated(x, apply(affine(x, call.node.get("alpha", 1)), "sigmoid")),
}


def is_partial(layer: Layer) -> bool:
    """Whether it gives NaN for some finite values."""
    match layer.method:
        case "apply":
            return layer.arguments[0] in ("log", "sqrt")
        case "power":
            return bool(layer.arguments[0] % 1 or layer.arguments[0] < 0)
    return layer.method == "divide" and not layer.arguments


_PROBES = np.linspace(-6, 6, 48)
_GATES: dict[str, Callable[[Array], Array]] = {
    "erf": np.vectorize(math.erf),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
}
_SMOOTH: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "affine": lambda x, scale, bias: x * scale + bias,
    "apply": lambda x, name: _GATES[name](x),
    "divide": np.divide,
    "multiply": np.multiply,
    "power": np.power,
}
_KNOWN = {
    "silu": _PROBES * _GATES["sigmoid"](_PROBES),
    "gelu": _PROBES * (1 + _GATES["erf"](_PROBES / math.sqrt(2))) / 2,
    "gelu_tanh": _PROBES
    * (1 + np.tanh(math.sqrt(2 / math.pi) * (_PROBES + 0.044715 * _PROBES**3)))
    / 2,
}
_MAX_STEPS = 10  # From x to the result, in the longest spelling.


def _on_probes(y: Layer, x: Layer, steps: int = _MAX_STEPS) -> Array | None:
    """None unless y is one smooth function of each element of x."""
    if y is x:
        return _PROBES
    if not steps or y.method not in _SMOOTH or any(np.size(a) > 1 for a in y.arguments):
        return None
    if y.method == "apply" and y.arguments[0] not in _GATES:
        return None
    inputs = []
    for source in y.inputs:
        if (values := _on_probes(source, x, steps - 1)) is None:
            return None
        inputs.append(values)
    return np.asarray(_SMOOTH[y.method](*inputs, *y.arguments))


def recognised(y: Layer) -> Layer:
    """One layer in place of a product that is SiLU or GELU, up to the rounding of its constants."""
    product = y.inputs[0] if y.method in ("affine", "divide") else y
    factors = product.inputs if product.method == "multiply" else ()
    for x in (*factors, *(source for factor in factors for source in factor.inputs)):
        if (values := _on_probes(y, x)) is not None:
            for name, known in _KNOWN.items():
                if (abs(values - known) <= 2**-24 * abs(_PROBES)).all():
                    return apply(x, name)
    return y
