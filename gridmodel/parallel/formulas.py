"""Running a function of a few numbers on a parallel builder, with the bits that NumPy gives it.

The function takes sequences of numbers and returns one. It may use `+ - * /`, `<`, `>`, `==` and
`np.where`. A Python number or an `np.float32` is a float32, and an `np.int64` is a label.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sutro_check.base.arrays import Ints
from sutro_check.gridmodel.instructions import Raw
from sutro_check.gridmodel.lines import LocatedInputError, failing_line, fault
from sutro_check.gridmodel.machine import PREDICATES, read_cycles
from sutro_check.gridmodel.parallel.builder import ParallelBuilder, Words

Function = Callable[..., Sequence[Any]]
Tiles = tuple[ArrayLike, ArrayLike]
"""Columns and rows."""
_ARITHMETIC = "add", "sub", "mul", "div"


def _operator(op: str, swapped: bool = False) -> Callable[..., Any]:
    return lambda self, other: Formula(op, (other, self) if swapped else (self, other))


@dataclass(eq=False)
class Formula:
    """A number that the program will compute. `words` holds it once its instruction is emitted."""

    op: str = "input"
    sources: tuple[Any, ...] = ()
    words: Words | None = None

    def __post_init__(self) -> None:
        """Refuses wider scalars: NumPy would compute in float64, and the grid has only float32."""
        allowed = np.float32 if self.op in _ARITHMETIC else np.float32 | np.int64
        for source in self.sources:
            if isinstance(source, np.generic) and not isinstance(source, allowed):
                raise fault(f"a formula computes in float32, not {source.dtype}")

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swapped=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swapped=True)
    __lt__, __gt__, __eq__ = _operator("lt"), _operator("lt", swapped=True), _operator("eq")
    __hash__ = object.__hash__
    __array_ufunc__ = None  # so that NumPy's scalars defer to the operators above

    def __array_function__(self, function: Any, _: Any, args: Any, __: Any) -> "Formula":
        if function is not np.where or getattr(args[0], "op", None) not in PREDICATES:
            raise fault("of NumPy's functions, a formula can use only np.where, on a comparison")
        return Formula("select", args)

    def __bool__(self) -> bool:
        raise fault("a formula has no value yet, so it can't steer an `if`: use np.where")

    @property
    def operands(self) -> "list[Formula]":
        return [source for source in self.sources if isinstance(source, Formula)]


def apply(
    p: ParallelBuilder, function: Function, *arrays: Iterable[Words], to: Tiles | None = None
) -> Words:
    """`function(*arrays)` on each current processor. Sequences run along the first axis.

    The results are new words, in the tiles `to` if given: the instruction that makes a result then
    writes it there, which saves a copy.
    """
    steps, results = _record(function, arrays, moved=to is not None)
    last = set(results)
    for step in steps:
        _emit(p, step, p.words_at(*to) if to and step in last else p.words())
    return _stacked(results)


def spread(p: ParallelBuilder, function: Function, *arrays: Iterable[Words], over: Tiles) -> Words:
    """Like `apply`, but faster: each processor shares its work with those at offsets `over`.

    This is list scheduling. The longest chain of instructions goes first, and each instruction goes
    to the processor that would finish it soonest. A result stays where it is made. The schedule is
    made for the first of the current processors, so the arrays should have the same layout around
    each.
    """
    steps, results = _record(function, arrays, moved=False)
    origin = p.words()
    columns, rows = (offsets.ravel() for offsets in np.broadcast_arrays(*over))
    chains = dict.fromkeys(steps, 0)
    for step in reversed(steps):
        for source in step.operands:
            chains[source] = max(chains.get(source, 0), chains[step] + 1)

    def read(source: Formula) -> Ints:
        assert source.words is not None
        across = origin.column.flat[0] + columns - source.words.column.flat[0]
        up = origin.row.flat[0] + rows - source.words.row.flat[0]
        links: Ints = abs(across) + abs(up)
        return read_cycles(links)

    free, ready = np.zeros(len(columns), np.int64), dict.fromkeys(chains, 0)
    for step in sorted(steps, key=lambda step: -chains[step]):
        ends = np.maximum(free, max(ready[source] for source in step.operands))
        ends += sum(map(read, step.operands)) + len(step.sources) - len(step.operands) + 1
        best = ends.argmin()
        free[best] = ready[step] = ends[best]
        with p.on(origin.column + columns[best], origin.row + rows[best]):
            _emit(p, step, p.words())
    return _stacked(results)


def _record(
    function: Function, arrays: Sequence[Iterable[Words]], moved: bool
) -> tuple[list[Formula], list[Formula]]:
    """The steps that the results need, depth first, and the results."""
    try:
        returned = function(*([Formula(words=words) for words in array] for array in arrays))
    except TypeError as error:
        reason = f"{error}. A formula can use only + - * /, <, >, == and np.where"
        raise LocatedInputError(failing_line(error), reason) from error
    found = list(returned) if isinstance(returned, Iterable) else []
    if not found or not all(isinstance(result, Formula) for result in found):
        raise fault("the function must return a sequence of numbers that depend on its arguments")
    steps: dict[Formula, None] = {}
    pending = found[::-1]
    while pending:
        step = pending[-1]
        if missing := [x for x in step.operands if x.sources and x not in steps]:
            pending.append(missing[0])
        elif pending.pop().sources:
            steps[step] = None

    read = {source for step in steps for source in step.operands}
    for place, result in enumerate(found):
        if moved and (result in read or not result.sources):  # it is also wanted where it is
            found[place] = Formula("copy", (result,))
            steps[found[place]] = None
    return list(steps), found


def _emit(p: ParallelBuilder, step: Formula, dst: Words) -> None:
    sources: list[Any] = [
        x.words if isinstance(x, Formula) else Raw(int(x)) if isinstance(x, np.integer) else x
        for x in step.sources
    ]
    if step.op in PREDICATES:
        step.words = p.cmp(dst, sources[0], sources[1], step.op)
    else:
        step.words = getattr(p, step.op)(dst, *sources)


def _stacked(results: Sequence[Any]) -> Words:
    return Words.stack([result.words for result in results])
