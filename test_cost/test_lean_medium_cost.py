"""What lean-medium costs, on the grid and on a card."""

import pytest

from sutro_check import gridmodel
from sutro_check.data.draws import draw
from sutro_check.gridmodel.learners.lean_medium import classifier
from sutro_check.gridmodel.machine import OPS
from sutro_check.tiers import MEDIUM


@pytest.fixture(scope="module")
def program():
    return classifier.program(MEDIUM)


@pytest.mark.fast
def test_the_grid_program_has_the_price_that_its_readme_gives(program):
    score = gridmodel.score(program)
    assert (score.energy_fj, score.cycles) == (36_795_061_772, 353_892_110)


@pytest.mark.fast
def test_the_grid_program_is_a_small_file_of_upstreams_instructions(program):
    assert all(OPS[name].upstream for name in gridmodel.score(program).logical_instructions)
    assert len(gridmodel.dumps(program)) < 500_000


@pytest.mark.slow
def test_no_kernel_spills_a_register():
    from sutro_check.kernels.compiler import ARCHITECTURES, compile_plan
    from sutro_check.kernels.lean_medium.launches import plan

    for architecture in ARCHITECTURES:
        kernels = compile_plan(plan(MEDIUM), architecture)
        assert [kernel.resources["STACK"] for kernel in kernels] == [0] * 4


@pytest.mark.gpu
@pytest.mark.usefixtures("mnist_folder")
@pytest.mark.benchmark(group="medium tier on the card, 10 tasks")  # beside PCA-QDA
def test_time_of_lean_medium_on_the_card(benchmark):
    from sutro_check.kernels.launcher import Task
    from sutro_check.kernels.lean_medium.launches import plan
    from sutro_check.testing.graphs import time_in_graph

    pilot = draw(MEDIUM, 1)
    outputs = time_in_graph(benchmark, Task(plan(MEDIUM)), pilot.inputs, copies=10)
    assert pilot.correct(outputs["labels"]) > 9_450
