"""A traced program has the bits of the function that it was traced from."""

import copy
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sutro_check import gridmodel
from sutro_check.base.arrays import assert_same_bits
from sutro_check.gridmodel.serial import literal
from sutro_check.gridmodel.tracing import arithmetic, arrays, indexing, looping, staging
from sutro_check.reference import loops, numerics, ordered, routing
from sutro_check.reference.mlp import plain as mlp
from sutro_check.reference.mlp.params import Mlp
from sutro_check.reference.pca_qda import plain as pca_qda
from sutro_check.reference.pca_qda.params import PcaQda
from sutro_check.testing import array_programs
from sutro_check.tiers import SMALL

F = np.float32
TINY = replace(SMALL, train_rows=24, test_rows=6)


@np.errstate(all="ignore")
def assert_traces(function, tier=TINY, seeds=(0, 1), **params):
    """An odd seed's pixels include signed zeros, infinities and NaN."""
    program = gridmodel.trace(function, tier, **params)
    run = gridmodel.executor(program)
    for seed in seeds:
        task = array_programs.task(tier, seed)
        found = run(gridmodel.tape(*task, order=tier.tape_order))
        assert_same_bits(found, function(*task, **params), ("the program", "NumPy"))


def returning(function):
    """A learner that returns `function` of the `(24, 3, 3)` training images and their labels."""

    def learner(train_images, train_labels, test_images):
        found = function(train_images[:, 0], train_labels)
        return {"labels": ordered.predict(test_images[:, 0, 0]), "found": found}

    return learner


@pytest.mark.slow
@settings(max_examples=120)
@given(array_programs.learners(), array_programs.tiers(), st.integers(0, 99), st.booleans())
def test_a_random_learner_has_numpys_bits_in_the_literal_interpreter(learner, tier, seed, as_large):
    with pytest.MonkeyPatch.context() as patch:
        if as_large:  # do to these tiny arrays what is otherwise kept for large ones
            patch.setattr(staging, "NEAR_HOPS", 0)
            patch.setattr(staging, "MANY_READS", 2)
            patch.setattr(looping, "MANY_PRODUCTS", 2)
            patch.setattr(indexing, "MANY_ROWS", 2)
        program, task = gridmodel.trace(learner, tier), array_programs.task(tier, seed)
    run = literal.LiteralRun(program.listing, gridmodel.tape(*task, order=tier.tape_order))
    assert_same_bits(run.outputs, learner(*task), ("the program", "NumPy"))
    gridmodel.require_tapes(program.score(), tier)
    assert gridmodel.upstream_refusal(program) is None


def written_through_views(x, _):
    made = np.zeros((len(x), 6), F, like=x)
    view = made.reshape(len(x), 3, 2)[..., 0]
    view += x[:, 0]
    np.clip(view, -1, 1, out=view)
    made[:, [True, False] * 2 + [False] * 2] /= x[0, 0, :2]
    blocks = made.copy().reshape(4, 6, -1)
    blocks *= 2
    return blocks


def scalars_are_values(x, _):
    first = x[0]
    word = first[1, 1]
    word += 1
    flag = word > 0
    flag += word  # which makes it a float
    return np.stack([word, first[1, 1], flag])


def changed_in_a_batch(x, _):
    own = x.copy()
    return np.stack([loops.batched(lambda rows: np.add(rows, 1, out=rows), own), own])


def counted_by_a_plain_table(_, labels):
    hot = np.eye(10, dtype=F)[labels]
    return (
        ordered.matmul(hot.T, hot) + ordered.sum_rows(hot) + ordered.sum_rows(np.eye(10, dtype=F))
    )


def printing(x, _):
    print(f"{x[0, 0, 0]:.2f}")
    return x


def swapping(x, _):
    return np.stack(loops.repeat(3, lambda s: (s[1], s[2], s[0] + s[1]), (x[0], x[1], x[2])))


def positive_definite(x):
    z = x.reshape(2, -1, 4)
    return ordered.matmul(z.swapaxes(1, 2), z)


CASES = {
    "stacks": lambda x, _: np.hstack(
        [np.vstack([x[0], x[5, 1]]), np.column_stack([x[:4, 0, 0]] * 2)]
    ),
    "split": lambda x, _: (
        np.split(x, 3)[1] - np.array_split(x, [8, 9])[0] * np.split(x, 3, 2)[2][:8]
    ),
    "triangles": lambda x, _: np.triu(x, 1) + np.tril(x.mT) * x.diagonal(0, 1, 2)[:, None],
    "tiles": lambda x, _: np.tile(x[:, 0], (2, 2)).repeat(2, 1).take([5, 0, 11], 1).flatten(),
    "outer": lambda x, _: np.outer(x[:, 0, 0], x[3]).transpose(1, 0).squeeze(),
    "made like": lambda x, _: np.ones_like(x) + np.full_like(x, 3) * np.eye(3, dtype=F, like=x),
    "flags": lambda x, _: np.stack([np.isnan(x).any(0), (x < 2).all(0), x[0].astype(bool)]),
    "bounds": lambda x, _: np.stack([x <= 0, x >= 0, x <= np.inf, F(1) <= x, x >= x[:1]]),
    "clip": lambda x, _: np.clip(x, x[0], 1) + np.maximum(-1, x) + np.minimum(x, 0.5) + 0,
    "zeros in a clip": lambda x, _: np.stack(
        [np.clip(x * 0, 0, np.inf), np.clip(x * 0, x[0, 0, 0] * 0, 1), (x * 0).clip(0)]
    ),
    "rolls": lambda x, _: np.concatenate([np.roll(x, (1, -1), (1, 2)), np.triu(x[0, 0])], None),
    "half a clip": lambda x, _: x.clip(min=0.25) - copy.copy(x).clip(max=1),
    "nothing": lambda x, _: ordered.matmul(x[:, 0, :0], x[:0, 0]) + ordered.sum_rows(x[24:, 0]),
    "best places": lambda x, _: x.argmax(0, keepdims=True),
    "best of all": lambda x, _: x[:2].argmin(),
    "labels": lambda x, y: np.where((y >= 3) & (y != 7), y, x[:, 0].argmax(1)).astype(F) / 3,
    "a plain table": lambda x, y: ordered.matmul(np.eye(10, dtype=F)[y].T, x[:, 0]),
    "sums of a plain table": counted_by_a_plain_table,
    "a table made like": lambda x, _: np.array([7, 4, 9], like=x)[x[:, 0].argmax(1)],
    "printing": printing,
    "batches": changed_in_a_batch,
    "views": written_through_views,
    "scalars": scalars_are_values,
    "swapping": swapping,
    "root": lambda x, _: numerics.root(x * x * x[:, :1] * 1e20),
    "log": lambda x, _: numerics.log(abs(x)),
    "exp": lambda x, _: numerics.exp(x * 40),
    "invert": lambda x, _: loops.batched(numerics.invert, positive_definite(x))[0],
    "solve": lambda x, _: numerics.solve_lower(
        numerics.cholesky(positive_definite(x)), x.reshape(2, 4, -1)[..., :2]
    ),
    "pick": lambda x, y: routing.pick(y[:, None] < np.arange(2, 9, 3), x[:, 0], 12, 5),
}


@pytest.mark.fast
@pytest.mark.parametrize("name", CASES)
def test_numpy_and_the_library_keep_their_bits(name):
    assert_traces(returning(CASES[name]))


@pytest.mark.slow
@pytest.mark.parametrize(
    "function",
    [
        lambda x, _: x[np.random.default_rng(0).permutation(300)][:, 0] * 2,
        lambda x, _: ordered.matmul(np.tile(x[0], (20, 10)), np.tile(x[1], (10, 10))),
    ],
    ids=["a shuffle", "a large product"],
)
def test_what_is_looped_for_its_size_keeps_its_bits(function):
    assert_traces(returning(function), replace(TINY, train_rows=300), seeds=[0])


@pytest.mark.fast
def test_one_row_of_each_kind_is_enough():
    learner = returning(lambda x, y: ordered.matmul(ordered.one_hot(y).T, x[:, 0]))
    assert_traces(learner, replace(TINY, train_rows=1, test_rows=1))


@pytest.mark.slow
def test_the_librarys_definitions_can_be_traced():
    tier = replace(SMALL, train_rows=120, test_rows=20)
    assert_traces(mlp.learn, tier, mlp=Mlp(5, 3, 30, 0.2, 1))
    assert_traces(pca_qda.learn, tier, pca=PcaQda(4, 60, 2, 0.05, 0))


@pytest.mark.fast
def test_a_newly_mapped_operation_sees_the_sign_of_zero_and_takes_constants(monkeypatch):
    def bitwise(op, *operands):
        return arithmetic.elementwise(op, F, *(arrays.lift(x, F) for x in operands))

    def copysign(size, sign):
        return bitwise("or", bitwise("abs", size), bitwise("and", sign, F(-0.0)))

    def signs(images, labels):
        return np.copysign(F(-1), images * F(-0.0) + 0) < 0

    monkeypatch.setitem(arrays._FUNCTIONS, np.copysign, copysign)
    assert_traces(returning(lambda *task: np.where(signs(*task), F(1), F(2))), seeds=[0])
