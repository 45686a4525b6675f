"""A traced program has the bits of the function that it was traced from."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sutro_check import gridmodel
from sutro_check.base.arrays import assert_same_bits
from sutro_check.gridmodel.serial import literal
from sutro_check.testing import array_programs


def assert_traces(function, tier, seed=0):
    program, task = gridmodel.trace(function, tier), array_programs.task(tier, seed)
    run = literal.Run(program.listing, gridmodel.tape(*task, order=tier.tape_order))
    assert_same_bits(run.outputs, function(*task), ("the program", "NumPy"))
    gridmodel.require_tapes(program.score(), tier)
    assert gridmodel.upstream_refusal(program) is None


@pytest.mark.slow
@settings(max_examples=200)
@given(array_programs.learners(), array_programs.tiers(), st.integers(0, 99))
def test_a_random_learner_has_numpys_bits_in_the_literal_interpreter(learner, tier, seed):
    assert_traces(learner, tier, seed)
