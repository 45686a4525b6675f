"""`kernels.shared` in NumPy, as the interpreter runs no PTX. Here an address counts words."""

from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import TensorHandle

from sutro_check.base.arrays import Array

_words = np.empty(0, np.float32)


def allocate(thread: Any, words: Any) -> Any:
    global _words
    _words = np.full(_plain(words), np.nan, np.float32)
    return thread * 0


def at(address: Any, words: Any) -> Any:
    return address + words


def load(address: Any, offset: Any) -> Any:
    values = _words[_plain(address) + _plain(offset)]
    return tl.tensor(TensorHandle(values, tl.float32), tl.block_type(tl.float32, [len(values)]))


def load_run(address: Any, offset: Any, count: Any) -> tuple[Any, ...]:
    return tuple(load(address, offset + index) for index in range(_plain(count)))


def store(address: Any, offset: Any, value: Any, mask: Any = True) -> None:
    places, values, chosen = np.broadcast_arrays(
        _plain(address) + _plain(offset), _plain(value), _plain(mask)
    )
    _words[places[chosen]] = values[chosen]


def store_four(address: Any, offset: Any, *values: Any) -> None:
    for index, value in enumerate(values):
        store(address, offset + index, value)


def sync_block() -> None:
    """The interpreter finishes each operation for all threads before it starts the next."""


def sync_warp() -> None:
    """As `sync_block`."""


def _plain(value: Any) -> Array | Any:
    if isinstance(value, tl.tensor):
        return value.handle.data
    return value.value if isinstance(value, tl.constexpr) else value


ALL = (allocate, at, load, load_run, store, store_four, sync_block, sync_warp)
