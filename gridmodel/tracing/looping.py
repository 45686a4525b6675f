"""The library's loops, sums and matrix products, for traced arrays."""

from typing import Any

import numpy as np

from sutro_check.gridmodel.tracing.arrays import Traced, common_dtype, depends_on_data, lift, mapped
from sutro_check.gridmodel.tracing.graph import Node, Piece, Scope, Subscript
from sutro_check.gridmodel.tracing.recording import RECORDING, Buffer, graph
from sutro_check.reference import loops

MANY_PRODUCTS = 50_000
"""A matrix product with this many terms becomes a loop, even if it has no looped axis."""


class Loops:
    """Implements the protocol `reference.loops.Tracer`."""

    def scan(
        self, step: loops.Pass, state: tuple[Any, ...], arrays: tuple[Any, ...], passes: int
    ) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        if passes == 1:
            after, results = step(*(lift(array).copy() for array in (*state, *arrays)))
            return tuple(lift(x).copy() for x in after), tuple(lift(x).copy() for x in results)
        if (recording := RECORDING.get()).rehearses:
            recording.rehearses = False  # or n nested loops would be traced 2**n times
            with graph().discarding():
                _loop(step, state, arrays, passes)
            recording.rehearses = True
        return _loop(step, state, arrays, passes)

    def unrolled(self, array: Any, axis: int) -> Any:
        if not depends_on_data(array):
            return array
        x = lift(array)
        return x.looped(None) if x.axis == axis % x.ndim else x

    def sum_rows(self, terms: Any) -> Any:
        """`ordered.sum_rows`. Equal sums, as in a symmetric product, are computed once."""
        if not depends_on_data(terms):
            return None
        terms = lift(terms, common_dtype(np.float32(0), terms))
        if terms.axis != 0:
            return sum(terms, np.zeros(terms.shape[1:], np.float32, like=terms))
        places = {node: n for n, node in enumerate(dict.fromkeys(terms.nodes.flat))}
        distinct = Traced(np.fromiter(places, object)[np.newaxis], terms.dtype, 0, terms.rows)
        totals = loops.fold(np.add, np.zeros(len(places), np.float32), distinct)  # type: ignore[arg-type]
        return totals[[places[node] for node in terms.nodes.flat]].reshape(terms.shape[1:])

    def matmul(self, left: Any, right: Any) -> Any:
        if not depends_on_data(left) and not depends_on_data(right):
            return None
        left, right = lift(left), lift(right)
        rolled = not (left.rows or right.rows) and left.size * right.shape[-1] >= MANY_PRODUCTS
        if rolled:
            left = left.looped(left.ndim - (1 if left.shape[-1] > left.shape[-2] else 2))
        products = left[..., np.newaxis] * right[..., np.newaxis, :, :]
        total = self.sum_rows(np.moveaxis(products, -2, 0))
        return total.looped(None).copy() if rolled else total


def _loop(
    step: loops.Pass, state: tuple[Any, ...], arrays: tuple[Any, ...], passes: int
) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """Trace the step once, in a scope of its own, with a carry for each word of the state."""
    g = graph()
    starts = [lift(array).looped(None) for array in state]
    sources = [_Source(lift(array), passes) for array in arrays]

    body = g.open[-1].child(passes, authored=True)
    g.open.append(body)
    carries = [_carried(start, body) for start in starts]
    given = [Traced(carry.copy(), x.dtype) for carry, x in zip(carries, starts, strict=True)]
    after, results = step(*given, *(source.block(body) for source in sources))
    for carry, array in zip(carries, after, strict=True):
        for node, value in zip(carry.flat, lift(array).looped(None).nodes.flat, strict=True):
            node.args = (*node.args, value)
    outputs = [_Output(lift(array), body) for array in results]
    g.open.pop()

    g.begin_origin()
    lasts = [mapped(lambda node: g.new("last", (node,), g.open[-1]), each) for each in carries]
    return (
        tuple(Traced(nodes, x.dtype) for nodes, x in zip(lasts, starts, strict=True)),
        tuple(output.concatenated() for output in outputs),
    )


def _carried(start: Traced, body: Scope) -> Any:
    g = graph()

    def carry(value: Node) -> Node:
        put = g.put(None, value, body.ancestor(body.depth - 1), Subscript())
        put.target = g.new("carry", (put,), body)
        return put.target

    g.begin_origin(start.size)
    return mapped(carry, start.nodes)


class _Source:
    """An array that a loop takes a block of in each pass."""

    def __init__(self, array: Any, passes: int) -> None:
        self.shape, self.axis = (len(array) // passes, *array.shape[1:]), array.axis
        if self.axis:  # it is looped over another axis: loop over both as one
            array = np.moveaxis(array, self.axis, 1)
            array = array.reshape(-1, *array.shape[2:])
        self.rows: Traced = array.looped(0)

    def block(self, body: Scope) -> Any:
        count = len(self.rows) // body.count
        if count == 1:  # the body's counter is the rows' own, so nothing need be stored
            return Traced(self.rows.nodes.copy(), self.rows.dtype)
        block = self.rows.at(graph().rows(count).counter.plus(body.counter, count), count)
        block.buffer = Buffer()
        if not self.axis:
            return block
        both = block.reshape(self.shape[0], self.shape[self.axis], *block.shape[1:])
        return np.moveaxis(both, 1, self.axis)


class _Output:
    """An array that a loop's body returns in each pass.

    If it has no looped axis, its nodes are used as they are, and the passes become its rows. A
    looped axis that is not the first, and has no more rows than the loop has passes, is written out
    first. An array with any other looped axis is stored in columns.
    """

    def __init__(self, array: Traced, body: Scope) -> None:
        shorter = array.axis and array.rows and array.rows.count <= body.count
        self.array, self.body = array.looped(None) if shorter else array, body
        self.nodes = self.array.nodes.copy()
        if rows := self.array.rows:
            g, outside = graph(), body.ancestor(body.depth - 1)
            length, shift = body.count * rows.count, Subscript().plus(body.counter, rows.count)
            g.begin_origin(self.nodes.size)
            self.nodes = mapped(
                lambda node: g.column([Piece(node, rows, 0)], length, outside, shift), self.nodes
            )

    def concatenated(self) -> Any:
        """The results of all the passes, joined on the first axis. Call it after the loop ends."""
        g, x, passes = graph(), self.array, self.body.count
        stacked: Any
        if x.rows is None:
            stacked = Traced(self.nodes[np.newaxis], x.dtype, 0, g.rows(passes))
        else:
            count = x.rows.count * (1 if x.axis else passes)
            rows = g.rows(count)
            for column in self.nodes.flat:
                column.order = len(g.nodes) - 0.5  # after all of the loop that fills it
            g.begin_origin(self.nodes.size * passes)
            starts = np.arange(0, passes * x.rows.count, count).reshape(-1, *[1] * x.ndim)
            nodes = mapped(
                lambda start, column: g.get(column, Subscript(int(start)).plus(rows.counter), rows),
                starts,
                self.nodes,
            )
            stacked = Traced(nodes, x.dtype, (x.axis or 0) + 1, rows)
        found = stacked.reshape(stacked.shape[0] * stacked.shape[1], *x.shape[1:])
        return found.copy()
