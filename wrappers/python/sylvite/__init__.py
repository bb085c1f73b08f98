"""Exact, fast kernels for binary, 8-bit and quaternion networks.

Arguments are NumPy arrays, PyTorch tensors or any DLPack array, with any strides, all on the CPU or
all on one CUDA device. A result has the kind and device of the first argument, and every operator
whose sizes are known beforehand takes `out=`. On a GPU, a call only enqueues its work on the
current stream.

>>> import numpy as np, sylvite
>>> a = sylvite.pack_bits(np.array([[1.0, -1.0, 1.0]]))
>>> sylvite.binary_gemm(a, a, 3, transpose_b=True)
array([[3]], dtype=int32)
"""

from sylvite import _core
from sylvite._core import *  # noqa: F403

__version__: str = vars(_core)["__version__"]  # Generated stubs leave it out.
