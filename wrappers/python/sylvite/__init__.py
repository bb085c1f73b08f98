"""Exact, fast kernels for binary and 8-bit networks.

Arguments are NumPy arrays, PyTorch tensors or any DLPack array on the CPU, with any strides. A
result is the same kind of array as the first argument, and every operator takes `out=`.

>>> import numpy as np, sylvite
>>> a = sylvite.pack_bits(np.array([[1.0, -1.0, 1.0]]))
>>> sylvite.binary_gemm(a, a, 3, transpose_b=True)
array([[3]], dtype=int32)
"""

from sylvite import _core
from sylvite._core import *  # noqa: F403

__version__: str = vars(_core)["__version__"]  # Generated stubs leave it out.
