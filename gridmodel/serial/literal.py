"""The definition of a serialized program's result and price: one access at a time, in order.

It is slow, and shares only the machine with the verifier, the scorer and the executor, which are
checked against it. It takes a listing of legal form, and finds for itself a word that is out of
bounds or unwritten.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sutro_check.base.arrays import Outputs, Uint32s
from sutro_check.errors import InputError
from sutro_check.gridmodel import machine
from sutro_check.gridmodel.machine import COLUMNS, OPS, ROWS
from sutro_check.gridmodel.serial.nodes import Instruction, Loop, Node, Operand, SerialListing

_ISSUER_COLUMN = 125


class Cell(NamedTuple):
    i: int
    j: int
    d: int
    u: int
    v: int

    @property
    def links(self) -> int:
        return abs(self.i - _ISSUER_COLUMN) + self.j


class LiteralRun:
    """Runs the listing on the tape. Its attributes are what the run did."""

    @np.errstate(all="ignore")
    def __init__(self, listing: SerialListing, tape: Uint32s) -> None:
        free = _free_cells()
        self.cells = {r.name: list(itertools.islice(free, r.words)) for r in listing.regions}
        self.components: dict[str, Counter[str]] = defaultdict(Counter)
        self.read_distances: Counter[int] = Counter()
        self.instructions: Counter[str] = Counter()
        self._memory: dict[Cell, np.uint32] = {}
        self._input = iter(tape)
        self._output: list[np.uint32] = []
        self._block(listing.body, {}, "")

    @property
    def outputs(self) -> Outputs:
        regions = {
            name: np.array([self._memory.get(cell, 0) for cell in cells], np.uint32)
            for name, cells in self.cells.items()
        }
        return regions | {"labels": np.array(self._output, np.uint32)}

    def total(self, key: str) -> int:
        """The run's whole "energy_fj" or "cycles"."""
        return sum(component[key] for component in self.components.values())

    def _block(self, body: tuple[Node, ...], variables: dict[str, int], prefix: str) -> None:
        for position, node in enumerate(body):
            place = f"{prefix}body[{position}]."
            if isinstance(node, Loop):
                for step in range(node.count):
                    self._block(node.body, variables | {node.loop: (node.start or 0) + step}, place)
            else:
                self._execute(node, variables, place)
                self.instructions[node.op] += 1

    def _execute(self, node: Instruction, variables: dict[str, int], place: str) -> None:
        sources = []
        for slot, operand in enumerate(node.src or ()):
            cell = self._cell(operand, variables, f"{place}src[{slot}]")
            if cell not in self._memory:
                raise InputError(f"{place}src[{slot}]: reads an unwritten word")
            self._read(cell, "output_sources" if node.op == "send" else "reads")
            sources.append(self._memory[cell])
        if not node.dst:
            self._send(*sources)
            return
        cell = self._cell(node.dst, variables, f"{place}dst")
        if result := OPS[node.op].result:
            self._memory[cell] = result(*sources)
        elif node.op == "cmp":
            self._memory[cell] = machine.compare(node.predicate or "lt", *sources)
        else:
            self._memory[cell] = self._recv() if node.op == "recv" else np.uint32(node.imm or 0)
        self._write(cell, "input_destinations" if node.op == "recv" else "writes")

    def _cell(self, operand: Operand, variables: dict[str, int], place: str) -> Cell:
        terms = (operand.coefficients or {}).items()
        word = (operand.offset or 0) + sum(factor * variables[name] for name, factor in terms)
        if not 0 <= word < len(self.cells[operand.region]):
            raise InputError(f"{place}: reaches outside its region")
        return self.cells[operand.region][word]

    def _recv(self) -> np.uint32:
        stage = _stage(self.instructions["recv"])
        self._tape(stage, "input_stage_and_tape")
        self._read(stage, "input_stage_and_tape")
        return np.uint32(next(self._input))

    def _send(self, word: np.uint32) -> None:
        stage = _stage(self.instructions["send"])
        self._write(stage, "output_stage_and_tape")
        self._tape(stage, "output_stage_and_tape")
        self.read_distances[stage.d] += 1
        self._output.append(word)

    def _read(self, cell: Cell, component: str) -> None:
        self.read_distances[machine.hops(cell.links, cell.d)] += 1
        self._access(cell, component, machine.read_cycles(cell.links))

    def _write(self, cell: Cell, component: str) -> None:
        self._access(cell, component, machine.write_cycles(cell.links))

    def _access(self, cell: Cell, component: str, cycles: int) -> None:
        energy_fj = machine.access_energy_fj(cell.links, cell.d)
        self.components[component].update(energy_fj=energy_fj, cycles=cycles)
        if not component.endswith("tape"):
            self.components[component]["scratch_accesses"] += 1

    def _tape(self, stage: Cell, component: str) -> None:
        self.components[component].update(
            energy_fj=machine.tape_energy_fj(stage.j, stage.d),
            cycles=machine.tape_cycles(stage.j),
            tape_instructions=1,
        )


def _stage(tape_word: int) -> Cell:
    return Cell(tape_word % COLUMNS, 0, d=32, u=64, v=31)


def _free_cells() -> Iterator[Cell]:
    """Tiles by `(links, j, i)`, and their cells by `(d, u, v)`, but for the stages."""
    for links in range(_ISSUER_COLUMN + ROWS):
        for j in range(min(links + 1, ROWS)):
            sides = {_ISSUER_COLUMN - (links - j), _ISSUER_COLUMN + (links - j)}
            for i in sorted(sides & set(range(COLUMNS))):
                cells = (Cell(i, j, *row.tolist()) for row in machine.cells())
                yield from (cell for cell in cells if cell != _stage(i))
