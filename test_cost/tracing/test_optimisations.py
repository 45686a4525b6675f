"""Each of the compiler's savings, seen in what a small program does and costs."""

from dataclasses import replace

import numpy as np
import pytest

from sutro_check import gridmodel
from sutro_check.base.arrays import assert_same_bits
from sutro_check.data.draws import draw
from sutro_check.gridmodel.learners import qda
from sutro_check.reference import loops, ordered
from sutro_check.reference.mlp import plain, tuned
from sutro_check.reference.mlp.params import Mlp
from sutro_check.tiers import MEDIUM, SMALL

F = np.float32


def traced(function, tier=SMALL):
    """The score of a learner that returns `function` of the `(N, D)` training rows."""

    def learner(train_images, train_labels, test_images):
        found = function(train_images.reshape(len(train_images), -1), train_labels)
        return {"labels": np.zeros(len(test_images), np.int64), "found": found}

    return gridmodel.trace(learner, tier).score()


def off_tape_fj(score):
    return score.energy_fj - score.energy_fj_by["region"]["(tapes and stages)"]


@pytest.mark.fast
@pytest.mark.parametrize(
    "function",
    [
        lambda x, _: ordered.sum_rows(x * x),
        lambda x, _: ordered.sum_rows(x[3::4]),
        lambda x, _: ordered.sum_rows(x[100:] * ordered.sum_rows(x[:100])),
        lambda x, _: ordered.sum_rows(x.reshape(-1, 2, 9)[:, 1]),
        lambda x, _: loops.fold(
            lambda s, rows: s * ordered.sum_rows(rows), np.ones(9, F), x, block=50
        ),
    ],
    ids=["all rows", "a stride", "a head and the rest", "pairs", "a loop over blocks"],
)
def test_rows_stream_from_the_tape_and_never_wait_in_memory(function):
    assert traced(function).program_scratch_words < 80


@pytest.mark.fast
def test_only_the_narrowest_form_of_a_row_waits_for_the_labels():
    def by_class(x, labels):
        narrow = x[:, :3] + x[:, 3:6] + x[:, 6:]
        wide = (narrow[:, :, None] / narrow[:, None]).reshape(len(x), -1)
        return ordered.matmul(ordered.one_hot(labels).T, wide)

    assert 3000 < traced(by_class).program_scratch_words < 3300
    labels_first = replace(SMALL, tape_order=("train_labels", "train_images", "test_images"))
    assert 1000 < traced(by_class, labels_first).program_scratch_words < 1300


@pytest.mark.fast
def test_half_of_a_symmetric_product_is_never_made_and_dead_work_goes():
    assert traced(lambda x, _: ordered.matmul(x.T, x)).logical_instructions["mul"] == 45 * 1000
    assert traced(lambda x, _: ordered.matmul(x.T, x)[0]).logical_instructions["mul"] == 9 * 1000


@pytest.mark.fast
def test_a_sum_starts_from_zero_only_where_that_can_be_seen():
    def additions(function):
        return traced(lambda x, _: function(ordered.sum_rows(x.T))).logical_instructions["add"]

    assert additions(lambda total: total) == additions(lambda total: 1 / total > 0) == 9 * 1000
    assert additions(lambda total: total > 0) == additions(lambda total: total - 1) == 8 * 1000


@pytest.mark.fast
def test_far_rows_are_read_once_however_often_they_are_used():
    """Each further use of a row then costs what arithmetic on the nearest cells does."""

    def cost(classes):
        score = traced(
            lambda x, y: ordered.matmul(ordered.one_hot(y, classes).T, x[:, :20]), MEDIUM
        )
        return off_tape_fj(score)

    assert (cost(6) - cost(2)) / (4 * 20 * MEDIUM.train_rows) < 6 * 2 * 40


@pytest.mark.fast
def test_cells_are_used_again():
    def chain(x, _):
        for _ in range(50):
            x = x * x[:, ::-1] + np.roll(x, 1, 1)
        return ordered.sum_rows(x)

    assert traced(chain).program_scratch_words < 80


@pytest.mark.fast
def test_energy_and_wrong_words_are_put_down_to_the_authors_lines():
    source = (
        "def f(x, y, q):\n w = x[:, 0, 0] * 3\n return {'labels': q[:, 0, 0].argmax(1), 'w': w}"
    )
    exec(compile(source, "learner.py", "exec"), names := {})
    program = gridmodel.trace(names["f"], SMALL)
    assert gridmodel.last_writer(program, "w", 7) == "learner.py:2"
    assert gridmodel.last_writer(program, "labels", 7) == "learner.py:3"
    assert {"learner.py:2", "learner.py:3"} < program.score().energy_fj_by["source line"].keys()


@pytest.mark.fast
def test_qda_costs_less_than_the_program_written_by_hand_for_the_first_release():
    assert qda.program(SMALL).score().energy_fj < 834_702_544


@pytest.mark.slow
def test_h32_costs_less_than_its_published_program_and_has_its_bits():
    mlp, inputs = Mlp(32, 300, 25, 0.2, 101), draw(SMALL, 20261201).inputs
    program = gridmodel.trace(plain.learn, SMALL, mlp=mlp)
    assert program.score().energy_fj < 242_990_182_992
    assert len(gridmodel.dumps(program)) < 100_000
    found = gridmodel.executor(program)(gridmodel.tape(*inputs))
    assert_same_bits(found, tuned.learn(*inputs, mlp), ("traced", "reference"))
