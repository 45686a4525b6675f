"""Loops that stay loops in a grid program.

A Python `for` is traced once for each pass, so 12,000 steps would be written out 12,000 times.
The body of one of these loops is traced once. Called on NumPy arrays, they are ordinary loops.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

import numpy as np

from sutro_check.base.arrays import Array, Floats
from sutro_check.errors import InputError

State = TypeVar("State")
"""An array, or a tuple of arrays. Each keeps its shape and type from pass to pass."""
Pass = Callable[..., tuple[tuple[Array, ...], tuple[Array, ...]]]
"""Takes the state and one block of each array. Returns the next state, and the block's results."""


class Tracer(Protocol):
    """What `gridmodel.trace` does in place of NumPy, where NumPy's own dispatch can't reach it."""

    def scan(
        self, step: Pass, state: tuple[Array, ...], arrays: tuple[Array, ...], passes: int
    ) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
        """The same as this module's `_scan`."""

    def sum_rows(self, terms: Floats) -> Floats | None:
        """`ordered.sum_rows`, or None if the terms are constants."""

    def matmul(self, left: Floats, right: Floats) -> Floats | None:
        """`ordered.matmul`, or None if both factors are constants."""

    def unrolled(self, array: Array, axis: int) -> Array:
        """The same values, with no loop over that axis."""


TRACER: ContextVar[Tracer | None] = ContextVar("tracer", default=None)
"""Set while a function is being traced."""


def repeat(count: int, step: Callable[[State], State], state: State) -> State:
    """`state = step(state)`, `count` times."""
    if count < 0:
        raise InputError(f"a loop can't repeat {count} times")
    return _carry(step, state, (), count)


def fold(
    step: Callable[..., State], state: State, *arrays: Array, block: int | None = None
) -> State:
    """`state = step(state, *rows)` for each row of the arrays, or for each `block` of rows."""

    def take(state: State, *blocks: Array) -> State:
        return step(state, *(blocks if block else (rows[0] for rows in blocks)))

    return _carry(take, state, arrays, _passes(arrays, block))


def each(function: Callable[..., Any], *arrays: Array, block: int | None = None) -> Any:
    """`function(*rows)` for each row of the arrays, with its results stacked.

    With a `block`, the function gets that many rows at a time, and its results are concatenated.
    It may return an array or a tuple of arrays.
    """
    results: list[Any] = []

    def step(*blocks: Array) -> tuple[tuple[()], tuple[Array, ...]]:
        results[:] = [function(*(blocks if block else (rows[0] for rows in blocks)))]
        found = _flat(results[0])
        return (), found if block else tuple(np.expand_dims(array, 0) for array in found)

    _, joined = _scan(step, (), arrays, _passes(arrays, block))
    return _shaped_like(results[0], joined)


def batched(function: Callable[..., Any], *arrays: Array, axis: int = 0) -> Any:
    """`function(*arrays)`, for a function that treats each place on one axis by itself.

    NumPy runs it once on the whole arrays, which is far quicker than `each`. A grid program loops
    over that axis, and gives the function slices of length 1. It must keep the axis in its results.
    As in the other loops, it gets copies.
    """
    if TRACER.get() is None or arrays[0].shape[axis] == 1:
        return function(*map(np.copy, arrays))

    def swapped(value: Any) -> Any:
        return _shaped_like(value, tuple(np.swapaxes(array, 0, axis) for array in _flat(value)))

    return swapped(each(lambda *rows: swapped(function(*swapped(rows))), *swapped(arrays), block=1))


def unrolled(array: Array, axis: int) -> Array:
    """The same values. A grid program will write work on them out, and not loop over that axis."""
    tracer = TRACER.get()
    return tracer.unrolled(array, axis) if tracer else array


def _carry(
    step: Callable[..., State], state: State, arrays: tuple[Array, ...], passes: int
) -> State:
    first = _flat(state)

    def flat_step(*given: Array) -> tuple[tuple[Array, ...], tuple[()]]:
        before, blocks = given[: len(first)], given[len(first) :]
        after = _flat(step(_shaped_like(state, before), *blocks))
        if _types(after) != _types(before):
            raise InputError(
                f"a loop's state must keep its shapes and types, but a step turned "
                f"{_described(before)} into {_described(after)}"
            )
        return after, ()

    last: State = _shaped_like(state, _scan(flat_step, first, arrays, passes)[0])
    return last


def _scan(
    step: Pass, state: tuple[Array, ...], arrays: tuple[Array, ...], passes: int
) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    """Split the arrays into `passes` blocks. Returns the last state, and the results concatenated.

    The step gets copies, so that it may work in place.
    """
    if passes and (tracer := TRACER.get()):
        return tracer.scan(step, state, arrays, passes)
    results = []
    for n in range(passes):
        blocks = (rows[n * len(rows) // passes : (n + 1) * len(rows) // passes] for rows in arrays)
        state, found = step(*(array.copy() for array in (*state, *blocks)))
        results.append(found)
    return tuple(array.copy() for array in state), tuple(
        map(np.concatenate, zip(*results, strict=True))
    )


def _passes(arrays: tuple[Array, ...], block: int | None) -> int:
    lengths = sorted({len(rows) for rows in arrays})
    if len(lengths) != 1 or not lengths[0]:
        raise InputError(f"a loop needs arrays of one length, at least 1, not of lengths {lengths}")
    if block is not None and (block < 1 or lengths[0] % block):
        raise InputError(f"block must divide the {lengths[0]:,} rows, and {block} does not")
    return lengths[0] // (block or 1)


def _flat(value: Any) -> tuple[Array, ...]:
    arrays = value if isinstance(value, tuple) else (value,)
    for array in arrays:
        if not hasattr(array, "dtype"):
            raise InputError(
                f"a loop carries and returns arrays, or one tuple of arrays, not a "
                f"{type(array).__name__}; for one number, write np.float32(...)"
            )
    return arrays


def _shaped_like(model: Any, arrays: tuple[Array, ...]) -> Any:
    """The inverse of `_flat`. A named tuple keeps its class."""
    return getattr(model, "_make", tuple)(arrays) if isinstance(model, tuple) else arrays[0]


def _types(arrays: tuple[Array, ...]) -> list[tuple[Any, ...]]:
    return [(array.dtype, array.shape) for array in arrays]


def _described(arrays: tuple[Array, ...]) -> str:
    return ", ".join(f"{dtype} {shape}" for dtype, shape in _types(arrays))
