"""Rules of the A100 track: the entry learns. They use a card, or else the stand-in for CUDA."""

import pytest

from sutro_check.a100 import afresh, scoring
from sutro_check.errors import UnavailableError
from sutro_check.judge.outcomes import skip
from sutro_check.run import card

pytestmark = pytest.mark.slow if card.why_no_card() else pytest.mark.gpu


def test_entry_runs_in_a_sandbox(a100_caller):
    """The kernel confines every call of the entry's code."""
    if not a100_caller.worker.sandbox:
        skip("not applicable", "the entry is trusted, or was run with --no-sandbox")


def test_every_call_returns_labels_in_time(a100_runs):
    """Each call and its warm-up return 10,000 integers on the GPU, within their time limits."""
    a100_runs[-1].finished()


def test_mnist_total_meets_the_band(a100_entry, a100_runs):
    """Over a run's 11 MNIST draws, the error is within the difficulty's band."""
    for problem in scoring.low_total(a100_runs[-1].finished(), a100_entry.band_bp):
        raise AssertionError(
            f"{problem}. A run's total varies with its split, and `sutro-check pilot` gives the "
            "chance of passing and the margin that is needed"
        )


def test_no_mnist_draw_is_far_below_the_band(a100_entry, a100_runs):
    """No MNIST draw has over 1.5 points more error than the band."""
    for problem in scoring.weak_draws(a100_runs[-1].calls, a100_entry.band_bp):
        raise AssertionError(problem)
    a100_runs[-1].finished()


def test_holdout_is_learned(a100_runs, a100_findings):
    """On four draws of another data set, at least 15% of the labels are right."""
    calls = a100_runs[-1].finished()
    if not a100_findings.holdout:
        raise UnavailableError("\n".join(a100_findings.missing_sets.values()))
    for problem in scoring.low_holdout(calls):
        raise AssertionError(f"{problem}. The entry must learn from the data that it is given")


def test_each_call_starts_afresh(a100_caller, a100_runs):
    """The labels for a draw don't depend on the warm-up, beyond the entry's own randomness."""
    a100_runs[-1].finished()
    schedule, title = a100_runs[-1].schedule, f"{a100_caller.entry.function}() after a warm-up"
    task = schedule.mnist.draw(schedule.generator).task()

    def answer(warm_up):
        return a100_caller.labels(title, warm_up, task, reseeded=True)

    def answers(warm_ups):
        return list(a100_caller.each("one draw after different warm-ups", answer, warm_ups))

    with a100_caller.ready():
        found = afresh.dependence(answers, task, schedule.warm_up.draw(schedule.generator).task())
    assert not found, (
        f"{found}. In each call, reset all that the last one changed: weights, the optimizer's "
        "state, buffers in a CUDA graph, and any random generator of your own"
    )
