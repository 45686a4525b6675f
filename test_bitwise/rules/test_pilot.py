"""Rules that take a pilot draw and no evidence. They are a submitter's quick check."""

import pytest

from sutro_check.judge import pilot
from sutro_check.judge.outcomes import skip
from sutro_check.judge.plugin import for_implementations

pytestmark = for_implementations(pytest.mark.fast)


def test_learner_returns_one_label_for_each_test_image(runner, implementation):
    """The implementation runs within its limits, and returns a class for each test image."""
    runner.pilot(implementation)


def test_learner_is_not_far_under_its_target(runner, implementation):
    """On one of three pilot draws at least, the implementation comes near its target."""
    problem = pilot.why_far_under_target(runner, implementation)
    assert not problem, problem


def test_implementations_agree_on_a_pilot_draw(runner, implementation, findings):
    """On a pilot draw, the implementation agrees with the first as closely as it claims."""
    if implementation == runner.first:
        skip("not applicable", "the others are compared with this one")
    problem = pilot.broken_claim(runner, implementation, findings)
    assert not problem, problem
