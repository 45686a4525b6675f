"""The statistical rules, on made-up learners whose true accuracy is known."""

import numpy as np
import pytest

from sutro_check.base.accuracy import Accuracy
from sutro_check.data.draws import draw
from sutro_check.judge import fresh, probes, sequential
from sutro_check.tiers import SMALL

pytestmark = pytest.mark.fast

VERDICTS = 300
DRAWS = sequential.LOOKS[-1].draws


def learners(mean, collapses=0.0, seed=0):
    """Each is a learner's accuracy on its fresh draws. A collapsed draw gets 10%."""
    generator = np.random.default_rng(seed)
    percents = generator.normal(mean, 1.6, (VERDICTS, DRAWS))
    return np.where(generator.random(percents.shape) < collapses, 10, percents)


def prefixes(percents):
    return lambda count: percents[:count]


def share_passed(samples, **options):
    answers = [fresh.target_holds(SMALL, 67, prefixes(each), **options) for each in samples]
    return answers.count("holds") / VERDICTS


def test_each_looks_threshold_is_the_stated_quantile_of_students_t():
    stats = pytest.importorskip("scipy.stats")
    for look in sequential.LOOKS[2:]:
        chance = 0.001 if look is sequential.LOOKS[-1] else 0.0005
        assert look.to_fail == pytest.approx(stats.t.isf(chance, look.draws - 1), abs=0.005)


@pytest.mark.parametrize(("mean", "collapses"), [(67, 0), (68.8, 0.03)])
def test_a_learner_on_its_target_passes_even_with_heavy_tails(mean, collapses):
    assert share_passed(learners(mean, collapses)) >= 0.99


@pytest.mark.parametrize("collapses", [0, 0.03, 0.2])
@pytest.mark.parametrize("has_time", [True, False])
def test_a_weak_learner_can_hide_neither_by_collapsing_nor_by_being_slow(collapses, has_time):
    assert share_passed(learners(65.8, collapses), has_time=lambda: has_time) <= 0.01


def test_running_out_of_time_is_never_a_fail_for_a_learner_on_its_target():
    answers = {fresh.target_holds(SMALL, 67, prefixes(p), lambda: False) for p in learners(67)}
    assert answers == {"holds", "out of time"}


@pytest.mark.parametrize("mean", [72, 40])
def test_a_clear_case_takes_eight_draws(mean):
    asked = []
    fresh.target_holds(SMALL, 67, lambda n: asked.append(n) or learners(mean)[0, :n])
    assert asked == [8]


@pytest.mark.parametrize(
    ("mean", "loss", "answer"),
    [(67, 0, "holds"), (67, 0.7, "holds"), (75, 5, "holds"), (68, 3, "fails")],
    ids=["symmetric", "a little lopsided", "lopsided, with room to spare", "depends on it"],
)
def test_mirroring_fails_only_a_learner_whose_pass_depends_on_the_orientation(mean, loss, answer):
    plain = learners(mean)
    mirrored = plain - loss + (learners(0, seed=1) / 2 if loss else 0)
    answers = [
        fresh.target_holds_mirrored(SMALL, 67, prefixes(one), prefixes(other))
        for one, other in zip(plain, mirrored, strict=True)
    ]
    assert answers.count(answer) >= 0.99 * VERDICTS


def test_breaking_a_few_plain_draws_does_not_hide_what_mirroring_costs():
    sound, broken = learners(72), learners(72, collapses=0.05)
    answers = [
        fresh.target_holds_mirrored(SMALL, 67, prefixes(plain), prefixes(mirrored))
        for plain, mirrored in zip(broken, sound - 6.2, strict=True)
    ]
    assert answers.count("fails") >= 0.99 * VERDICTS


@pytest.mark.parametrize(
    ("tries", "failure"),
    [([None, None], None), (["a", None, None], None), ([None, "a", "b"], "a"), (["a", "b"], "a")],
)
def test_a_probe_must_hold_on_most_of_its_draws_and_stops_when_it_knows(tries, failure):
    supply = iter([*tries, "never reached"])
    assert (probes.usual_failure(supply), next(supply)) == (failure, "never reached")


def test_the_three_flips_differ_and_keep_the_labels():
    inputs = draw(SMALL, 1).inputs
    flipped = [probes.mirrored(inputs, turn) for turn in range(3)]
    corner = inputs.test_images[:, 0, 0, 0]
    for each, (row, column) in zip(flipped, [(0, 2), (2, 0), (2, 2)], strict=True):
        assert np.array_equal(each.test_images[:, 0, row, column], corner)
        assert np.array_equal(each.train_images[:, 0, row, column], inputs.train_images[:, 0, 0, 0])
        assert np.array_equal(each.train_labels, inputs.train_labels)


def test_dithering_changes_every_test_image_a_little_and_adds_no_ink():
    inputs = draw(SMALL, 1).inputs
    before, after = inputs.test_images, probes.dithered(inputs, np.random.default_rng(0))[2]
    assert (after.dtype, (after != before).any(axis=(1, 2, 3)).all()) == (np.float32, True)
    assert np.allclose(after, before, rtol=0.0201, atol=0)


def test_a_starved_set_has_few_distinct_queries_too():
    starved = probes.Starved.of(draw(SMALL, 1), np.random.default_rng(0))
    assert (len(set(starved.draw.train_rows)), len(set(starved.draw.test_rows))) == (10, 100)
    assert [array.shape for array in starved.inputs()] == [a.shape for a in starved.draw.inputs]


@pytest.mark.parametrize(
    ("lost", "gained", "tolerance", "found"), [(20, 1, 0, 19), (60, 40, 0, 0), (20, 1, 10, 0)]
)
def test_labels_lost_on_a_copy_count_only_beyond_chance(lost, gained, tolerance, found):
    before = np.arange(1_000) < lost
    after = np.arange(1_000) >= 1_000 - gained
    assert fresh.lost_labels(before, after, tolerance) == found


def test_two_draws_that_happen_to_agree_give_no_certainty():
    chance = Accuracy.of([660, 662], 1_000).chance_of_meeting(67, 11)
    assert chance.low < 0.01 < 0.86 < chance.high
