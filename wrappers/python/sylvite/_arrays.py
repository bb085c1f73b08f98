"""Arrays other than plain NumPy ones, on their way into and out of the compiled module."""

import sys
from typing import Any, Protocol, TypeAlias

import numpy as np
import numpy.typing as npt

# DLPack's codes: ordinary and pinned memory of the host, and CUDA's own and managed memory.
HOST_DEVICES, CUDA_DEVICES = (1, 3), (2, 13)
# DLPack's codes for a stream.
NO_ORDERING, LEGACY_STREAM = -1, 1
DEVICE_RULE = "but must be on the CPU or a CUDA device"
TRANSFORM_RULE = (
    "which cannot see into sylvite; call it outside, or from a function that is registered with "
    "torch.library.custom_op"
)


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...


ArrayLike: TypeAlias = npt.ArrayLike | SupportsDLPack
Destination: TypeAlias = npt.NDArray[Any] | SupportsDLPack
# A plain NumPy array or a DLPack capsule; whether autograd expects to follow it; and the current
# CUDA stream of its library, if that is known, where 0 is the legacy default stream.
Exported: TypeAlias = tuple[object, bool, int | None]


def torch_of(value: object) -> Any:
    """PyTorch if `value` is one of its tensors, else None. It is never imported here."""
    torch = sys.modules.get("torch")
    return torch if isinstance(value, getattr(torch, "Tensor", ())) else None


def cupy_of(value: object) -> Any:
    """The same for CuPy."""
    cupy = sys.modules.get("cupy")
    return cupy if isinstance(value, getattr(cupy, "ndarray", ())) else None


def _is_tracing(torch: Any) -> bool:
    """Whether PyTorch is making a program of the operators that this thread calls."""
    core = torch._C
    if core._len_torch_dispatch_stack():
        # Other dispatch modes, such as one that counts operations, leave the values as they are.
        keys = core._TorchDispatchModeKey
        if any(map(core._get_dispatch_mode, (keys.PROXY, keys.FAKE, keys.FUNCTIONAL))):
            return True
    before_dispatch = core._is_torch_function_mode_enabled() and (
        torch._ops._len_torch_dispatch_stack_pre_dispatch()
    )
    return bool(before_dispatch or core._is_tracing())


def in_transform() -> bool:
    """Whether this thread is under a tracer of PyTorch's, or a transform of torch.func."""
    torch = sys.modules.get("torch")
    return torch is not None and (torch._C._are_functorch_transforms_active() or _is_tracing(torch))


def _refuse_transforms(value: object, name: str) -> None:
    """A tracer would keep the result as a constant, and a torch.func tensor has no memory."""
    if isinstance(value, list | tuple):
        for item in value:
            _refuse_transforms(item, name)
    elif torch := torch_of(value):
        if _is_tracing(torch):
            raise TypeError(f"{name} is being traced by PyTorch, {TRANSFORM_RULE}")
        if torch._C._functorch.is_functorch_wrapped_tensor(value):
            raise TypeError(f"{name} belongs to a torch.func transform, {TRANSFORM_RULE}")


def _export_tensor(torch: Any, tensor: Any, name: str, writing: bool) -> Exported:
    if not tensor.is_cpu and not tensor.is_cuda:
        raise TypeError(f"{name} is on the device {tensor.device} {DEVICE_RULE}")
    if tensor.is_quantized:
        raise TypeError(f"{name} has type {tensor.dtype}; pass its int_repr()")
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise TypeError(f"{name} is a sparse, nested or opaque tensor but must be a strided one")
    # Such subclasses, as masked and fake tensors, do not keep their values in their own storage.
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise TypeError(f"{name} is a {type(tensor).__name__} but must be a plain tensor")
    has_tangent = (
        torch._C._is_fwd_grad_enabled()
        and torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None
    )
    needs_grad = has_tangent or (tensor.requires_grad and torch.is_grad_enabled())
    if writing and needs_grad:
        raise ValueError(f"{name} requires grad but must not, as sylvite records no gradients")
    # DLPack cannot describe these lazy forms, so it would hand over the values unchanged.
    if tensor.is_conj() or tensor.is_neg():
        if writing:
            raise ValueError(f"{name} is a conjugated or negated view but must be a plain tensor")
        tensor = tensor.resolve_conj().resolve_neg()
    stream = torch.cuda.current_stream(tensor.device).cuda_stream if tensor.is_cuda else None
    return torch.utils.dlpack.to_dlpack(tensor), needs_grad, stream


def _export_cupy(cupy: Any, array: Any) -> Exported:
    stream = cupy.cuda.get_current_stream(array.data.device_id).ptr
    return array.__dlpack__(stream=NO_ORDERING), False, 0 if stream == LEGACY_STREAM else stream


def _export_dlpack(value: Any, name: str, writing: bool) -> object:
    # It claims to have every attribute.
    if isinstance(value, getattr(sys.modules.get("torch.fx"), "Proxy", ())):
        raise TypeError(f"{name} is being traced by torch.fx, {TRANSFORM_RULE}")
    ordering = {}
    if hasattr(value, "__dlpack_device__"):
        device = int(value.__dlpack_device__()[0])
        if device in CUDA_DEVICES:
            ordering = {"stream": LEGACY_STREAM}
        elif device not in HOST_DEVICES:
            raise TypeError(f"{name} is on a device of DLPack type {device} {DEVICE_RULE}")
    try:
        capsule = value.__dlpack__(**ordering, max_version=(1, 0), copy=False if writing else None)
    except (TypeError, NotImplementedError):
        capsule = value.__dlpack__(**ordering)
    # Before DLPack 1.0, an immutable array had no way to say so.
    if writing and "dltensor_versioned" not in repr(capsule):
        raise ValueError(f"{name} may be read-only: its library predates DLPack 1.0")
    return capsule


def export(value: Any, name: str, writing: bool) -> Exported:
    if isinstance(value, np.ndarray):
        if isinstance(value, np.ma.MaskedArray):
            raise TypeError(f"{name} is a masked array, whose mask would be lost; use its filled()")
        return np.asarray(value), False, None
    if in_transform():
        _refuse_transforms(value, name)
    try:
        if torch := torch_of(value):
            return _export_tensor(torch, value, name, writing)
        if cupy := cupy_of(value):
            return _export_cupy(cupy, value)
        if hasattr(value, "__dlpack__"):
            return _export_dlpack(value, name, writing), False, None
    except (BufferError, RuntimeError) as error:
        raise TypeError(f"{name} cannot be shared through DLPack: {error}") from error
    if writing or value is None or isinstance(value, str | bytes):
        raise TypeError(f"{name} has type {type(value).__name__} but must be an array")
    try:
        return np.asarray(value), False, None
    except ValueError as error:
        raise ValueError(f"{name} cannot be made into an array: {error}") from error


def same_kind(first: Any, result: Any) -> Any:
    """`result` as the kind of array that `first` is, where that kind can take it without a copy."""
    if torch := torch_of(first):
        is_numpy = isinstance(result, np.ndarray)
        return torch.from_numpy(result) if is_numpy else torch.from_dlpack(result)
    if hasattr(first, "__array_namespace__"):
        return first.__array_namespace__().from_dlpack(result)
    return result


def note_write(out: Any) -> None:
    if (torch := torch_of(out)) and not out.is_inference():
        torch.autograd.graph.increment_version(out)


def copy_in_parts(destination: npt.NDArray[Any], source: npt.NDArray[Any], most: int) -> None:
    """Python handles signals between the parts, which have at most `most` elements."""
    if destination.size <= most:
        destination[...] = source
        return
    axis = next(axis for axis, extent in enumerate(destination.shape) if extent > 1)
    halves = [np.array_split(array, 2, axis) for array in (destination, source)]
    for destination_half, source_half in zip(*halves, strict=True):
        copy_in_parts(destination_half, source_half, most)


def may_overlap(a: npt.NDArray[Any], b: npt.NDArray[Any]) -> bool:
    """Exact unless that would take long."""
    return bool(np.may_share_memory(a, b, max_work=10_000))  # type: ignore[arg-type]
