"""What is kept track of while the author's function runs: its graph, and its arrays' views."""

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
    """One run of the author's function."""

    seed: int
    graph: Graph = field(default_factory=Graph)
    decoys: list["Decoy"] = field(default_factory=list)

    def decoy_for(self, labels: Any) -> Ints:
        """Random labels that have every class at least twice, so that no other array fits them."""
        twice = np.arange(2 * CLASSES) % CLASSES
        if len(labels) < len(twice):
            raise fault(advice.LABELS_AS_CONSTANTS)
        generator = np.random.default_rng([self.seed, len(self.decoys)])
        others = generator.integers(CLASSES, size=len(labels) - len(twice))
        pattern = generator.permutation(np.append(twice, others))
        self.decoys.append(Decoy(pattern, labels, author_line()))
        return pattern


@dataclass
class Decoy:
    """Made-up labels, which NumPy was given in place of the traced ones.

    `table[labels]` has no dispatch when `table` is a plain array. But its result repeats the
    decoy's pattern, and when `lift` sees that, it looks the real labels up in the same table.
    """

    pattern: Ints
    labels: Any
    """The traced array."""
    line: str
    found: bool = False

    def one_of_each(self, rows: Array) -> Ints | None:
        """If the rows are those of a table, in this pattern: a row for each class."""
        first = np.unique(self.pattern, return_index=True)[1]
        fits = len(rows) == len(self.pattern) and (rows[first][self.pattern] == rows).all()
        return first if fits else None


RECORDING: ContextVar[Recording] = ContextVar("recording")


def graph() -> Graph:
    if (recording := RECORDING.get(None)) is None:
        raise fault("a traced array can't be used after gridmodel.trace has returned")
    return recording.graph


@dataclass(eq=False)
class Buffer:
    """What an array shares with its views.

    A view that picks or regroups rows has nodes of its own, so it is only a *snapshot*. Once either
    it or its base is written to, the other is stale, and to use that one is an error.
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
