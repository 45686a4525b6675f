"""Regions as arrays: indexed, sliced and transposed by integers and by loop variables."""

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import SupportsIndex, TypeAlias

from sutro_check.gridmodel.lines import fault


@dataclass(frozen=True)
class Variable:
    """Runs from 0 to `count - 1`."""

    name: str
    count: int


@dataclass(frozen=True)
class Index:
    """`constant + Σ coefficient × variable`, with at least one variable."""

    constant: int
    terms: tuple[tuple[Variable, int], ...]

    def __add__(self, other: "Index | int") -> "Index | int":
        if not isinstance(other, Index):
            return Index(self.constant + whole_number(other), self.terms)
        terms = dict(self.terms)
        for variable, coefficient in other.terms:
            terms[variable] = terms.get(variable, 0) + coefficient
        return _affine(self.constant + other.constant, terms)

    def __mul__(self, factor: int) -> "Index | int":
        factor = whole_number(factor)
        return _affine(self.constant * factor, {v: c * factor for v, c in self.terms})

    def __radd__(self, other: int) -> "Index | int":
        return self + other

    def __rmul__(self, factor: int) -> "Index | int":
        return self * factor

    def __neg__(self) -> "Index | int":
        return self * -1

    def __sub__(self, other: "Index | int") -> "Index | int":
        return self + -other

    def __rsub__(self, other: int) -> "Index | int":
        return -self + other

    def __bool__(self) -> bool:
        raise fault(_NO_VALUE)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Index):  # `if i == 0` would silently be false on every pass
            raise fault(_NO_VALUE)
        return (self.constant, self.terms) == (other.constant, other.terms)


_NO_VALUE = (
    "a loop variable has no value while the program is built: it can only be added, and "
    "multiplied by whole numbers. Unroll that loop with range()"
)


def whole_number(number: SupportsIndex) -> int:
    if isinstance(number, Index):
        raise fault(_NO_VALUE)
    return operator.index(number)


def _affine(constant: int, terms: dict[Variable, int]) -> Index | int:
    kept = tuple(term for term in terms.items() if term[1])
    return Index(constant, kept) if kept else constant


Key: TypeAlias = Index | int | slice


@dataclass(frozen=True)
class View:
    """Words of one region, as an array. A view of shape `()` is one word."""

    region: str
    offset: Index | int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def whole(cls, region: str, shape: tuple[int, ...]) -> "View":
        """A region in row-major order."""
        return cls(region, 0, shape, _row_major(shape))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> "View":
        return View(self.region, self.offset, self.shape[::-1], self.strides[::-1])

    def reshape(self, *shape: int) -> "View":
        axes = zip(self.shape, self.strides, _row_major(self.shape), strict=True)
        if math.prod(shape) != self.size or any(n > 1 and s != dense for n, s, dense in axes):
            raise fault(f"these {self.shape} words of {self.region} can't be seen as {shape}")
        return View(self.region, self.offset, shape, _row_major(shape))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError(f"a single word of {self.region} has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["View"]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Key | tuple[Key, ...]) -> "View":
        keys = key if isinstance(key, tuple) else (key,)
        if len(keys) > len(self.shape):
            raise fault(f"{len(keys)} indices are too many for {self.region} {self.shape}")
        offset, shape, strides = self.offset, [], []
        for axis, part in enumerate(keys):
            if isinstance(part, slice):
                first, count, step = self._slice(axis, part)
                shape.append(count)
                strides.append(step * self.strides[axis])
            else:
                first = self._position(axis, part)
            offset = offset + first * self.strides[axis]
        rest = slice(len(keys), None)
        return View(
            self.region, offset, (*shape, *self.shape[rest]), (*strides, *self.strides[rest])
        )

    def _position(self, axis: int, index: Index | int) -> Index | int:
        """The index, once it is known to stay on the axis in every pass of every loop."""
        length = self.shape[axis]
        if isinstance(index, Index):
            if any(variable.count == 0 for variable, _ in index.terms):
                return index
            reaches = [c * (variable.count - 1) for variable, c in index.terms]
            ends = [index.constant + sum(end(0, r) for r in reaches) for end in (min, max)]
        else:
            index = operator.index(index)
            index += length if -length <= index < 0 else 0
            ends = [index]
        for end in ends:
            if not 0 <= end < length:
                raise fault(f"index {end} is outside axis {axis} of {self.region} {self.shape}")
        return index

    def _slice(self, axis: int, part: slice) -> tuple[Index | int, int, int]:
        """The first index, the count and the step."""
        if not isinstance(part.start, Index) and not isinstance(part.stop, Index):
            chosen = range(self.shape[axis])[part]
            return chosen.start, len(chosen), chosen.step
        extent = None if part.start is None or part.stop is None else part.stop - part.start
        if not isinstance(extent, int):
            raise fault(f"a slice of {self.region} must have the same length in every pass")
        chosen = range(0, extent, part.step or 1)
        if chosen:
            self._position(axis, part.start)
            self._position(axis, part.start + chosen[-1])
        return part.start, len(chosen), chosen.step


def _row_major(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
