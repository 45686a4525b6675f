"""What a traced function computes, as a graph of operations on single words.

A node inside a loop stands for one word in each pass. Besides the machine's own operations, and
`not`, these are the kinds of node:

    column  an array of words in memory; its arguments are the `put`s that fill it
    tape    a column that the input fills: one pixel of every image, or the labels
    put     writes its argument to a column, or gives a carry its first value
    get     a word of its argument, a column; it is an operand, and takes no instruction
    carry   a loop's state; its arguments are its `put`, and its value for the next pass
    skip    a `recv` of a word that nothing reads
    last    its argument, a carry, after the loop
"""

import itertools
import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from sutro_check.gridmodel.lines import author_line, fault
from sutro_check.gridmodel.machine import OPS

MAX_NODES = 2_500_000
"""Compiling takes about a kilobyte of memory for each node."""
PASSIVE = frozenset({"column", "tape", "get", "carry", "last"})
"""The kinds of node that name a place and take no instruction."""
ZERO, ONE, MINUS_ZERO = 0, 0x3F80_0000, 0x8000_0000

_COMMUTATIVE = frozenset({"add", "mul", "eq"})
_IDENTITY = {"add": MINUS_ZERO, "sub": ZERO, "mul": ONE, "div": ONE}
"""The right operand that leaves every left one as it is. -0.0 + 0.0 is not -0.0."""
_AS_IN_NUMPY = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "lt": operator.lt,
    "eq": operator.eq,
    "not": operator.eq,  # its second argument is False
}
"""Constants are folded by these, and for any other operation by the machine's definition."""


@dataclass(eq=False, slots=True)
class Scope:
    """The whole program, the body of one of the author's loops, or the work on an array's rows.

    Two scopes with the same parent and the same count share their loop counter. So a node of one
    may use a node of the other, and gets that node's value in the same pass.
    """

    parent: "Scope | None" = None
    count: int = 1
    authored: bool = False
    """An author's loop is kept whole. Work on rows may be split among several loops."""
    depth: int = 0

    def child(self, count: int, authored: bool = False) -> "Scope":
        return Scope(self, count, authored, self.depth + 1)

    def ancestor(self, depth: int) -> "Scope":
        return self.parent.ancestor(depth) if self.parent and self.depth > depth else self

    @property
    def counter(self) -> "Subscript":
        return Subscript(0, (0,) * (self.depth - 1) + (1,))


class Subscript(NamedTuple):
    """`offset + Σ stride × counter`, over the enclosing loops from the outermost."""

    offset: int = 0
    strides: tuple[int, ...] = ()
    """The last is never 0, so their number is the depth of the innermost loop that matters."""

    def plus(self, other: "Subscript", times: int = 1) -> "Subscript":
        pairs = itertools.zip_longest(self.strides, other.strides, fillvalue=0)
        strides = [own + times * added for own, added in pairs]
        while strides and not strides[-1]:
            strides.pop()
        return Subscript(self.offset + times * other.offset, tuple(strides))

    def split(self, loop: Scope | None) -> tuple["Subscript", int]:
        """The index in a loop's first pass, and how far each pass moves it."""
        if loop is None or len(self.strides) < loop.depth:
            return self, 0
        return self.plus(loop.counter, -self.strides[-1]), self.strides[-1]


FIRST = Subscript()


@dataclass(eq=False, slots=True)
class Origin:
    """The operation on arrays that made a node. Words of one origin are kept side by side."""

    line: str


@dataclass(eq=False, slots=True, repr=False)
class Node:
    op: str
    args: tuple["Node", ...]
    scope: Scope
    origin: Origin
    order: float
    """A sort key that rises in the order of tracing. Only a carry comes before an argument."""
    number: int = 0
    """The bits of a `set`, the length of a column, or a `recv`'s place among the tape's loops."""
    index: Subscript = FIRST
    """Which word a `get` or a `put` means."""
    target: "Node | None" = None
    """The column or carry that a `put` writes to."""


class Piece(NamedTuple):
    """Part of a column: one word, or with `rows` a word from each pass of that loop."""

    node: Node
    rows: Scope | None
    start: int
    stride: int = 1


@dataclass
class Graph:
    """Makes nodes. It merges common subexpressions, and hoists each node out of loops if it can."""

    open: list[Scope] = field(default_factory=lambda: [Scope()])
    """The whole program, and then the author's loops that are being traced."""
    origin: Origin = field(default_factory=lambda: Origin(""))
    nodes: list[Node] = field(default_factory=list)
    _known: dict[Any, Any] = field(default_factory=dict)

    def begin_origin(self, words: int = 0) -> None:
        """Starts an array operation that may make `words` nodes. Raises if that is too many."""
        if len(self.nodes) + words > MAX_NODES:
            raise fault(
                f"written out, the program passes {MAX_NODES:,} operations; turn a Python loop, or "
                "a long axis other than the rows, into a loop with sutro_check.reference.loops"
            )
        self.origin = Origin(author_line())

    @contextmanager
    def discarding(self) -> Iterator[None]:
        """Forget the nodes that are made inside this block."""
        origin, nodes, known = self.origin, len(self.nodes), len(self._known)
        yield
        self.origin = origin
        del self.nodes[nodes:]
        while len(self._known) > known:
            self._known.popitem()

    def rows(self, count: int) -> Scope:
        """The scope of work on that many rows, in the loop that is being traced."""
        key = self.open[-1], count
        if key not in self._known:
            self._known[key] = self.open[-1].child(count)
        scope: Scope = self._known[key]
        return scope

    def new(self, op: str, args: tuple[Node, ...], scope: Scope, **details: Any) -> Node:
        self.nodes.append(Node(op, args, scope, self.origin, len(self.nodes), **details))
        return self.nodes[-1]

    def constant(self, bits: int) -> Node:
        if bits not in self._known:
            self._known[bits] = self.new("set", (), self.open[0], number=bits)
        node: Node = self._known[bits]
        return node

    def apply(self, op: str, *args: Node) -> Node:
        """One of the machine's operations, or `not`."""
        if op == "select" and args[0].op == "not":
            args = args[0].args[0], args[2], args[1]
        if simpler := self._simplified(op, args):
            return simpler
        scope = args[0].scope
        for arg in args:
            if arg.scope.depth > scope.depth:
                scope = arg.scope
        scope = self._open_at(scope.depth, scope.count)
        key = (
            op,
            scope,
            args[::-1] if op in _COMMUTATIVE and args[0].order > args[1].order else args,
        )
        if key not in self._known:
            self._known[key] = self.new(op, args, scope)
        node: Node = self._known[key]
        return node

    def get(self, column: Node, index: Subscript, rows: Scope | None = None) -> Node:
        scope = self._open_at(
            max(column.scope.depth, len(index.strides)), rows.count if rows else 1
        )
        key = column, scope, index
        if key not in self._known:
            self._known[key] = self.new("get", (column,), scope, index=index)
        node: Node = self._known[key]
        return node

    def put(self, target: Node | None, value: Node, scope: Scope, index: Subscript) -> Node:
        if value.op == "set":  # one of its own, which can then be `set` straight into the target
            value = self.new("set", (), scope, number=value.number)
        return self.new("put", (value,), scope, index=index, target=target)

    def at(self, node: Node, loop: Scope, row: Subscript, rows: Scope | None = None) -> Node:
        """The value that a node has in pass `row` of `loop`, which holds it."""
        if node.scope.depth < loop.depth:
            return node
        if node.op == "get" and node.args[0].scope.depth < loop.depth:
            first, stride = node.index.split(loop)
            return self.get(node.args[0], first.plus(row, stride), rows)
        key = node, "stored"
        if key not in self._known:
            scope = loop.ancestor(loop.depth - 1)
            self._known[key] = self.column([Piece(node, loop, 0)], loop.count, scope)
        return self.get(self._known[key], row, rows)

    def join(self, pieces: Sequence[Piece], length: int) -> Node:
        """A node for `length` rows, which the pieces supply between them."""
        rows, first = self.rows(length), pieces[0].node
        if first.scope.depth < rows.depth and all(piece.node is first for piece in pieces):
            return first
        if found := self._evenly_spaced(pieces, rows):
            return found
        depth = max(each.rows.depth - 1 if each.rows else each.node.scope.depth for each in pieces)
        key = self.open[depth], *pieces
        if key not in self._known:
            self._known[key] = self.column(pieces, length, self.open[depth])
        return self.get(self._known[key], rows.counter, rows)

    def column(
        self, pieces: Sequence[Piece], length: int, scope: Scope, shift: Subscript | None = None
    ) -> Node:
        """A new column. Each piece's start is moved by `shift`."""
        column = Node("column", (), scope, self.origin, 0, number=length)
        puts = []
        for node, rows, start, stride in pieces:
            first = Subscript(start).plus(shift) if shift else Subscript(start)
            if rows is None:
                puts.append(self.put(column, node, scope, first))
            elif _is_whole_column(node, rows):  # write its words here too, and save copying them
                for put in node.args[0].args:
                    puts.append(replace(put, index=first.plus(put.index, stride), target=column))
            else:
                puts.append(self.put(column, node, rows, first.plus(rows.counter, stride)))
        column.args, column.order = tuple(puts), len(self.nodes)
        self.nodes.append(column)
        return column

    def _open_at(self, depth: int, count: int) -> Scope:
        return self.open[depth] if depth < len(self.open) else self.rows(count)

    def _evenly_spaced(self, pieces: Sequence[Piece], rows: Scope) -> Node | None:
        """If the pieces already lie in one column at equal steps, a `get` from there."""
        source = pieces[0].node.args[:1]
        if any(piece.node.op != "get" or piece.node.args != source for piece in pieces):
            return None
        if len(pieces) < 2 or source[0].scope not in self.open:
            return None
        places = [piece.node.index.split(piece.rows) for piece in pieces]
        spacing = (places[1][0].offset - places[0][0].offset) // (pieces[1].start - pieces[0].start)
        origin = places[0][0].plus(Subscript(spacing), -pieces[0].start)
        for piece, (first, stride) in zip(pieces, places, strict=True):
            moves = spacing * piece.stride if piece.rows else 0
            if (first, stride) != (origin.plus(Subscript(spacing), piece.start), moves):
                return None
        return self.get(source[0], origin.plus(rows.counter, spacing), rows)

    def _simplified(self, op: str, args: tuple[Node, ...]) -> Node | None:
        """Constant folding and identities: a simpler node with the same bits, or None."""
        first, last = args[0], args[-1]
        if op == "select":
            if first.op == "set":
                return args[1] if first.number else last
            if args[1].op == last.op == "set" and (args[1].number, last.number) == (1, 0):
                return first
            return last if args[1] is last else None
        if first.op == "set" and all(arg.op == "set" for arg in args):
            return self.constant(_folded(op, *(arg.number for arg in args)))
        if op == "not" and first.op == "not":
            return first.args[0]
        if last.op == "set" and last.number == _IDENTITY.get(op):
            return first
        if first.op == "set" and op in _COMMUTATIVE and first.number == _IDENTITY.get(op):
            return last
        return None


def _is_whole_column(node: Node, rows: Scope) -> bool:
    if node.op != "get" or node.index != rows.counter:
        return False
    column = node.args[0]
    return column.op == "column" and column.number == rows.count and column.scope is rows.parent


@np.errstate(all="ignore")
def _folded(op: str, *words: int) -> int:
    sources = np.array(words, np.uint32)
    if op not in _AS_IN_NUMPY and (definition := OPS[op].result):
        return int(definition(*sources))
    result = _AS_IN_NUMPY[op](*sources.view(np.float32))
    return int(result if result.dtype == bool else result.view(np.uint32))
