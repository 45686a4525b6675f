"""The QDA entries' costs on the grid and the CPU, each beside its baseline."""

import pytest

from sutro_check import gridmodel
from sutro_check.data.draws import draw
from sutro_check.gridmodel.learners import qda as grid_qda
from sutro_check.reference.pca_qda import plain as plain_pca
from sutro_check.reference.pca_qda import tuned as tuned_pca
from sutro_check.reference.qda import plain, tuned
from sutro_check.testing.published import PCA_QDA, PCA_QDA_SEEDS, QDA_SEEDS
from sutro_check.tiers import MEDIUM, SMALL


@pytest.mark.fast
def test_the_qda_grid_program_costs_less_than_upstreams():
    score = gridmodel.score(grid_qda.program(SMALL))
    assert score.energy_fj < 889_633_966
    assert score.cycles < 10_316_314


@pytest.mark.slow
@pytest.mark.benchmark(group="QDA reference, one draw")
@pytest.mark.parametrize("learn", [plain.learn, tuned.learn], ids=["plain", "tuned"])
def test_time_of_the_qda_reference(benchmark, learn):
    first = draw(SMALL, QDA_SEEDS[0])
    outputs = benchmark.pedantic(learn, first.inputs, rounds=10, warmup_rounds=1)
    assert first.correct(outputs["labels"]) == 690


@pytest.mark.slow
@pytest.mark.usefixtures("mnist_folder")
@pytest.mark.benchmark(group="PCA-QDA reference, one draw")
@pytest.mark.parametrize("learn", [plain_pca.learn, tuned_pca.learn], ids=["plain", "tuned"])
def test_time_of_the_pca_qda_reference(benchmark, learn):
    first = draw(MEDIUM, PCA_QDA_SEEDS[0])
    outputs = benchmark.pedantic(learn, (*first.inputs, PCA_QDA), rounds=3, warmup_rounds=1)
    assert first.correct(outputs["labels"]) == 9544
