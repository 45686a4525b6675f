"""The traceable library, run by NumPy, against plain definitions."""

from typing import NamedTuple

import numpy as np
import pytest

from sutro_check.errors import InputError
from sutro_check.reference import loops, numerics, ordered, routing

pytestmark = pytest.mark.fast

F = np.float32
POSITIVE = np.random.default_rng(0).integers(1, 0x7F80_0000, 20_000, np.uint32).view(F)


def ulps(found, wanted):
    assert found.dtype == F
    with np.errstate(over="ignore"):
        return abs(found.view(np.int32).astype(int) - wanted.astype(F).view(np.int32)).max()


def test_a_root_is_within_an_ulp_over_the_whole_range():
    assert ulps(numerics.root(POSITIVE), np.sqrt(POSITIVE)) <= 1
    found = numerics.root(F([0, np.inf, -1, np.nan]))
    np.testing.assert_array_equal(found, [0, np.inf, np.nan, np.nan])


def test_a_root_from_a_guess_takes_only_newtons_steps():
    assert numerics.root(F([9]), 1.0, steps=2) == F(3.4)


def test_a_logarithm_is_within_three_ulps_over_the_whole_range():
    assert ulps(numerics.log(POSITIVE), np.log(POSITIVE.astype(float))) <= 3


def test_an_exponential_is_within_two_ulps_over_the_whole_range():
    x = np.append(np.linspace(-110, 95, 20_001, dtype=F), F([-np.inf, np.inf]))
    assert ulps(numerics.exp(x), np.exp(x.astype(float))) <= 2
    assert np.isnan(numerics.exp(F([np.nan])))


def test_inverses_factors_and_solutions_agree_with_lapack():
    z = np.random.default_rng(0).standard_normal((2, 3, 20, 5), F)
    matrices = ordered.matmul(z.swapaxes(-1, -2), z)
    inverse, pivots = numerics.invert(matrices)
    lower = numerics.cholesky(matrices)
    for found, wanted in (
        (inverse, np.linalg.inv(matrices)),
        (pivots.prod(-1), np.linalg.det(matrices)),
        (lower, np.linalg.cholesky(matrices)),
        (numerics.solve_lower(lower, matrices), lower.swapaxes(-1, -2)),
    ):
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("block", "keep"), [(1, 1), (10, 1), (10, 3), (8, 8), (25, 7), (50, 17)])
def test_pick_takes_the_first_flagged_rows_and_unpick_returns_them(block, keep):
    generator = np.random.default_rng(block)
    rows = generator.standard_normal((200, 3), F)
    flags = generator.random((200, 4)) < [0, 0.2, 0.6, 1]
    slots = routing.pick(flags, rows, block, keep)
    for destination, own in enumerate(flags.T):
        wanted, back = np.zeros((200 // block, keep, 3), F), np.full_like(rows, -1)
        for n in range(len(wanted)):
            first = n * block + np.flatnonzero(own[n * block :][:block])[:keep]
            wanted[n, : len(first)] = back[first] = rows[first]
        np.testing.assert_array_equal(slots[:, destination], wanted, strict=True)
        np.testing.assert_array_equal(routing.pick(own, rows, block, keep), wanted, strict=True)
        np.testing.assert_array_equal(routing.unpick(own, wanted, block, -1), back, strict=True)


def test_loops_carry_state_and_join_results():
    class Sums(NamedTuple):
        total: np.ndarray
        count: np.ndarray

    x = np.arange(12, dtype=F).reshape(6, 2)
    sums = loops.fold(lambda s, row: Sums(s.total + row, s.count + 1), Sums(x[0] * 0, F(0)), x)
    assert (sums.total.tolist(), sums.count) == ([30, 36], 6)
    assert loops.fold(lambda s, rows: s + rows[1, 0], F(0), x, block=3) == 10
    assert loops.repeat(5, lambda s: s * 2, F(1)) == 32
    assert loops.each(lambda row: row[0], x).tolist() == [0, 2, 4, 6, 8, 10]
    assert loops.each(lambda rows: rows[:2, 0], x, block=3).tolist() == [0, 2, 6, 8]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: loops.repeat(2, lambda s: s[1:], x), r"turned float32 \(6, 2\) into"),
        (lambda x: loops.repeat(2, lambda s: s, 0.0), "not a float"),
        (lambda x: loops.each(np.add, x, x[1:]), r"lengths \[5, 6\]"),
        (lambda x: loops.each(abs, x, block=4), "must divide the 6 rows"),
        (lambda x: routing.pick(x[:, 0], x, 3, 1), "booleans"),
        (lambda x: routing.pick(x[:, 0] > 0, x, 3, 4), "keep is 4"),
        (lambda x: ordered.matmul(x, x), r"not \(6, 2\) by \(6, 2\)"),
    ],
)
def test_a_misuse_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call(np.ones((6, 2), F))
