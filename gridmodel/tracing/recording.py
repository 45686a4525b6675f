"""The state of a trace while the author's function runs: its graph, decoys and array aliasing."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sutro_check.base.arrays import Array, Ints
from sutro_check.gridmodel.lines import author_line, fault
from sutro_check.gridmodel.tracing import advice
from sutro_check.gridmodel.tracing.graph import Graph, Scope
from sutro_check.tiers import CLASSES


@dataclass
class Recording:
    """One run of the author's function.

    A later run checks the first. It sets one of these flags, and must make the same graph.
    """

    other_decoys: bool = False
    rehearses: bool = False
    """Whether each loop's body is first run once and discarded, to reveal Python side effects."""
    graph: Graph = field(default_factory=Graph)
    decoys: list["Decoy"] = field(default_factory=list)

    def decoy_for(self, labels: Any) -> Ints:
        """Makes up labels to give NumPy in place of the traced ones.

        They are shuffled and have every class at least twice, so that no unrelated array has their
        pattern. By default they are balanced. With `other_decoys` they differ from those in every
        row, and are mostly of one class, so that whatever NumPy counts or finds in them comes out
        differently.
        """
        twice = np.arange(2 * CLASSES) % CLASSES
        if len(labels) < len(twice):
            raise fault(advice.LABELS_AS_CONSTANTS)
        rest, last = np.arange(len(labels) - len(twice)) % CLASSES, CLASSES - 1
        if self.other_decoys:
            twice, rest = np.roll(twice, 1), np.where(rest < last - 1, last, 0)
        pattern = np.random.default_rng(len(self.decoys)).permutation(np.append(twice, rest))
        self.decoys.append(Decoy(pattern, labels, author_line()))
        return pattern


@dataclass
class Decoy:
    """Made-up labels, which NumPy was given in place of the traced ones.

    NumPy doesn't tell the tracer of `table[labels]` when `table` is a plain array. But the result's
    rows repeat in the decoy's pattern. When `lift` sees that pattern, it recovers the table and
    looks the real labels up in it.
    """

    pattern: Ints
    labels: Any
    """The traced array."""
    line: str
    found: bool = False

    def one_of_each(self, rows: Array) -> Ints | None:
        """The index of one row for each class, if `rows` is `table[pattern]` for some table."""
        first = np.unique(self.pattern, return_index=True)[1]
        fits = len(rows) == len(self.pattern) and (rows[first][self.pattern] == rows).all()
        return first if fits else None

    def shows_in(self, array: Array) -> bool:
        """Whether the array varies along some axis in this pattern."""
        axes = (np.moveaxis(array, axis, 0) for axis in range(array.ndim))
        return any(self.one_of_each(rows) is not None and (rows != rows[0]).any() for rows in axes)


RECORDING: ContextVar[Recording] = ContextVar("recording")


def graph() -> Graph:
    if (recording := RECORDING.get(None)) is None:
        raise fault("a traced array can't be used after gridmodel.trace has returned")
    return recording.graph


@dataclass(eq=False)
class Buffer:
    """The identity of an array's memory, which its views share. It detects aliased writes.

    A view that picks or regroups rows has nodes of its own, so it is only a *snapshot*. So is a
    result that NumPy may or may not copy. Once either a snapshot or its base is written to, the
    other is stale, and to use that one is an error.
    """

    scope: Scope = field(default_factory=lambda: graph().open[-1])
    base: "Buffer | None" = None
    base_writes: int = 0
    writes: int = 0
    superseded: bool = False

    @property
    def stale(self) -> bool:
        base = self.base
        return self.superseded or bool(base and (base.writes != self.base_writes or base.stale))

    def snapshot(self) -> "Buffer":
        return Buffer(base=self, base_writes=self.writes)

    def note_write(self) -> None:
        if self.scope is not graph().open[-1]:
            raise fault(advice.OUTER_WRITE)
        self.writes += 1
        if self.base:
            self.base.note_write()
            self.base.superseded, self.base = True, None
