"""Rules that take one pilot draw and no evidence: a submitter's quick check."""

import pytest

from sutro_check.judge.pilot import pilot_agreement
from sutro_check.judge.plugin import for_implementations, skip

STAGE = 3

pytestmark = for_implementations(pytest.mark.fast)


def test_learner_returns_one_label_for_each_test_image(runner, implementation):
    """The implementation runs within its limits, and returns a class for each test image."""
    runner.pilot(implementation)


def test_implementations_agree_on_a_pilot_draw(runner, implementation, findings):
    """On a pilot draw, the implementation agrees with the first as closely as it claims."""
    if implementation == runner.implementations()[0]:
        skip("not applicable", "the others are compared with this one")
    agreement = pilot_agreement(runner, implementation)
    assert agreement.supports(findings.claimed), agreement.complaint(
        implementation, findings.claimed
    )
