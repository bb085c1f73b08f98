"""Reads a model and its tensors, trusting no size or path that the file states."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy.typing as npt
import onnx
from google.protobuf.message import DecodeError, Message

from . import Model

MAX_BYTES = 2**31 - 1  # Protobuf's limit. It also bounds the tensors of a model, all told.
ARCHIVES = {b"\x1f\x8b": "gzip data: decompress it first", b"PK": "a zip archive or a checkpoint"}


def printable(text: str | bytes) -> str:
    """A name from the model, fit for one line of a terminal."""
    if isinstance(text, bytes):  # Protobuf gives bytes where they are not UTF-8.
        text = text.decode(errors="replace")
    short = text if len(text) <= 100 else f"{text[:50]}...{text[-47:]}"
    return "".join(c if c.isprintable() else "?" for c in short)


def quoted(text: str | bytes) -> str:
    return f"'{printable(text)}'"


class ModelFile:
    def __init__(self, model: Model) -> None:
        self.folder: Path | None = None
        self.tensor_bytes = 0
        if isinstance(model, bytes | bytearray | memoryview):
            label, size = "the model", memoryview(model).nbytes
        elif isinstance(model, str | os.PathLike):
            model = Path(model)
            label, size = str(model), model.stat().st_size
            if not model.is_file():
                raise ValueError(f"{label} is not a regular file")
            self.folder = model.parent.resolve()
        else:
            raise TypeError(f"the model is a {type(model).__name__} but must be a path or bytes")
        if size > MAX_BYTES:
            raise ValueError(f"{label} has {size} bytes but an ONNX file must be under 2 GiB")

        data = model.read_bytes() if isinstance(model, Path) else bytes(model)
        try:
            self.proto = onnx.ModelProto.FromString(data)
        except DecodeError:
            self.proto = onnx.ModelProto()
        if not self.proto.graph.output or not self.proto.opset_import:
            kind = ARCHIVES.get(data[:2], "truncated, or not an ONNX model")
            raise ValueError(f"{label} is {kind}")

    def array(self, tensor: onnx.TensorProto) -> npt.NDArray[Any]:
        try:
            if tensor.data_type in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING):
                raise ValueError("it does not hold numbers")
            if min(tensor.dims, default=0) < 0:
                raise ValueError("a size is negative")
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
            size = math.prod(tensor.dims) * dtype.itemsize
            self.tensor_bytes += size
            if self.tensor_bytes > MAX_BYTES:
                raise ValueError("the model's tensors must be under 2 GiB in all")
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                data = self._external_data({e.key: e.value for e in tensor.external_data}, size)
                tensor = onnx.TensorProto(
                    dims=tensor.dims, data_type=tensor.data_type, raw_data=data
                )
            array: npt.NDArray[Any] = onnx.numpy_helper.to_array(tensor)
        except (LookupError, OSError, RuntimeError, TypeError, ValueError) as error:
            raise ValueError(f"cannot read tensor {quoted(tensor.name)}: {error}") from None
        return array

    def _external_data(self, entries: dict[str, str], size: int) -> bytes:
        where = f"its external data, {quoted(entries.get('location', ''))},"
        if self.folder is None:
            raise ValueError(f"{where} can be found only if the model is given as a path")
        path = (self.folder / entries.get("location", "")).resolve()
        if not path.is_relative_to(self.folder):
            raise ValueError(f"{where} is outside the model's folder")
        if not path.is_file():
            raise ValueError(f"{where} is missing or not a regular file")
        offset = int(entries.get("offset", 0))
        if int(entries.get("length", size)) != size:
            raise ValueError(f"{where} has a length that does not fit its shape")
        if not 0 <= offset <= path.stat().st_size - size:
            raise ValueError(f"{where} does not hold {size} bytes at offset {offset}")
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(size)


def files_of(model: Path) -> Iterator[Path]:
    """The model's own file and all of its external data, whether or not an output needs it."""
    yield model
    pending = [ModelFile(model).proto]
    while pending:
        if isinstance(message := pending.pop(), onnx.TensorProto):
            locations = (e.value for e in message.external_data if e.key == "location")
            yield from (model.parent / os.fsdecode(location) for location in locations)
        else:
            for field, value in message.ListFields():
                if field.message_type:
                    pending += [value] if isinstance(value, Message) else value
