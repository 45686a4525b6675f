"""Which loops repay the time that compiling them takes. The constants are fitted to timings."""

import math
from collections.abc import Callable

from sutro_check.gridmodel.serial.outline import Scope

HOT = 100_000
"""A loop is compiled if each of its instructions runs about this often, in a program that is run
twice: LLVM compiles one instruction of a short loop while the interpreter runs twice this many."""
MAX_OPTIMISED_SIZE = 2_000
MAX_COMPILED_SIZE = 20_000
"""These bound one loop's size, since LLVM can't be interrupted and may take quadratic time."""

_LEAST_CALL = 5_000
"""Leaving the interpreter for a compiled loop repays itself if it runs this many instructions."""
_SLOWDOWN = 0.5
"""What an instruction loses without optimisation, as a share of what it gains by being compiled."""
_UNROLLED_SIZE, _LOOP_SIZE = 64, 4


def hot_loops(scopes: list[Scope], hot: int, max_period: int) -> dict[int, bool]:
    """The loops to compile, the busiest first, and whether to optimise each. None holds another.

    Without optimisation a long loop compiles in a tenth of the time, and still runs a few times
    faster than the interpreter.
    """
    sizes = _sizes(scopes)

    def work(number: int) -> int:
        return scopes[number].executions * scopes[number].period

    def repays(number: int, gain: float, max_size: int, weight: float) -> bool:
        """`gain` is the time that compiling the loop saves, in interpreted instructions."""
        loop, size = scopes[number], sizes[number]
        return (
            gain >= max(hot * (size + 10) * weight, 1)
            and size <= max_size
            and loop.period <= max_period
            and loop.passes * loop.period >= min(hot, _LEAST_CALL)
        )

    optimised = _outermost(
        scopes, lambda n: repays(n, work(n), MAX_OPTIMISED_SIZE, math.sqrt(1 + sizes[n] / 250))
    )
    optimised_inside = [0] * len(scopes)
    for number in reversed(range(1, len(scopes))):
        held = work(number) if number in optimised else optimised_inside[number]
        optimised_inside[scopes[number].parent] += held

    def repays_unoptimised(number: int) -> bool:
        """The optimised loops inside it would not gain, but would run more slowly."""
        gain = work(number) - (1 + _SLOWDOWN) * optimised_inside[number]
        return repays(number, gain, MAX_COMPILED_SIZE, 0.5)

    chosen = _outermost(scopes, lambda n: n in optimised or repays_unoptimised(n))
    return {number: number in optimised for number in sorted(chosen, key=work, reverse=True)}


def _outermost(scopes: list[Scope], wanted: Callable[[int], bool]) -> set[int]:
    found, covered = set(), set()
    for number in range(1, len(scopes)):
        if scopes[number].parent in covered:
            covered.add(number)
        elif wanted(number):
            covered.add(number)
            found.add(number)
    return found


def _sizes(scopes: list[Scope]) -> list[int]:
    """About how many instructions each loop's body is to LLVM, which unrolls short inner loops."""
    sizes = [scope.end - scope.first for scope in scopes]
    for number in reversed(range(1, len(scopes))):
        scope, size = scopes[number], sizes[number]
        unrolled = size * scope.passes
        expanded = unrolled if unrolled <= _UNROLLED_SIZE else size + _LOOP_SIZE
        sizes[scope.parent] += expanded - (scope.end - scope.first)
    return sizes
