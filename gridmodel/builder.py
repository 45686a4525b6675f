"""Writing a serialized program as Python that reads like its mathematics."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from msgspec import UNSET

from sutro_check.base.arrays import Array
from sutro_check.gridmodel.indexing import Index, Variable, View, whole_number
from sutro_check.gridmodel.instructions import Instructions, Raw, Value, bits_of
from sutro_check.gridmodel.lines import author_line, fault
from sutro_check.gridmodel.serial.acceptance import acceptable
from sutro_check.gridmodel.serial.nodes import (
    Instruction,
    Loop,
    Node,
    Operand,
    Region,
    SerialListing,
    among_scalars,
)
from sutro_check.gridmodel.serial.program import SerialProgram


class Builder(Instructions[View]):
    """Collects regions and instructions. Regions declared first lie nearest the processor."""

    def __init__(self) -> None:
        self._regions: dict[str, Region] = {}
        self._constants: dict[int, View] = {}
        self._bodies: list[list[Node]] = [[]]
        self._open: list[Variable] = []
        self._names = (f"i{number}" for number in itertools.count())
        self._lines: list[str] = []
        self._constant_lines: list[str] = []
        self._given_line: str | None = None

    @contextmanager
    def at(self, line: str) -> Iterator[None]:
        """`with p.at("learner.py:97"):` credits instructions to that line, and not the caller's."""
        outer, self._given_line = self._given_line, line
        try:
            yield
        finally:
            self._given_line = outer

    def region(self, name: str, *shape: int) -> View:
        """A row-major array of words; with no shape, a single word."""
        view = View.whole(name, tuple(map(whole_number, shape)))
        if name in self._regions:
            raise fault(f"there is already a region named {name!r}")
        if min(shape, default=0) < 0:
            raise fault(f"region {name!r} has a negative length in its shape, {shape}")
        self._regions[name] = Region(name, view.size)
        return view

    def constant(self, value: Value) -> View:
        """A word that holds `value`. The program sets it first, and places it before the arrays.

        Each is a region of its own, so that `tune` can place it by how often it is read.
        """
        bits = bits_of(value)
        if bits not in self._constants:
            shown = f"raw {bits:#x}" if isinstance(value, Raw) else str(np.float32(value))
            self._constants[bits] = self.region(f"={shown}")
            self._constant_lines.append(self._given_line or author_line())
        return self._constants[bits]

    def loop(self, count: int) -> Iterator[Index | int]:
        """`for i in p.loop(count)` runs its Python body once, and makes it the loop's body."""
        variable = Variable(next(self._names), whole_number(count))
        self._open.append(variable)
        self._bodies.append([])
        yield Index(0, ((variable, 1),))
        if self._open.pop() is not variable:
            raise fault(_LEFT_EARLY)
        body = tuple(self._bodies.pop())
        self._bodies[-1].append(Loop(variable.name, variable.count, body, start=0))

    def each(self, view: View) -> Iterator[View]:
        """`for word in p.each(view)`: a loop over its words, in row-major order."""
        return (view[indices] for indices in self.loops(*view.shape))

    def fill(self, view: View, values: Value | Array) -> View:
        """`set` every word: to one value in a loop, or one by one to an array's values."""
        if not isinstance(values, np.ndarray):
            for word in self.each(view):
                self.set(word, values)
        elif values.shape != view.shape:
            raise fault(f"{values.shape} values can't fill {view.region} {view.shape}")
        else:
            for indices, value in np.ndenumerate(values):
                self.set(view[indices], value)
        return view

    def emit(
        self,
        op: str,
        dst: View | None,
        src: tuple[View, ...],
        imm: int | None = None,
        predicate: str | None = None,
    ) -> None:
        self._bodies[-1].append(
            Instruction(
                op,
                dst=UNSET if dst is None else self._operand(dst),
                src=tuple(map(self._operand, src)) if imm is None else UNSET,
                imm=UNSET if imm is None else imm,
                predicate=UNSET if predicate in (None, "lt") else str(predicate),
            )
        )
        self._lines.append(self._given_line or author_line())

    def build(self, *, for_upstream: bool = True, **metadata: Any) -> SerialProgram:
        """The finished program, verified. `for_upstream` makes it acceptable to upstream."""
        if self._open:
            raise fault(_LEFT_EARLY)
        constants = (
            Instruction("set", self._operand(word), imm=bits)
            for bits, word in self._constants.items()
        )
        body = (*constants, *self._bodies[0])
        pooled = {word.region: self._regions[word.region] for word in self._constants.values()}
        own = [region for name, region in self._regions.items() if name not in pooled]
        regions = among_scalars(own, list(pooled.values()))
        lines = (*self._constant_lines, *self._lines)
        program = SerialProgram(SerialListing(regions, body, {"metadata": metadata}, lines))
        return acceptable(program) if for_upstream else program

    def _operand(self, word: View) -> Operand:
        if not isinstance(word, View):
            raise fault(f"an operand is a word of a region, not {word!r}")
        if word.shape:
            raise fault(f"an operand is one word, not {word.shape} words of {word.region}")
        if not isinstance(word.offset, Index):
            return Operand(word.region, word.offset, {})
        if any(variable not in self._open for variable, _ in word.offset.terms):
            raise fault(f"{word.region} is indexed by the variable of a loop that has ended")
        coefficients = {variable.name: coefficient for variable, coefficient in word.offset.terms}
        return Operand(word.region, word.offset.constant, coefficients)


_LEFT_EARLY = "a p.loop was left by break or return; every pass runs the whole body"
