"""Turning an operand's coefficients into its sweep."""

from typing import NamedTuple

from sutro_check.gridmodel.serial.outline import Scope
from sutro_check.gridmodel.serial.sweeps import Axis, Sweep


class Motion(NamedTuple):
    sweep: int
    """The sweep's number."""
    shift: int
    """What the loops' `start`s add to the operand's offset."""


class Motions:
    """Numbers the distinct sweeps of a program. The empty sweep is number 0.

    A generated program has thousands of copies of a few loops. Loops that look the same, inside
    loops that look the same, have one *shape*, and each shape's motions are worked out once.
    """

    def __init__(self, scopes: list[Scope]) -> None:
        self._scopes = scopes
        self._numbers: dict[Sweep, int] = {(): 0}
        self._known: dict[tuple[object, ...], Motion] = {}
        self._shapes = [0]
        shapes: dict[tuple[object, ...], int] = {}
        for loop in scopes[1:]:
            around = self._shapes[loop.parent]
            shape = around, loop.variables[-1], loop.start, loop.passes, loop.period
            self._shapes.append(shapes.setdefault(shape, len(shapes) + 1))

    @property
    def sweeps(self) -> list[Sweep]:
        return list(self._numbers)

    def of(self, scope: int, coefficients: dict[str, int]) -> Motion:
        """The motion of an operand in that scope. Raises `KeyError` for an unknown variable."""
        key = (self._shapes[scope], *coefficients.items())
        if (motion := self._known.get(key)) is None:
            motion = self._known[key] = self._work_out(self._scopes[scope], coefficients)
        return motion

    def _work_out(self, scope: Scope, coefficients: dict[str, int]) -> Motion:
        runs = scope.executions > 0
        enclosing = {}
        while scope.variables:
            enclosing[scope.variables[-1]] = scope
            scope = self._scopes[scope.parent]
        loops = [(enclosing[variable], stride) for variable, stride in coefficients.items()]
        axes = sorted(
            Axis(stride, loop.passes, loop.period, len(loop.variables))
            for loop, stride in loops
            if runs and stride and loop.passes > 1
        )
        number = self._numbers.setdefault(tuple(axes), len(self._numbers))
        return Motion(number, sum(stride * loop.start for loop, stride in loops))
