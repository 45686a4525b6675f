"""NumPy's functions that make, reshape and join arrays, for traced arrays.

Along the axes that are written out they only rearrange nodes, and cost nothing.
"""

import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from sutro_check.base.arrays import Array
from sutro_check.gridmodel.lines import fault
from sutro_check.gridmodel.tracing.arrays import (
    Traced,
    common_dtype,
    implements,
    joined,
    lift,
    longest_loop,
    mapped,
)
from sutro_check.gridmodel.tracing.graph import Piece, Subscript
from sutro_check.gridmodel.tracing.recording import graph


def hollow(shape: Any) -> Array:
    """An array that takes no memory, on which NumPy can check and work out shapes."""
    return np.empty(shape, np.dtype([]))


@implements(np.transpose)
def transpose(x: Traced, axes: Sequence[int] | None = None) -> Traced:
    x = lift(x)
    order = tuple(range(x.ndim))[::-1] if axes is None else normalize_axis_tuple(axes, x.ndim)
    return x.view(x.nodes.transpose(order), None if x.axis is None else order.index(x.axis))


def _permuted(function: Any, x: Traced, *args: Any) -> Traced:
    """Applies a NumPy function that reorders axes.

    It is first run on an empty array of shape (0, 1, 2, …). The result's shape is the permutation.
    """
    return transpose(x, function(hollow(range(x.ndim)), *args).shape)


@implements(np.reshape)
def reshape(x: Traced, shape: Any) -> Traced:
    """`np.reshape`. Splitting axes gives a view, and merging them gives a snapshot.

    That is because NumPy may or may not copy when it merges axes, depending on the array's layout.
    """
    x = lift(x)
    found = _regrouped(x, hollow(x.shape).reshape(shape).shape)
    old, new = ({1, *itertools.accumulate(each.shape, operator.mul)} for each in (x, found))
    return found if old <= new else _perhaps_a_view(found, x)


def _perhaps_a_view(found: Traced, base: Traced) -> Traced:
    return replace(found, buffer=base.buffer.snapshot())


def _regrouped(x: Traced, shape: tuple[int, ...]) -> Traced:
    if x.axis is None or not x.size:
        flat = x.looped(None)
        return flat.view(flat.nodes.reshape(shape), None)
    before, after = math.prod(x.shape[: x.axis]), math.prod(x.shape[x.axis + 1 :])
    long_axes = [
        (axis, math.prod(shape[:axis]), math.prod(shape[axis + 1 :]))
        for axis in range(len(shape))
        if shape[axis] > 1
    ]
    for axis, outer, inner in long_axes:
        narrow = (*shape[:axis], 1, *shape[axis + 1 :])
        if (outer, inner) == (before, after):
            return x.view(x.nodes.reshape(narrow), axis)
        if before % outer == 0 and after % inner == 0:
            nodes = _merged(x, x.nodes.reshape(outer, before // outer, after // inner, inner))
        elif outer == before and inner % after == 0:
            nodes = _in_blocks(x, x.nodes.reshape(before, 1, after), inner // after)
        else:
            continue
        rows = graph().rows(shape[axis])
        return Traced(nodes.reshape(narrow), x.dtype, axis, rows, x.buffer.snapshot())
    return reshape(reshape(x, -1), shape)


def _merged(x: Traced, nodes: Array) -> Array:
    """Merges three axes into one looped axis.

    `nodes` is `(outer, slow, fast, inner)`, and the old looped axis lies between `slow` and `fast`.
    """
    assert x.rows is not None
    rows, (outer, slow, fast, inner) = x.rows, nodes.shape
    starts = [i * rows.count * fast + j for i in range(slow) for j in range(fast)]

    def pieces(lane: Array) -> list[Piece]:
        return [Piece(node, rows, start, fast) for node, start in zip(lane, starts, strict=True)]

    graph().begin_origin(nodes.size)
    lanes = nodes.reshape(outer, slow * fast, inner).swapaxes(1, 2)
    return joined(lanes, pieces, slow * rows.count * fast)


def _in_blocks(x: Traced, nodes: Array, block: int) -> Array:
    """Splits the looped axis, the middle axis of `nodes`, into a loop over written-out blocks."""
    assert x.rows is not None
    g, loop = graph(), x.rows
    rows = g.rows(loop.count // block)
    g.begin_origin(nodes.size * block)
    return mapped(
        lambda node, row: g.at(node, loop, Subscript(int(row)).plus(rows.counter, block), rows),
        nodes,
        np.arange(block)[:, np.newaxis],
    )


@implements(np.concatenate)
def concatenate(arrays: Sequence[Any], axis: int | None = 0) -> Traced:
    if axis is None:
        return concatenate([np.ravel(array) for array in arrays])
    dtype = common_dtype(*arrays)
    parts = [lift(array, dtype) for array in arrays]
    length = np.concatenate([hollow(part.shape) for part in parts], axis).shape[axis]
    axis, looped = normalize_axis_index(axis, parts[0].ndim), longest_loop(parts)
    parts = [part.looped(looped) for part in parts if part.shape[axis] or not length]
    nodes = np.concatenate([part.nodes for part in parts], axis)
    if looped != axis or len(parts) == 1:
        return Traced(nodes, dtype, looped, parts[0].rows)
    starts = [0, *itertools.accumulate(part.shape[axis] for part in parts)]

    def pieces(lane: Array) -> list[Piece]:
        return [Piece(node, parts[n].rows, starts[n]) for n, node in enumerate(lane)]

    graph().begin_origin(nodes.size)
    nodes = joined(np.moveaxis(nodes, axis, -1), pieces, length)
    return Traced(np.expand_dims(nodes, axis), dtype, axis, graph().rows(length))


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any) -> Traced:
    x = lift(array)
    shape = np.broadcast_to(hollow(x.shape), shape).shape
    axis = None if x.axis is None else x.axis + len(shape) - x.ndim
    narrow = [1 if n == axis else length for n, length in enumerate(shape)]
    return x.view(np.broadcast_to(x.nodes, narrow), axis)


@implements(np.copy)
def _copy(x: Traced, order: str = "K") -> Traced:
    x = lift(x)
    graph().begin_origin(x.nodes.size)
    return Traced(x.nodes.copy(), x.dtype, x.axis, x.rows)


@implements(np.full_like)
def _full_like(x: Traced, fill_value: Any, dtype: Any = None, shape: Any = None) -> Traced:
    """`np.full_like`. An axis of the result that is as long as `x`'s looped one is looped too."""
    x = lift(x)
    found = broadcast_to(lift(fill_value, dtype or x.dtype), x.shape if shape is None else shape)
    if x.rows and x.rows.count in found.shape:
        found = found.looped(x.axis if shape is None else found.shape.index(x.rows.count))
    return _copy(found)


@implements(np.pad)
def _pad(x: Any, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Any:
    if mode != "constant" or not np.isscalar(constant_values):
        raise fault("np.pad can be traced only with one constant; use np.concatenate")
    for axis, widths in enumerate(np.broadcast_to(pad_width, (x.ndim, 2))):
        shapes = ((*x.shape[:axis], width, *x.shape[axis + 1 :]) for width in widths)
        before, after = (np.broadcast_to(x.dtype.type(constant_values), each) for each in shapes)
        x = concatenate([before, x, after], axis)
    return x


def _along(axis: int, x: Any, key: Any) -> Any:
    return x[(slice(None),) * normalize_axis_index(axis, x.ndim) + (key,)]


def _indexed(function: Any, x: Any, amount: Any, axis: int | None) -> Any:
    """Applies a function that only rearranges one axis, by running it on that axis's indices."""
    x, axis = (np.ravel(x), 0) if axis is None else (x, axis)
    return _along(axis, x, function(np.arange(x.shape[axis]), amount))


def _roll(x: Any, shift: Any, axis: Any = None) -> Any:
    for amount, along in np.broadcast(shift, axis):
        x = _indexed(np.roll, x, amount, along).reshape(x.shape)
    return x


def _split(function: Any, x: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    runs = function(np.arange(x.shape[axis]), indices_or_sections)
    return [_along(axis, x, slice(run[0], run[-1] + 1) if run.size else slice(0)) for run in runs]


def _flip(x: Any, axis: Any = None) -> Any:
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    return x[tuple(slice(None, None, -1 if n in axes else 1) for n in range(x.ndim))]


def _diagonal(x: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    x = np.moveaxis(x, (axis1, axis2), (-2, -1))
    return _perhaps_a_view(x[(..., *np.nonzero(np.eye(x.shape[-2], x.shape[-1], offset)))], x)


def _lower(x: Any, k: int) -> Array:
    return np.tri(x.shape[-2:][0], x.shape[-1], k, bool)  # a vector stands for a square


def _tile(x: Any, reps: Any) -> Any:
    counts = np.atleast_1d(reps)
    x = x[(np.newaxis,) * (len(counts) - x.ndim)]
    for axis, count in enumerate(counts, -len(counts)):
        x = concatenate([x] * count or [_along(axis, x, slice(0))], axis)
    return x


def _reshaped(function: Any, x: Any, *args: Any) -> Any:
    return np.reshape(x, function(hollow(np.shape(x)), *args).shape)


def _as_columns(x: Any) -> Any:
    return x if np.ndim(x) > 1 else np.reshape(x, (-1, 1))


def _one_tuple(args: tuple[Any, ...]) -> Any:
    """The shape or axes given to an array's method, which takes `(2, 3)` or `2, 3` alike."""
    return args[0] if len(args) == 1 else args


_DEFINITIONS: dict[Any, Any] = {
    np.shape: lambda x: x.shape,
    np.ndim: lambda x: x.ndim,
    np.size: lambda x, axis=None: np.size(hollow(x.shape), axis),
    np.ndarray.reshape: lambda x, *shape: reshape(x, _one_tuple(shape)),
    np.ndarray.transpose: lambda x, *axes: transpose(x, _one_tuple(axes) or None),
    np.ndarray.flatten: lambda x: _copy(reshape(x, -1)),
    np.ravel: lambda x: _perhaps_a_view(reshape(x, -1), x),
    np.expand_dims: lambda x, axis: _reshaped(np.expand_dims, x, axis),
    np.squeeze: lambda x, axis=None: _reshaped(np.squeeze, x, axis),
    np.swapaxes: lambda x, axis1, axis2: _permuted(np.swapaxes, x, axis1, axis2),
    np.moveaxis: lambda x, source, destination: _permuted(np.moveaxis, x, source, destination),
    np.matrix_transpose: partial(_permuted, np.matrix_transpose),
    np.stack: lambda xs, axis=0: concatenate([np.expand_dims(x, axis) for x in xs], axis),
    np.vstack: lambda xs: concatenate([_reshaped(np.atleast_2d, x) for x in xs]),
    np.hstack: lambda xs: concatenate(
        [_reshaped(np.atleast_1d, x) for x in xs], int(np.ndim(xs[0]) > 1)
    ),
    np.column_stack: lambda xs: concatenate([_as_columns(x) for x in xs], 1),
    np.split: partial(_split, np.split),
    np.array_split: partial(_split, np.array_split),
    np.take: lambda x, indices, axis=None: _indexed(np.take, x, indices, axis),
    np.repeat: lambda x, repeats, axis=None: _indexed(np.repeat, x, repeats, axis),
    np.roll: _roll,
    np.tile: _tile,
    np.flip: _flip,
    np.diagonal: _diagonal,
    np.tril: lambda x, k=0: np.where(_lower(x, k), x, x.dtype.type(0)),
    np.triu: lambda x, k=0: np.where(_lower(x, k - 1), x.dtype.type(0), x),
    np.zeros_like: lambda x, dtype=None, shape=None: _full_like(x, 0, dtype, shape),
    np.empty_like: lambda x, dtype=None, shape=None: _full_like(x, 0, dtype, shape),
    np.ones_like: lambda x, dtype=None, shape=None: _full_like(x, 1, dtype, shape),
}
for _function, _definition in _DEFINITIONS.items():
    implements(_function)(_definition)
