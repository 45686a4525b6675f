"""The instruction set as methods: the vocabulary that every kind of builder shares."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar, cast

import numpy as np

from sutro_check.gridmodel.indexing import Index
from sutro_check.gridmodel.lines import fault
from sutro_check.gridmodel.machine import PREDICATES

Word = TypeVar("Word")
"""However a builder names one word of memory."""


@dataclass(frozen=True)
class Raw:
    """A literal given by its 32 bits, such as a class label. A plain number means a float32."""

    bits: int

    def __post_init__(self) -> None:
        if not (isinstance(self.bits, int | np.integer) and 0 <= self.bits < 2**32):
            raise fault(f"a raw word is from 0 to 2**32 - 1, not {self.bits!r:.80}")


Value: TypeAlias = float | np.floating[Any] | np.integer[Any] | Raw
_NUMBER_TYPES = (float, int, np.number, np.bool_)
_VALUE_TYPES = (*_NUMBER_TYPES, Raw)


def bits_of(value: Value) -> int:
    if isinstance(value, Raw):
        return int(value.bits)
    number = value[()] if isinstance(value, np.ndarray) else value  # an array may have no axes
    if not isinstance(number, _NUMBER_TYPES):
        raise fault(f"a literal is one number or a Raw, not {type(value).__name__}")
    return int(np.float32(number).view(np.uint32))


class Instructions(ABC, Generic[Word]):
    """Each method takes its destination first, and returns it.

    A source is a word or a literal. A literal is read from a word that `constant` sets once.
    """

    @abstractmethod
    def emit(
        self,
        op: str,
        dst: Word | None,
        src: tuple[Word, ...],
        imm: int | None = None,
        predicate: str | None = None,
    ) -> None:
        """Append one instruction. Only `set` has `imm`, and only `cmp` has `predicate`."""

    @abstractmethod
    def constant(self, value: Value) -> Word:
        """A word that holds `value`, shared by all who ask for the same bits."""

    def loop(self, count: int) -> Iterator[Index | int]:
        """`for i in p.loop(count)`. A builder whose format has no loops unrolls them."""
        return iter(range(count))

    def loops(self, *counts: int) -> Iterator[tuple[Index | int, ...]]:
        """`for i, j in p.loops(rows, columns)`: nested loops, the first outermost."""
        if not counts:
            yield ()
            return
        for index in self.loop(counts[0]):
            for inner in self.loops(*counts[1:]):
                yield (index, *inner)

    def set(self, dst: Word, value: Value) -> Word:
        self.emit("set", dst, (), imm=bits_of(value))
        return dst

    def recv(self, dst: Word) -> Word:
        return self._apply("recv", dst)

    def send(self, source: Word | Value) -> None:
        self.emit("send", None, (self._word(source),))

    def copy(self, dst: Word, source: Word | Value) -> Word:
        return self._apply("copy", dst, source)

    def add(self, dst: Word, left: Word | Value, right: Word | Value) -> Word:
        return self._apply("add", dst, left, right)

    def sub(self, dst: Word, left: Word | Value, right: Word | Value) -> Word:
        return self._apply("sub", dst, left, right)

    def mul(self, dst: Word, left: Word | Value, right: Word | Value) -> Word:
        return self._apply("mul", dst, left, right)

    def div(self, dst: Word, left: Word | Value, right: Word | Value) -> Word:
        return self._apply("div", dst, left, right)

    def cmp(
        self, dst: Word, left: Word | Value, right: Word | Value, predicate: str = "lt"
    ) -> Word:
        """Raw 1 if the predicate holds between the float32 values, else 0."""
        if predicate not in PREDICATES:
            raise fault(f"cmp's predicate {predicate!r:.80} is not one of {', '.join(PREDICATES)}")
        self.emit("cmp", dst, (self._word(left), self._word(right)), predicate=predicate)
        return dst

    def select(self, dst: Word, flag: Word | Value, yes: Word | Value, no: Word | Value) -> Word:
        """`yes` if any bit of `flag` is set, else `no`. All three are read, and charged."""
        return self._apply("select", dst, flag, yes, no)

    def and_(self, dst: Word, left: Word | Value, right: Word | Value) -> Word:
        return self._apply("and", dst, left, right)

    def or_(self, dst: Word, left: Word | Value, right: Word | Value) -> Word:
        return self._apply("or", dst, left, right)

    def xor(self, dst: Word, left: Word | Value, right: Word | Value) -> Word:
        return self._apply("xor", dst, left, right)

    def not_(self, dst: Word, source: Word | Value) -> Word:
        return self._apply("not", dst, source)

    def abs(self, dst: Word, source: Word | Value) -> Word:
        return self._apply("abs", dst, source)

    def _apply(self, op: str, dst: Word, *sources: Word | Value) -> Word:
        self.emit(op, dst, tuple(map(self._word, sources)))
        return dst

    def _word(self, source: Word | Value) -> Word:
        if isinstance(source, _VALUE_TYPES):
            return self.constant(cast(Value, source))
        return source
