"""Intercepts each call of a torch function, and emulates every way of naming the CUDA device."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack
from torch.utils import _device

from sutro_check.standin import autocast, memory
from sutro_check.standin.memory import CUDA, Place, call, on_card, place_of, placing
from sutro_check.standin.refusals import refusal
from sutro_check.standin.substitutes import wide

_FROM_DATA = {torch.tensor, torch.as_tensor, torch.asarray, Tensor.new_tensor}


class Functions(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        keywords = kwargs or {}
        outer = call.arguments, call.place
        call.arguments, call.place = (*args, *keywords.values()), None
        try:
            if func in _ANYWHERE:
                return _ANYWHERE[func](*args, **keywords)
            if func in _ON_CARD and args and on_card(args[0]):
                return _ON_CARD[func](*args, **keywords)
            if keywords or func in _FROM_DATA or _device.CURRENT_DEVICE:
                return _with_options(func, args, dict(keywords))
            return autocast.call(func, args, keywords)
        finally:
            call.arguments, call.place = outer


def observed() -> contextlib.AbstractContextManager[object]:
    """Switch `Functions` on again: torch switches a mode off inside each function that it sees."""
    on = any(isinstance(mode, Functions) for mode in _get_current_function_mode_stack())  # type: ignore[no-untyped-call]
    return contextlib.nullcontext() if on else Functions()


def _with_options(func: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
    """Calls `func` on the CPU, with its `device` and `pin_memory` moved into `call.place`."""
    device = keywords.get("device")
    if device is None and func in _device._device_constructors():
        device = _device.CURRENT_DEVICE
    if func is torch._C._nn._parse_to:
        return func(*arguments, **keywords)
    if device is not None and (place := _place_named(device)):
        call.place, keywords["device"] = place, "cpu"
    if keywords.pop("pin_memory", False):
        call.place = Place.PINNED
    if generator := keywords.get("generator"):
        _require_matching(generator)
    if func not in _FROM_DATA:
        return autocast.call(func, arguments, keywords)
    if func is Tensor.new_tensor and on_card(arguments[0]):
        call.place = call.place or Place.CARD
    place, call.place = call.place, None
    requires_grad = keywords.pop("requires_grad", False)
    tensor = func(*arguments, **keywords)
    tensor = _moved(tensor, place) if place and place is not place_of(tensor) else tensor
    return tensor.requires_grad_() if requires_grad else tensor


def _place_named(device: Any) -> Place | None:
    """The place that a `device` argument means. None for other devices, such as "meta"."""
    device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    if device.type == "cuda":
        memory.require_card_zero(device.index)
    return {"cuda": Place.CARD, "cpu": Place.HOST}.get(device.type)


def _require_matching(generator: torch.Generator) -> None:
    operands = memory.tensors_in(call.arguments)
    card = call.place is Place.CARD if call.place else any(map(on_card, operands))
    wanted, found = "cuda" if card else "cpu", generator.device.type
    if wanted != found:
        raise RuntimeError(f"Expected a '{wanted}' device type for generator but found '{found}'")


def _moved(tensor: Tensor, place: Place, non_blocking: bool = False, **form: Any) -> Tensor:
    """Copies a tensor to `place`. In `backward`, its gradient is copied back."""
    if tensor.layout != torch.strided:
        raise refusal("a sparse tensor's copy between the host and the card")
    if tensor.requires_grad and torch.is_grad_enabled():
        tensor = tensor.view_as(tensor)
        tensor.register_hook(functools.partial(_moved_back, place_of(tensor)))  # type: ignore[no-untyped-call]
    with placing(place):
        copy = torch.empty_like(tensor, device="cpu", **form)
    return copy.copy_(tensor, non_blocking)


def _moved_back(place: Place, gradient: Tensor) -> Tensor:
    with torch._C.DisableTorchFunction():
        return _moved(gradient, place)


def _to(tensor: Tensor, *arguments: Any, copy: bool = False, **keywords: Any) -> Tensor:
    if arguments and isinstance(other := arguments[0], Tensor):
        arguments = (CUDA if on_card(other) else other.device, other.dtype, *arguments[1:])
    elif arguments and type(arguments[0]) is int:
        arguments = (f"cuda:{arguments[0]}", *arguments[1:])
    if type(keywords.get("device")) is int:
        keywords["device"] = f"cuda:{keywords['device']}"
    device, dtype, non_blocking, layout = torch._C._nn._parse_to(*arguments, **keywords)
    form = {"dtype": dtype or tensor.dtype, "memory_format": layout or torch.preserve_format}
    place = None if device is None else _place_named(device)
    if place is None or (place is Place.CARD) == on_card(tensor):
        return tensor.to(device=None if place else device, copy=copy, **form)  # type: ignore[call-overload,no-any-return]
    return _moved(
        tensor, Place.PINNED if non_blocking and on_card(tensor) else place, non_blocking, **form
    )


def _cuda(tensor: Tensor, device: Any = None, non_blocking: bool = False, **form: Any) -> Tensor:
    return _to(tensor, CUDA if device is None else device, non_blocking=non_blocking, **form)


def _pin_memory(tensor: Tensor, device: object = None) -> Tensor:
    if on_card(tensor):
        raise RuntimeError("cannot pin a CUDA tensor: only dense CPU tensors can be pinned")
    return tensor if place_of(tensor) is Place.PINNED else _moved(tensor, Place.PINNED)


def _data_ptr(tensor: Tensor) -> int:
    if place_of(tensor) is not Place.HOST:
        memory.exposed.add(tensor.untyped_storage())
    return tensor.data_ptr()


def _device_named(*arguments: Any, **keywords: Any) -> torch.device:
    numbered = arguments and isinstance(arguments[0], int)
    return torch.device("cuda", *arguments) if numbered else torch.device(*arguments, **keywords)


def _numpy(tensor: Tensor, *_: object, force: bool = False, **__: object) -> Any:
    if not force:
        raise TypeError(
            "can't convert cuda:0 device type tensor to numpy. "
            "Use Tensor.cpu() to copy the tensor to host memory first."
        )
    return _moved(tensor.detach(), Place.HOST).numpy()


def _deepcopy(tensor: Tensor, memo: dict[int, Any]) -> Tensor:
    with memory.plain_torch(), torch.inference_mode(tensor.is_inference()):
        copy: Tensor = tensor.__deepcopy__(memo)  # type: ignore[no-untyped-call]
    for part in memory.tensors_in([copy, copy.grad]):
        memory.mark(part, Place.CARD)
    return copy


def _export(tensor: Tensor, *_: object, **__: object) -> None:
    raise refusal("the export of a CUDA tensor by pickle or DLPack")


def _one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """`F.one_hot` without the CPU's range check, which reads values and so can't be captured."""
    classes = int(tensor.max()) + 1 if num_classes == -1 else num_classes
    if tensor.dtype != torch.int64:
        raise RuntimeError("one_hot is only applicable to index tensor of type LongTensor.")
    return tensor.new_zeros(*tensor.shape, classes).scatter_(-1, tensor[..., None], 1)


def _attention(query: Tensor, *arguments: Any, **keywords: Any) -> Tensor:
    """Computes attention in FP32 with the CPU's kernels, whichever CUDA backend was chosen."""
    autocasting = torch.is_autocast_enabled("cuda")
    dtype = torch.get_autocast_dtype("cuda") if autocasting else query.dtype
    with torch._C._DisableAutocast(), sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.MATH]):
        keywords = {name: wide(value) for name, value in keywords.items()}
        return F.scaled_dot_product_attention(*map(wide, (query, *arguments)), **keywords).to(dtype)


def _type(tensor: Tensor, dtype: Any = None, *arguments: Any, **keywords: Any) -> Any:
    if dtype is None:
        return tensor.type().replace("torch.", "torch.cuda.")
    if isinstance(dtype, torch.dtype):
        return tensor.to(dtype)
    return _moved(tensor, Place.HOST).type(dtype, *arguments, **keywords)


def _getter(name: str) -> Any:
    return getattr(Tensor, name).__get__


_ANYWHERE: dict[Any, Callable[..., Any]] = {
    Tensor.to: _to,
    Tensor.cuda: _cuda,
    Tensor.cpu: lambda tensor, **form: _to(tensor, "cpu", **form),
    Tensor.type_as: lambda tensor, other: _to(tensor, other),
    Tensor.pin_memory: _pin_memory,
    Tensor.is_pinned: lambda tensor, device=None: place_of(tensor) is Place.PINNED,
    Tensor.data_ptr: _data_ptr,
    torch.device: _device_named,
}
"""What stands in for a function, wherever its tensor is."""

_ON_CARD: dict[Any, Callable[..., Any]] = {
    _getter("device"): lambda tensor: CUDA,
    _getter("is_cuda"): lambda tensor: True,
    _getter("is_cpu"): lambda tensor: False,
    Tensor.get_device: lambda tensor: 0,
    Tensor.record_stream: lambda tensor, stream: None,
    Tensor.type: _type,
    Tensor.new: lambda tensor, *data: _to(tensor.new(*data), CUDA),
    Tensor.tolist: lambda tensor: _moved(tensor.detach(), Place.HOST).tolist(),
    Tensor.numpy: _numpy,
    Tensor.__array__: _numpy,
    Tensor.__deepcopy__: _deepcopy,
    Tensor.__reduce_ex__: _export,
    Tensor.__dlpack__: _export,
    F.one_hot: _one_hot,
    F.scaled_dot_product_attention: _attention,
}
"""What stands in for a function when its first argument is on the card."""
