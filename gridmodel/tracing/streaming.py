"""Turning reads of the input into `recv`s.

The tape is cut into stretches of rows, and one loop receives each. Where a stretch has one reader
that goes through it in order, that reader's own loop receives it, and no word waits in memory.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from sutro_check.gridmodel.tracing.graph import Graph, Node, Origin, Piece, Scope, Subscript
from sutro_check.gridmodel.tracing.pruning import in_order


class Part(NamedTuple):
    """The training images, their labels or the test images."""

    columns: list[Node]
    """A `tape` node for each word of a row."""
    rows: int


@dataclass
class _Readers:
    """`get`s whose rows overlap, from `first` up to `end`."""

    first: int
    end: int
    gets: list[Node]
    last: bool = False
    """Whether nothing further along the tape is read."""


class _Stretch(NamedTuple):
    """A loop that receives `stride` rows in each of its passes."""

    first: int
    passes: int
    stride: int
    gets: list[Node]
    reader: Scope | None = None
    """The loop, if it is the one that holds all the `gets`."""


def streamed(graph: Graph, nodes: list[Node], parts: list[Part]) -> list[Node]:
    """The nodes, with a `recv` for each word of the parts, which are in the tape's order."""
    gets = defaultdict(list)
    for node in nodes:
        if node.op == "get" and node.args[0].op == "tape":
            gets[node.args[0]].append(node)
    made, places = len(graph.nodes), itertools.count()
    received: list[Node] = []
    groups = [
        _overlapping([get for column in part.columns for get in gets[column]]) for part in parts
    ]
    for readers in [readers for own in groups for readers in own][-1:]:
        readers.last = True
    for part, own in zip(parts, groups, strict=True):
        for stretch in _stretches(own, part.rows):
            received += _receive(graph, part, stretch, next(places))
    for order, node in enumerate(received, -len(received)):
        node.order = order
    for node in graph.nodes[made:]:  # each waiting word is stored as soon as it arrives
        if node.op == "column":
            node.order = node.args[0].order = node.args[0].args[0].order + 0.5
    kept = (node for node in nodes if node.op != "tape")
    return in_order(dict.fromkeys([*kept, *graph.nodes[made:]]))


def _overlapping(gets: list[Node]) -> list[_Readers]:
    groups: list[_Readers] = []
    for readers in sorted(map(_reader, gets), key=lambda readers: readers.first):
        # Single rows that are neighbours share a loop too.
        if groups and readers.first < groups[-1].end + (readers.end - readers.first == 1):
            groups[-1].end = max(groups[-1].end, readers.end)
            groups[-1].gets += readers.gets
        else:
            groups.append(readers)
    return groups


def _reader(get: Node) -> _Readers:
    offset, strides = get.index
    reaches = [step * (get.scope.ancestor(n).count - 1) for n, step in enumerate(strides, 1)]
    low, high = (offset + sum(end(0, reach) for reach in reaches) for end in (min, max))
    return _Readers(low, high + 1, [get])


def _stretches(groups: list[_Readers], rows: int) -> Iterator[_Stretch]:
    """Stretches that cover all the rows, in order. One that nothing reads has no `gets`."""
    at = 0
    for readers, limit in zip(groups, [*(each.first for each in groups[1:]), rows], strict=False):
        stretch = _in_step(readers, at, limit)
        stretch = stretch or _Stretch(readers.first, readers.end - readers.first, 1, readers.gets)
        if at < stretch.first:
            yield _Stretch(at, stretch.first - at, 1, [])
        yield stretch
        at = stretch.first + stretch.passes * stretch.stride
    if at < rows:
        yield _Stretch(at, rows - at, 1, [])


def _in_step(readers: _Readers, start: int, limit: int) -> _Stretch | None:
    """A stretch between rows `start` and `limit` that the readers' own loop can receive.

    Each pass then receives the rows that it reads. Returns None if the readers don't go through the
    tape in order.
    """
    scope, strides = readers.gets[0].scope, readers.gets[0].index.strides
    if any((get.scope, get.index.strides) != (scope, strides) for get in readers.gets):
        return None
    # An author's loop can't be split, and may use words from later on the tape. So it receives its
    # own rows only if nothing after them is read.
    if not strides or (scope.ancestor(1).authored and not readers.last):
        return None
    passes = 1
    for depth in range(scope.depth, 0, -1):
        if strides[depth - 1] != passes * strides[-1]:
            return None
        passes *= scope.ancestor(depth).count
    first = max(start, max(get.index.offset for get in readers.gets) - strides[-1] + 1)
    if first > readers.first or first + passes * strides[-1] > limit:
        return None
    return _Stretch(first, passes, strides[-1], readers.gets, scope)


def _receive(graph: Graph, part: Part, stretch: _Stretch, place: int) -> list[Node]:
    """Makes a stretch's `recv`s, in order.

    Each of its `get`s either becomes a `recv`, or reads a column in which the words are stored.
    """
    graph.origin = Origin(part.columns[0].origin.line)
    if not stretch.gets:
        skipping = graph.open[0].child(stretch.passes * len(part.columns))
        return [graph.new("recv", (), skipping, number=place)]
    rows = stretch.reader or graph.rows(stretch.passes)
    in_step = stretch.gets[0].index.strides if stretch.reader else (1,)
    own = {(get.args[0], get.index): get for get in stretch.gets if get.scope is rows}
    words = {}
    for row in range(stretch.first, stretch.first + stretch.stride):
        for column in part.columns:
            node = own.get((column, Subscript(row, in_step))) or graph.new("recv", (), rows)
            node.op, node.args, node.number, node.origin = "recv", (), place, graph.origin
            words[column, row] = node
    stored: dict[Node, Node] = {}
    for get in stretch.gets:
        if get.op == "get":
            if (column := get.args[0]) not in stored:
                piece = Piece(words[column, stretch.first], rows, 0)
                stored[column] = graph.column([piece], stretch.passes, graph.open[0])
            get.args, get.index = (stored[column],), get.index.plus(Subscript(-stretch.first))
    return list(words.values())
