"""What lean-medium costs on the grid."""

import pytest

from sutro_check import gridmodel
from sutro_check.gridmodel.learners.lean_medium import classifier
from sutro_check.gridmodel.machine import OPS
from sutro_check.tiers import MEDIUM


@pytest.fixture(scope="module")
def program():
    return classifier.program(MEDIUM)


@pytest.mark.fast
def test_the_grid_program_has_the_price_that_its_readme_gives(program):
    score = gridmodel.score(program)
    assert (score.energy_fj, score.cycles) == (37_511_558_980, 363_469_657)


@pytest.mark.fast
def test_the_grid_program_is_a_small_file_of_upstreams_instructions(program):
    assert all(OPS[name].upstream for name in gridmodel.score(program).logical_instructions)
    assert len(gridmodel.dumps(program)) < 500_000
