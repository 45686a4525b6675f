"""Where a tensor would be on a machine with a card.

Every tensor here is really a CPU tensor. A mark on its storage says that it stands for the card's
memory, or for pinned memory, so every view of that storage agrees.
"""

import contextlib
import ctypes
import enum
import threading
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, UntypedStorage
from torch._C import _functorch
from torch.utils._mode_utils import no_dispatch

CUDA = torch.device("cuda", 0)
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h

exposed: weakref.WeakSet[UntypedStorage] = weakref.WeakSet()
"""Storages whose address the entry has asked for, and so may have passed to a kernel."""


class Place(enum.Enum):
    HOST = enum.auto()
    PINNED = enum.auto()
    CARD = enum.auto()


class _Call(threading.local):
    """The torch function that this thread is in. One function may run many operators."""

    arguments: Iterable[Any] = ()
    place: Place | None = None
    """The place that its `device` or `pin_memory` argument asks for, if any."""
    compiled: bool = False
    """Whether it was called from a function given to `torch.compile`."""


call = _Call()


def place_of(tensor: Tensor) -> Place:
    return getattr(_holder(tensor), "_standin_place", Place.HOST)


def on_card(tensor: Tensor) -> bool:
    return place_of(tensor) is Place.CARD


def mark(tensor: Tensor, place: Place) -> None:
    _holder(tensor)._standin_place = place


def as_bytes(storage: UntypedStorage) -> Tensor:
    return torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage)


def fill_as_new(storage: UntypedStorage, dtype: torch.dtype) -> None:
    """Fills newly allocated memory with ones, so that every run finds the same values.

    Zeros would hide an accumulator that is never cleared. NaN or -1 could break a warm-up that
    harmlessly runs on uninitialised inputs.
    """
    torch.empty(0, dtype=dtype, device="cpu").set_(storage).fill_(1)


def tensors_in(values: Iterable[Any]) -> list[Tensor]:
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, list | tuple):
            found += tensors_in(value)
    return found


@contextlib.contextmanager
def placing(place: Place) -> Iterator[None]:
    """Within this context, new tensors are put in `place`, wherever the operands are."""
    before, call.place = call.place, place
    try:
        yield
    finally:
        call.place = before


@contextlib.contextmanager
def plain_torch() -> Iterator[None]:
    """Switch the stand-in off, along with autograd and autocast, for its own use of torch."""
    with (
        torch._C.DisableTorchFunction(),
        no_dispatch(),
        torch.inference_mode(),
        torch._C._DisableAutocast(),
    ):
        yield


def cache_allocations() -> None:
    """Have malloc keep freed memory, as torch does on a card. Fresh pages are slow to touch."""
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_MAX, 0)
    mallopt(_M_TRIM_THRESHOLD, 2**30)


def require_card_zero(index: int | None) -> None:
    if index not in (None, 0, -1):
        raise RuntimeError(f"CUDA error: invalid device ordinal {index}: an entry has one card")


def _holder(tensor: Tensor) -> Any:
    try:
        return tensor.untyped_storage()
    except NotImplementedError:  # it is sparse, or torch.func has wrapped it
        if _functorch.is_functorch_wrapped_tensor(tensor):
            return _holder(_functorch.get_unwrapped(tensor))
        return tensor
