"""Quaternion layers for PyTorch, on the CPU or on a GPU. They need the extra `sylvite[torch]`.

They take the arguments of PyTorch's real layers. The channels are four blocks: every r, then i, j
and k.

>>> import torch, sylvite.torch
>>> layer = sylvite.torch.QuaternionConv2d(8, 16, 3, padding=1)
>>> layer(torch.ones(1, 8, 5, 5)).shape
torch.Size([1, 16, 5, 5])
"""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ModuleNotFoundError("sylvite.torch needs PyTorch: install sylvite[torch]", name="torch")

from sylvite._torch_convert import convert
from sylvite._torch_layers import (
    QuaternionConv1d,
    QuaternionConv2d,
    QuaternionConvTranspose1d,
    QuaternionConvTranspose2d,
    QuaternionLinear,
)
from sylvite._torch_patches import fold, unfold

__all__ = [
    "QuaternionConv1d",
    "QuaternionConv2d",
    "QuaternionConvTranspose1d",
    "QuaternionConvTranspose2d",
    "QuaternionLinear",
    "convert",
    "fold",
    "unfold",
]

for _name in __all__:
    globals()[_name].__module__ = __name__  # Pickles then name this module.
