"""The few calls to the CUDA driver that arrays of different libraries, and pickles, need.

Streams are the driver's handles, where 0 is the legacy default stream.
"""

import ctypes
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from ctypes import byref, c_int, c_size_t, c_void_p
from functools import cache

OUT_OF_MEMORY, NO_DEVICE = 2, 100
EVENT_BLOCKING_SYNC, EVENT_DISABLE_TIMING = 1, 2
CAPTURE_MODE_RELAXED = 2

_primary_contexts: dict[int, c_void_p] = {}
_keeper = ThreadPoolExecutor(1, "sylvite")


@cache
def _library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise RuntimeError(f"the CUDA driver cannot be loaded: {error}") from error


def _call(function: str, *arguments: object) -> None:
    if status := getattr(_library(), function)(*arguments):
        name = ctypes.c_char_p(b"an unknown error")
        _library().cuGetErrorName(status, byref(name))
        error = MemoryError if status == OUT_OF_MEMORY else RuntimeError
        raise error(f"{function} failed with {(name.value or b'').decode()} ({status})")


@contextmanager
def _on(device: int) -> Iterator[None]:
    if device not in _primary_contexts:
        handle, context = c_int(), c_void_p()
        _call("cuInit", 0)
        _call("cuDeviceGet", byref(handle), device)
        _call("cuDevicePrimaryCtxRetain", byref(context), handle)
        _primary_contexts[device] = context
    _call("cuCtxPushCurrent_v2", _primary_contexts[device])
    try:
        yield
    finally:
        _call("cuCtxPopCurrent_v2", byref(c_void_p()))


def _record(stream: int) -> c_void_p:
    event = c_void_p()
    _call("cuEventCreate", byref(event), EVENT_BLOCKING_SYNC | EVENT_DISABLE_TIMING)
    try:
        _call("cuEventRecord", event, c_void_p(stream))
    except RuntimeError:
        _call("cuEventDestroy_v2", event)
        raise
    return event


def is_absent() -> bool:
    """Whether this machine has no driver or no GPU."""
    try:
        return bool(_library().cuInit(0) == NO_DEVICE)
    except RuntimeError:
        return True


def order(device: int, earlier: int, later: int) -> None:
    """Makes the stream `later` wait for all that `earlier` holds now. The host does not wait."""
    with _on(device):
        event = _record(earlier)
        try:
            _call("cuStreamWaitEvent", c_void_p(later), event, 0)
        finally:
            _call("cuEventDestroy_v2", event)


def keep_alive(device: int, stream: int, owner: object) -> None:
    """Keeps a reference to `owner` until all that the stream holds now has run."""

    def wait(event: c_void_p, _owner: object) -> None:
        with _on(device):
            # Or the wait would spoil a graph that another thread is capturing.
            _call("cuThreadExchangeStreamCaptureMode", byref(c_int(CAPTURE_MODE_RELAXED)))
            _call("cuEventSynchronize", event)
            _call("cuEventDestroy_v2", event)

    with _on(device):
        _keeper.submit(wait, _record(stream), owner)


class Staging:
    """Device memory for a pickle's words. Its methods wait for every stream of the device."""

    def __init__(self, device: int, size: int) -> None:
        self._device, self._size, self._data = device, size, c_void_p()
        with _on(device):
            _call("cuMemAlloc_v2", byref(self._data), c_size_t(max(size, 1)))
            _call("cuCtxSynchronize")
        self.address = self._data.value

    def write(self, data: bytes) -> None:
        with _on(self._device):
            _call("cuMemcpyHtoD_v2", self._data, data, c_size_t(self._size))
            _call("cuCtxSynchronize")

    def read(self) -> bytes:
        data = ctypes.create_string_buffer(self._size)
        with _on(self._device):
            _call("cuCtxSynchronize")
            _call("cuMemcpyDtoH_v2", data, self._data, c_size_t(self._size))
        return data.raw

    def __del__(self) -> None:
        if self._data:
            with _on(self._device):
                _call("cuCtxSynchronize")
                _call("cuMemFree_v2", self._data)
