"""What a CUDA array's own library does for a call: it allocates and copies, on its current stream.

Any library other than PyTorch and CuPy is foreign: its stream is unknown, so its arrays are handed
over on the legacy default stream.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from sylvite._arrays import NO_ORDERING, cupy_of, torch_of
from sylvite._core import _CudaEvent

_keeper = ThreadPoolExecutor(1, "sylvite")


def _namespace_of(array: Any, name: str, need: str) -> Any:
    if not hasattr(array, "__array_namespace__"):
        raise TypeError(f"{name} {need}, but a {type(array).__name__} has no __array_namespace__")
    return array.__array_namespace__()


def empty(first: Any, name: str, dtype: str, shape: tuple[int, ...]) -> Any:
    """A dense array of the kind and on the device of `first`."""
    if torch := torch_of(first):
        # PyTorch parses the keyword much faster than a tuple in first place.
        return torch.empty(size=shape, dtype=getattr(torch, dtype), device=first.device)
    if cupy := cupy_of(first):
        with first.device:
            return cupy.empty(shape, dtype)
    library = _namespace_of(first, name, "must be given or come from the first argument's library")
    return library.empty(shape, dtype=getattr(library, dtype), device=first.device)


def dense_copy(array: Any, name: str, dtype: str) -> Any:
    if torch := torch_of(array):
        return array.detach().to(
            getattr(torch, dtype), copy=True, memory_format=torch.contiguous_format
        )
    if cupy_of(array):
        with array.device:
            return array.astype(dtype, order="C")
    library = _namespace_of(array, name, f"needs a dense {dtype} copy from its library")
    flat = library.astype(library.reshape(array, (-1,)), getattr(library, dtype))
    return library.reshape(flat, array.shape)


def assign(destination: Any, source: Any) -> None:
    """Both belong to one library."""
    if torch := torch_of(destination):
        with torch.inference_mode(destination.is_inference()), torch.no_grad():
            destination.copy_(source)
    elif cupy := cupy_of(destination):
        with destination.device:
            cupy.copyto(destination, source)
    else:
        destination[...] = source


def keep_alive(owner: object, event: _CudaEvent) -> None:
    """Keeps a reference to `owner` until the event has passed."""
    _keeper.submit(lambda _owner: event.wait(), owner)


class _Written:
    """A foreign array that the legacy default stream is still writing."""

    def __init__(self, array: Any, device: int) -> None:
        self._array, self._device = array, device

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        if stream not in (None, NO_ORDERING):
            _CudaEvent(self._device, 0).precede(stream)
        return self._array.__dlpack__(stream=stream, **options)


def hand_back(array: Any, device: int) -> Any:
    """Has a foreign library import its own array again, which makes it name its stream."""
    if not hasattr(array, "__array_namespace__"):
        return array
    return array.__array_namespace__().from_dlpack(_Written(array, device))
