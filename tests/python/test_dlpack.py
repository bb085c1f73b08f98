"""Capsules that DLPack allows but that no installed library makes."""

import ctypes
from ctypes import c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p

import numpy as np
import pytest

import sylvite
from support import assert_same

READ_ONLY = 1
Deleter = ctypes.CFUNCTYPE(None, c_void_p)
new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class ManagedTensor(ctypes.Structure):
    _fields_ = (
        *[("major", c_uint32), ("minor", c_uint32), ("context", c_void_p), ("deleter", Deleter)],
        *[("flags", c_uint64), ("data", c_void_p), ("device_type", c_int32), ("device", c_int32)],
        *[("rank", c_int32), ("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16)],
        *[("shape", c_void_p), ("strides", c_void_p), ("byte_offset", c_uint64)],
    )


class Producer:
    """The last two rows of `storage`, by an offset and with no strides."""

    def __init__(self, **changes):
        self.storage, self.shape = np.arange(12, dtype=np.int32).reshape(4, 3), (c_int64 * 2)(2, 3)
        self.deletions = []
        fields = {"major": 1, "device_type": 1, "rank": 2, "bits": 32, "lanes": 1} | changes
        self.tensor = ManagedTensor(
            deleter=Deleter(self.deletions.append),
            data=self.storage.ctypes.data,
            shape=ctypes.addressof(self.shape),
            byte_offset=24,
            **fields,
        )

    def __dlpack__(self, **options):
        return new_capsule(ctypes.addressof(self.tensor), b"dltensor_versioned", None)


@pytest.mark.parametrize("changes", [{}, {"minor": 99}, {"flags": READ_ONLY}, {"device_type": 3}])
def test_an_offset_and_null_strides_are_read(changes):
    x = Producer(**changes)
    assert_same(sylvite.permute(x, (1, 0)), x.storage[2:].T)
    assert len(x.deletions) == 1


def test_an_offset_and_null_strides_are_written():
    out = Producer()
    sylvite.permute(np.full((3, 2), -1, np.int32), (1, 0), out=out)
    assert out.storage.ravel().tolist() == [*range(6), *[-1] * 6]
    assert len(out.deletions) == 1


def test_the_read_only_flag_is_obeyed():
    out = Producer(flags=READ_ONLY)
    with pytest.raises(ValueError, match="out is read-only"):
        sylvite.permute(np.full((3, 2), -1, np.int32), (1, 0), out=out)
    assert out.storage.min() == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"major": 2}, "DLPack version 2 but must be"),
        ({"lanes": 4}, "has the DLPack type"),
        ({"bits": 4}, "has the DLPack type"),
        ({"device_type": 10}, "DLPack type 10"),
    ],
)
def test_refuses_what_it_cannot_read(changes, message):
    x = Producer(**changes)
    with pytest.raises(TypeError, match=message):
        sylvite.permute(x, (1, 0))
    assert len(x.deletions) <= 1
