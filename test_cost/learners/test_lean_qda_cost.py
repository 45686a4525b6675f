"""What the lean QDA's energy layouts cost: the figures in docs/lean-qda.md, and their bounds."""

import pytest

from sutro_check import gridmodel
from sutro_check.gridmodel.machine import OPS
from sutro_check.testing.lean_qda import program

UPSTREAM_RECORD_FJ = 889_633_966


@pytest.mark.fast
def test_the_serialized_program_takes_under_half_the_energy_of_upstreams_record():
    score = gridmodel.score(program("lean-qda"))
    assert (score.energy_fj, score.cycles) == (405_954_242, 3_718_542)
    assert 2 * score.energy_fj < UPSTREAM_RECORD_FJ


@pytest.mark.fast
def test_the_serialized_program_is_a_small_file_of_upstreams_instructions():
    serialized = program("lean-qda")
    assert all(OPS[name].upstream for name in gridmodel.score(serialized).logical_instructions)
    assert len(gridmodel.dumps(serialized)) < 1_000_000


@pytest.mark.slow
def test_the_row_program_takes_under_a_seventh_of_the_energy_of_upstreams_record():
    """The file is read back, so it is the checker that vouches for the schedule."""
    score = gridmodel.score(gridmodel.loads(gridmodel.dumps(program("lean-qda-row"))))
    assert (score.energy_fj, score.cycles) == (117_032_332, 230_830)
    assert 7 * score.energy_fj < UPSTREAM_RECORD_FJ
