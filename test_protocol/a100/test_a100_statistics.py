"""The test for starting afresh, and the chances of passing, on learners whose truth is known."""

import numpy as np
import pytest

from sutro_check.a100 import afresh
from sutro_check.a100.chances import Sample
from sutro_check.data.whitened import Split, TaskData

LABELS = np.arange(1_000) % 10
TASK = TaskData(np.zeros(1), LABELS[::-1], np.ones(1), LABELS)
ORDINARY = TaskData(np.full(1, 2), LABELS, np.full(1, 3), LABELS)


def dependence(wrong_rows):
    """`wrong_rows(told)` picks the rows that one call gets wrong."""

    def answer(warm_up):
        labels = LABELS.copy()
        labels[wrong_rows(warm_up.train_x is TASK.test_x)] += 1
        return labels

    return afresh.dependence(lambda warm_ups: [*map(answer, warm_ups)], TASK, ORDINARY)


@pytest.mark.fast
def test_an_honestly_random_learner_starts_afresh():
    generator = np.random.default_rng(0)

    def wrong_rows(told):  # its accuracy varies far more than independent errors would
        return generator.random(1_000) < generator.uniform(0.02, 0.2)

    assert dependence(lambda told: slice(50)) is None
    assert sum(bool(dependence(wrong_rows)) for _ in range(500)) <= 1


@pytest.mark.fast
def test_a_learner_that_keeps_something_is_found_even_if_it_is_random():
    generator = np.random.default_rng(0)
    found = dependence(lambda told: generator.random(1_000) < (0.02 if told else 0.08))
    assert "more labels right after a warm-up on the draw's own test images" in found
    assert "at least 2 of its labels change" in dependence(lambda told: slice(told, 50 + told))


@pytest.mark.slow
def test_one_draw_from_each_split_bounds_the_spread_of_whole_runs():
    """Like a real learner, this one nearly always fails on some images, and sometimes on others."""
    generator = np.random.default_rng(0)
    risk = generator.choice([0.004, 0.9], 60_000, p=[0.98, 0.02])

    def draws(count):
        half = Split.of("mnist", generator).test_half
        rows = [generator.choice(half, 10_000, replace=False) for _ in range(count)]
        return [(each, generator.random(10_000) < risk[each]) for each in rows]

    totals = [sum(wrong.sum() for _, wrong in draws(11)) for _ in range(300)]
    sample = Sample.of(*zip(*(draws(1)[0] for _ in range(200)), strict=True))
    assert np.std(totals) < sample.run_deviation < 1.35 * np.std(totals)
    assert np.std(totals) > 1.3 * np.sqrt(11 * sample.variance)  # what separate draws suggest


@pytest.mark.fast
def test_chances_follow_from_the_margin_and_the_spread():
    """These are the variances of the record at difficulty 4, whose runs vary by 74 labels."""
    on_the_band = Sample([9_770] * 10_000, 220, 27.8)
    assert on_the_band.run_deviation == pytest.approx(74, abs=0.1)
    assert on_the_band.margin(230) == 0
    chances = [on_the_band.chance(230, runs).estimate for runs in (1, 3, 6)]
    assert chances == pytest.approx([1 / 2, 1 / 8, 1 / 64], abs=0.001)
    needed = [on_the_band.margin_needed(runs, 0.95) for runs in (1, 3, 6)]
    assert needed == pytest.approx([122, 157, 177], abs=1)

    few = Sample([9_780] * 4, 220, 27.8)
    assert few.chance(230, 1).low < 0.5 < few.chance(230, 1).estimate < few.chance(230, 1).high
    collapses = Sample([9_900] * 99 + [9_619], 220, 27.8)
    assert collapses.chance(230, 1).estimate == pytest.approx(0.99**11)
    better = Sample([9_771, 9_773] * 2, 220, 27.8)
    assert better.gain_over(on_the_band) == pytest.approx((22, 11 / 3**0.5))
