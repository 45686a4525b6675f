"""Formulas, shared cells and reordering change where and when a program works, and not its bits."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sutro_check.base.arrays import assert_same_bits
from sutro_check.errors import InputError
from sutro_check.gridmodel.machine import COLUMNS
from sutro_check.gridmodel.parallel.builder import ParallelBuilder, Words
from sutro_check.gridmodel.parallel.collectives import passed_on
from sutro_check.gridmodel.parallel.formulas import apply, spread
from sutro_check.reference.choosing import least

pytestmark = pytest.mark.fast

EVERY_COLUMN = np.arange(COLUMNS)
X = np.random.default_rng(1).standard_normal((3, COLUMNS), np.float32)
X[:, :4] = [[0, -0.0, np.inf, 1], [0, 0, 1, 1], [np.nan, 1, -np.inf, 1]]
TAPE = X.view(np.uint32).ravel()


def mixed(x):
    """Every operator both ways round, an argument as a result, and a result that is used again."""
    a, b, c = x
    shared = (1 - a) * (np.float32(0.1) / b) + (2 * c - 0.3) / (7 + a)
    label = least(x, np.arange(3))[1]
    return [shared, np.where(a > b, shared, 0.5), np.where(a == b, c, a), b, label, shared]


def on_the_tape(work, **options):
    p = ParallelBuilder()
    with p.on(EVERY_COLUMN, 1):
        found = work(p, p.recv(p.words(len(X))))
    for n, words in enumerate(found):
        p.expose(f"result {n}", words)
    return found, p.build(**options)


@pytest.mark.parametrize("options", [{}, {"share_cells": True}, {"rounds": 1}], ids=str)
@pytest.mark.parametrize(
    ("work", "rows"),
    [
        (lambda p, x: apply(p, mixed, x), {1}),
        (lambda p, x: apply(p, mixed, x, to=(EVERY_COLUMN[::-1], 4)), {4}),
        (lambda p, x: spread(p, mixed, x, over=(0, [-1, 0, 1])), {0, 1, 2}),
    ],
    ids=["apply", "apply elsewhere", "spread"],
)
def test_a_formula_has_numpys_bits_in_the_tiles_asked_for(work, rows, options):
    words, program = on_the_tape(work, **options)
    with np.errstate(all="ignore"):
        wanted = {f"result {n}": array for n, array in enumerate(mixed(X))}
    found = program.executor()(TAPE)
    assert_same_bits({name: found[name] for name in wanted}, wanted)
    assert set(words.row.flat) <= rows


def test_spreading_saves_time_and_sharing_cells_saves_energy():
    def score(work, **options):
        return on_the_tape(work, **options)[1].score()

    plain = score(lambda p, x: apply(p, mixed, x))
    assert score(lambda p, x: spread(p, mixed, x, over=(0, [-1, 0, 1]))).cycles < plain.cycles
    assert score(lambda p, x: apply(p, mixed, x), share_cells=True).energy_fj < plain.energy_fj


def test_a_round_puts_a_long_chain_before_work_that_can_wait():
    def cycles(rounds):
        p = ParallelBuilder()
        with p.on(0, 0):
            p.set(p.words(50), 0)
            start = p.set(p.words_at(1, 0), 1)
        with p.on(1, 0):
            p.copy(p.words_at(60, 0), start)
        return p.build(rounds=rounds).score().cycles

    assert (cycles(0), cycles(1)) == (115, 65)
    with pytest.raises(InputError, match="rounds is a whole number from 0 to 100, not -1"):
        cycles(-1)


@given(steps=st.lists(st.tuples(*[st.integers(0, 11)] * 4), max_size=40))
@settings(max_examples=20)
def test_words_that_are_written_again_keep_their_meaning(steps):
    def outputs(**options):
        p = ParallelBuilder()
        with p.on(EVERY_COLUMN, 2 * np.arange(3)[::-1, np.newaxis]):
            words = list(p.recv(p.words()))
        with p.on(EVERY_COLUMN, 0):
            words += p.set(p.words(9), 1)
        for row, dst, left, right in steps:
            with p.on(EVERY_COLUMN, row % 3):
                p.sub(words[dst], words[left], words[right])
        p.expose("kept", Words.stack(words[3:6]))
        for sent in words[:3]:
            with p.beside(sent):
                p.send(sent)
        return p.build(**options).executor()(TAPE)

    assert_same_bits(outputs(share_cells=True, rounds=1), outputs())


def test_sharing_cells_does_not_hide_a_read_of_an_unwritten_word():
    p = ParallelBuilder()
    with p.on(0, 0):
        p.set(p.words(), 1)
        p.copy(p.words(), p.words())
    with pytest.raises(InputError, match="writ"):
        p.build(share_cells=True)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: [max(x)], "can't steer an `if`"),
        (lambda x: [np.where(x[0], 1, 2)], "only np.where, on a comparison"),
        (lambda x: [np.clip(x[0], 1, 2)], "only np.where, on a comparison"),
        (lambda x: [np.minimum(x[0], x[1])], "ufuncs.*can use only"),
        (lambda x: [-x[0]], "unary -.*can use only"),
        (lambda x: [1.0], "a sequence of numbers that depend on its arguments"),
        (lambda x: x[0], "a sequence of numbers that depend on its arguments"),
        (lambda x: [x[0] * np.float64(2)], "not float64"),
        (lambda x: [x[0] * np.int64(2)], "not int64"),
    ],
)
def test_what_a_formula_cannot_do_is_refused_at_its_line(function, message):
    with pytest.raises(InputError, match=f"test_parallel_formulas.py.*{message}"):
        on_the_tape(lambda p, x: apply(p, function, x))


def test_words_are_passed_on_to_the_same_place_in_every_block():
    p, floors = ParallelBuilder(), np.array([2, 6, 11, 15])
    with p.on(EVERY_COLUMN, np.array([[8], [6], [7]])):
        words = p.recv(p.words())
    copies = passed_on(p, words, floors)
    p.expose("copies", copies)
    assert (copies.row[..., 0] - floors).tolist() == [[2] * 4, [0] * 4, [1] * 4]
    found = p.build().executor()(TAPE)["copies"].reshape(copies.shape)
    assert (found == TAPE.reshape(3, 1, COLUMNS)).all()
    with pytest.raises(InputError, match="from row 11 up"):
        passed_on(p, words, floors[2:])
