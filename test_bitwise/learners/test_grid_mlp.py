"""The MLP's grid program computes the reference's bits."""

import pytest
from hypothesis import given, settings

from sutro_check import gridmodel
from sutro_check.base.arrays import assert_same_bits
from sutro_check.data.draws import draw
from sutro_check.gridmodel.learners.mlp import program
from sutro_check.gridmodel.serial.executor import SerialExecutor
from sutro_check.reference.mlp import plain, tuned
from sutro_check.testing.published import H32, MLP_SEEDS
from sutro_check.testing.strategies import mlp_cases
from sutro_check.tiers import SMALL


def assert_same_model(found, wanted):
    del wanted["scores"]  # the program streams them
    assert_same_bits(found, wanted, ("grid", "reference"))


def assert_case_agrees(case, executor):
    found = executor(program(case.tier, case.mlp, case.start))(gridmodel.tape(*case.inputs))
    assert_same_model(found, plain.learn(*case.inputs, case.mlp, case.start))


@pytest.mark.fast
@settings(max_examples=40)
@given(mlp_cases())
def test_a_tiny_mlps_program_gives_the_definitions_bits(case):
    assert_case_agrees(case, gridmodel.executor)


@pytest.mark.slow
@settings(max_examples=15)
@given(mlp_cases())
def test_a_tiny_mlps_program_gives_those_bits_when_all_its_loops_are_compiled(case):
    assert_case_agrees(case, lambda built: SerialExecutor(built.table, hot=0))


@pytest.mark.slow
def test_the_h32_program_gives_the_references_parameters_and_labels_on_all_11_draws():
    execute, correct = gridmodel.executor(program(SMALL, H32)), []
    for seed in MLP_SEEDS:
        drawn = draw(SMALL, seed)
        found = execute(gridmodel.tape(*drawn.inputs))
        assert_same_model(found, tuned.learn(*drawn.inputs, H32))
        correct.append(drawn.correct(found["labels"]))
    assert correct == [680, 685, 674, 659, 655, 678, 654, 684, 670, 693, 643]
