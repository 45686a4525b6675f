"""Reading and assigning to parts of traced arrays."""

import operator
from collections import Counter
from typing import Any

import numpy as np

from sutro_check.gridmodel.lines import fault
from sutro_check.gridmodel.tracing import advice
from sutro_check.gridmodel.tracing.arrays import Traced, implements, lift
from sutro_check.gridmodel.tracing.graph import Subscript
from sutro_check.gridmodel.tracing.recording import Buffer, graph
from sutro_check.gridmodel.tracing.shapes import broadcast_to, hollow

MANY_ROWS = 256
"""Indexing by a constant array, as in a shuffle, gives a looped axis from this many rows up."""


@implements(operator.getitem)
def getitem(x: Traced, key: Any) -> Traced:
    x = lift(x)
    if isinstance(key, Traced) and key.dtype.kind in "iu":
        return _looked_up(x.looped(None), key)
    entries = _constant_entries(key)
    if x.rows is None:
        found = x.nodes[entries]
        return x.view(found if isinstance(found, np.ndarray) else np.array(found), None)
    chosen, others = _part_for_axis(entries, x)
    if not isinstance(chosen, slice):
        flat = x.written_out(entries)
        is_scalar = not flat.ndim and not any(entry is ... for entry in entries)
        if is_scalar or any(np.ndim(entry) for entry in entries):
            flat = flat.looped(0) if flat.ndim and len(flat) >= MANY_ROWS else flat
            flat.buffer = Buffer()  # NumPy copies here too
        return flat
    view, rows = x.view(x.nodes[others], _axis_after(x, others)), range(x.rows.count)[chosen]
    if rows == range(x.rows.count):
        return view
    if len(rows) < 2:
        return view.written_out((slice(None),) * (view.axis or 0) + (chosen,))
    return view.at(
        Subscript(rows.start).plus(graph().rows(len(rows)).counter, rows.step), len(rows)
    )


@implements(operator.setitem)
def setitem(x: Traced, key: Any, value: Any) -> None:
    lift(x)
    new: Any = lift(value, x.dtype)
    if isinstance(key, Traced) and key.dtype == bool and not new.ndim:
        key, new = ..., np.where(key[(..., *[np.newaxis] * (x.ndim - key.ndim))], new, x)
    entries, axis = _constant_entries(key), None
    shape = np.shape(hollow(x.shape)[entries])
    if x.rows:
        chosen, entries = _part_for_axis(entries, x)
        if not isinstance(chosen, slice) or range(x.rows.count)[chosen] != range(x.rows.count):
            raise fault(advice.SOME_ROWS)
        axis = _axis_after(x, entries)
    while new.ndim > len(shape) and len(new) == 1:
        new = new[0]
    nodes = broadcast_to(new, shape).looped(axis).nodes
    x.buffer.note_write()
    x.nodes[entries] = nodes[()]


def _constant_entries(key: Any) -> tuple[Any, ...]:
    """One entry for each axis that the key names, and one for each `None` or `...`."""
    entries: list[Any] = []
    for entry in key if isinstance(key, tuple) else (key,):
        if isinstance(entry, Traced):
            raise fault(advice.MASK if entry.dtype == bool else advice.DATA_INDEX)
        is_mask = isinstance(entry, list | np.ndarray) and np.asarray(entry).dtype == bool
        entries += np.nonzero(entry) if is_mask else [entry]
    return tuple(entries)


def _part_for_axis(entries: tuple[Any, ...], x: Traced) -> tuple[Any, tuple[Any, ...]]:
    """The entry that falls on the looped axis, and the key with `:` in its place."""
    unnamed = x.ndim - sum(entry is not None and entry is not ... for entry in entries)
    axis = 0
    for n, entry in enumerate(entries):
        if entry is ...:
            axis += unnamed
        elif entry is not None:
            if axis == x.axis:
                return entry, (*entries[:n], slice(None), *entries[n + 1 :])
            axis += 1
    return slice(None), entries


def _axis_after(x: Traced, key: tuple[Any, ...]) -> int:
    """The position of the looped axis in `x[key]`, for a key that keeps all of that axis."""
    pairs = zip(hollow(x.shape)[key].shape, hollow(x.nodes.shape)[key].shape, strict=True)
    return [long != short for long, short in pairs].index(True)


def _looked_up(table: Traced, labels: Traced) -> Traced:
    """`table[labels]`, as a chain of `select`s.

    Each word starts as its commonest value in the table, so a word of a one-hot takes one `select`.
    """
    lanes = table.nodes.reshape(len(table), -1).T
    usual = np.fromiter((Counter(lane).most_common(1)[0][0] for lane in lanes), object)
    usual = usual.reshape(table.shape[1:])
    labels = labels[(..., *[np.newaxis] * usual.ndim)]
    found: Any = broadcast_to(
        Traced(usual, table.dtype), labels.shape[: labels.ndim - usual.ndim] + usual.shape
    )
    for label, row in enumerate(table):
        found = np.where(row.nodes != usual, np.where(labels == label, row, found), found)
    return lift(found)
