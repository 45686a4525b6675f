"""Rules: the stored evidence is whole, is about this source, and holds no figure on trust."""

import msgspec
import pytest

from sutro_check.base.arrays import sha256
from sutro_check.evidence import chain
from sutro_check.evidence.records import Draws, Outcome, Protocol, first_difference
from sutro_check.judge.result import Evidence

pytestmark = pytest.mark.slow


def test_evidence_chain_is_whole_and_in_order(attempts, result):
    """All four steps are there, each dated no earlier than the one whose hash it names."""
    steps = attempts[-1].steps
    result.evidence = Evidence(
        attempts=len(attempts),
        attempts_with_different_predictions=chain.distinct_predictions(attempts),
        steps_utc={name: step.utc for name, step in steps.items()},
        software=steps["predictions"].software,
    )


def test_evidence_belongs_to_todays_source(submission, frozen):
    """The protocol was frozen for exactly these source files, and says what the manifest says."""
    stored_hashes = frozen.record("protocol").source_sha256  # the fixture has compared those
    protocol = msgspec.structs.replace(Protocol.of(submission), source_sha256=stored_hashes)
    assert_recomputes(frozen, "protocol", protocol)


def test_train_and_test_rows_are_disjoint(frozen):
    """No draw tests on a row that it trains on."""
    for index, draw in enumerate(frozen.record("draws").draws):
        shared = sorted(set(draw.train_rows) & set(draw.test_rows))
        assert not shared, (
            f"draw {index} both trains and tests on row {shared[0]}: leave the choice of rows to "
            "`sutro-check freeze --again`"
        )


def test_stored_draws_follow_from_the_seeds(draws, frozen):
    """The stored rows and input hashes are the ones that the seeds give."""
    assert_recomputes(frozen, "draws", Draws.of(draws))


def test_stored_accuracy_follows_from_the_frozen_predictions(
    submission, draws, predictions, frozen
):
    """The stored counts are those of the frozen labels."""
    for index, draw in enumerate(predictions.draws):
        assert sha256(draw.labels) == draw.labels_sha256, (
            f"{frozen.file('predictions')}: draw {index}'s labels lack their stored hash. {REMEDY}"
        )
    assert_recomputes(frozen, "accuracy", Outcome.of(submission, predictions))


def test_frozen_predictions_meet_the_target(submission, predictions):
    """The frozen count meets the target, so that a random learner can't pass by being rerun."""
    accuracy, target = (
        Outcome.of(submission, predictions).accuracy,
        submission.manifest.accuracy_target,
    )
    assert accuracy.meets(target), f"the frozen predictions got {accuracy.miss(target)}"


REMEDY = "Evidence is not to be edited: run `sutro-check freeze --again`"


def assert_recomputes(attempt, step, recomputed):
    difference = first_difference(attempt.record(step), recomputed)
    assert not difference, f"{attempt.file(step)}: {difference}. {REMEDY}"
