"""The nodes of a CUDA graph, and their replay.

A node names its tensors by storage, so a replay reads and writes the memory that was captured, as
on a card. A storage that was both made and dropped during the capture is a temporary: each replay
makes it anew and drops it after its last use, as a graph's memory pool would.
"""

import ctypes
import hashlib
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, UntypedStorage

from sutro_check.standin import memory
from sutro_check.standin.refusals import refusal

_MOST_MISSES = 3
"""After this many replays in a row could not be skipped, `replay` stops trying to skip them."""


@dataclass(eq=False)
class _Slot:
    """One storage."""

    storage: UntypedStorage | None
    """None for a temporary, except while a replay uses it."""
    carried: bool
    """Whether a replay may read what the storage held before it."""
    size_bytes: int = 0
    last_node: int = 0


class _View(NamedTuple):
    slot: _Slot
    dtype: torch.dtype
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    conjugate: bool

    def tensor(self) -> Tensor:
        if self.slot.storage is None:
            self.slot.storage = torch.empty(
                self.slot.size_bytes, dtype=torch.uint8
            ).untyped_storage()
            memory.fill_as_new(self.slot.storage, self.dtype)
        tensor = torch.empty(0, dtype=self.dtype, device="cpu")
        tensor.set_(self.slot.storage, self.offset, self.shape, self.strides)
        return tensor.conj() if self.conjugate else tensor

    def take(self, result: Tensor) -> None:
        """Make `result` the view's value, without a copy if the view is a temporary."""
        if result.shape != self.shape:
            raise refusal("an operator in a CUDA graph whose result changes shape with the data")
        layout = result.dtype, result.storage_offset(), result.stride()
        if self.slot.storage is None and layout == (self.dtype, self.offset, self.strides):
            self.slot.storage = result.untyped_storage()
        else:
            self.tensor().copy_(result)


@dataclass
class _Node:
    work: Callable[..., Any]
    arguments: Any
    keywords: dict[str, Any]
    results: list[_View | None]
    """One for each tensor that `work` returns: None if it is an argument, written in place."""
    drops: list[_Slot] = field(default_factory=list)


class Recording:
    def __init__(self) -> None:
        self._nodes: list[_Node] = []
        self._slots: weakref.WeakKeyDictionary[UntypedStorage, _Slot] = weakref.WeakKeyDictionary()
        self._made: list[_Slot] = []
        self._kept: list[_Slot] = []
        self._misses = 0
        self._latest = b"", b""

    def made(self, tensor: Tensor, written: bool) -> None:
        """Registers a tensor allocated during the capture. `written` is whether a node fills it."""
        self._slots[tensor.untyped_storage()] = slot = _Slot(None, carried=not written)
        self._made.append(slot)

    def add(
        self,
        work: Callable[..., Any],
        arguments: Sequence[Any],
        keywords: Mapping[str, Any],
        results: Sequence[Tensor | None],
        repeatable: bool,
    ) -> None:
        with memory.plain_torch():
            given = _replace(arguments, Tensor, self._view)
            named = {name: _replace(value, Tensor, self._view) for name, value in keywords.items()}
            self._nodes.append(_Node(work, given, named, _replace(results, Tensor, self._view)))
        if not repeatable:
            self._misses = _MOST_MISSES

    def finish(self) -> None:
        """Ends the capture, and keeps the storages that the entry still holds.

        Results among them are zeros until the first replay.
        """
        with memory.plain_torch():
            for storage, slot in self._slots.items():
                slot.storage = storage
            self._kept = list(self._slots.values())
            for slot in self._made:
                if slot.storage is not None and not slot.carried:
                    memory.as_bytes(slot.storage).zero_()
                elif slot.storage is None and self._nodes:
                    self._nodes[slot.last_node].drops.append(slot)
            for node in self._nodes:
                node.arguments = _replace(node.arguments, _View, _tensor_if_kept)

    def replay(self) -> None:
        """Runs the graph, unless hashes of its memory show that it would change nothing.

        Entries often replay a graph many times, only to warm a card up.
        """
        with memory.plain_torch():
            if self._misses >= _MOST_MISSES:
                self._run()
                return
            start = _digest(slot for slot in self._kept if slot.carried)
            if start == self._latest[0] and _digest(self._kept) == self._latest[1]:
                self._misses = 0
                return
            self._run()
            self._misses += 1
            self._latest = start, _digest(self._kept)

    def _run(self) -> None:
        for node in self._nodes:
            arguments = _replace(node.arguments, _View, _View.tensor)
            keywords = {k: _replace(v, _View, _View.tensor) for k, v in node.keywords.items()}
            returned = node.work(*arguments, **keywords)
            if node.results:
                for view, result in zip(node.results, memory.tensors_in([returned]), strict=True):
                    if view:
                        view.take(result)
            for slot in node.drops:
                slot.storage = None

    def _view(self, tensor: Tensor) -> _View:
        storage = tensor.untyped_storage()
        slot = self._slots.setdefault(storage, _Slot(storage, carried=True))
        if storage in memory.exposed:  # its address must not change
            slot.storage = storage
        slot.size_bytes, slot.last_node = storage.nbytes(), len(self._nodes)
        offset, shape = int(tensor.storage_offset()), tuple(tensor.shape)
        return _View(slot, tensor.dtype, offset, shape, tensor.stride(), tensor.is_conj())


def _replace(value: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, kind):
        return change(value)
    if type(value) in (list, tuple):
        return [_replace(item, kind, change) for item in value]
    return value


def _tensor_if_kept(view: _View) -> Tensor | _View:
    return view if view.slot.storage is None else view.tensor()


def _digest(slots: Iterable[_Slot]) -> bytes:
    digest = hashlib.sha256()
    for slot in slots:
        assert slot.storage is not None
        digest.update((ctypes.c_char * slot.storage.nbytes()).from_address(slot.storage.data_ptr()))
    return digest.digest()
