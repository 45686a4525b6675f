"""Writing a serialized program as Python that reads like its mathematics."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec import UNSET

from sutro_check.base.arrays import Array
from sutro_check.errors import InputError
from sutro_check.gridmodel.instructions import Instructions, Raw, Value, bits_of
from sutro_check.gridmodel.serial.nodes import Instruction, Listing, Loop, Node, Operand, Region
from sutro_check.gridmodel.serial.program import SerialProgram
from sutro_check.gridmodel.views import Index, Variable, View, whole_number


class Builder(Instructions[View]):
    """Collects regions and instructions. Regions declared first lie nearest the processor."""

    def __init__(self) -> None:
        self._regions: dict[str, Region] = {}
        self._constants: dict[int, View] = {}
        self._bodies: list[list[Node]] = [[]]
        self._open: list[Variable] = []
        self._names = (f"i{number}" for number in itertools.count())

    def region(self, name: str, *shape: int) -> View:
        """A row-major array of words; with no shape, a single word."""
        view = View.whole(name, tuple(map(whole_number, shape)))
        if name in self._regions:
            raise InputError(f"there is already a region named {name!r}")
        if min(shape, default=0) < 0:
            raise InputError(f"region {name!r} has a negative length in its shape, {shape}")
        self._regions[name] = Region(name, view.size)
        return view

    def constant(self, value: Value) -> View:
        """Set before all else, and placed ahead of the first region of more than one word.

        Each is a region of its own, so that `tune` can place it by how often it is read.
        """
        bits = bits_of(value)
        if bits not in self._constants:
            shown = f"raw {bits:#x}" if isinstance(value, Raw) else str(np.float32(value))
            self._constants[bits] = self.region(f"={shown}")
        return self._constants[bits]

    def loop(self, count: int) -> Iterator[Index | int]:
        """`for i in p.loop(count)` runs its Python body once, and makes it the loop's body."""
        variable = Variable(next(self._names), whole_number(count))
        self._open.append(variable)
        self._bodies.append([])
        yield Index(0, ((variable, 1),))
        if self._open.pop() is not variable:
            raise InputError(_LEFT_EARLY)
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
            raise InputError(f"{values.shape} values can't fill {view.region} {view.shape}")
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

    def build(self, **metadata: Any) -> SerialProgram:
        """The finished program, verified."""
        if self._open:
            raise InputError(_LEFT_EARLY)
        constants = (
            Instruction("set", self._operand(word), imm=bits)
            for bits, word in self._constants.items()
        )
        body = (*constants, *self._bodies[0])
        pooled = {word.region: self._regions[word.region] for word in self._constants.values()}
        own = [region for name, region in self._regions.items() if name not in pooled]
        scalars = list(itertools.takewhile(lambda region: region.words == 1, own))
        regions = (*scalars, *pooled.values(), *own[len(scalars) :])
        return SerialProgram(Listing(regions, body, {"metadata": metadata}))

    def _operand(self, word: View) -> Operand:
        if not isinstance(word, View):
            raise InputError(f"an operand is a word of a region, not {word!r}")
        if word.shape:
            raise InputError(f"an operand is one word, not {word.shape} words of {word.region}")
        if not isinstance(word.offset, Index):
            return Operand(word.region, word.offset, {})
        if any(variable not in self._open for variable, _ in word.offset.terms):
            raise InputError(f"{word.region} is indexed by the variable of a loop that has ended")
        coefficients = {variable.name: coefficient for variable, coefficient in word.offset.terms}
        return Operand(word.region, word.offset.constant, coefficients)


_LEFT_EARLY = "a p.loop was left by break or return; every pass runs the whole body"
