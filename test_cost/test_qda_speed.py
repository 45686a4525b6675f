"""The QDA entries' costs, each beside its baseline."""

import pytest

from sutro_check import gridmodel
from sutro_check.data.draws import draw
from sutro_check.gridmodel.learners import qda as grid_qda
from sutro_check.kernels.launcher import Task
from sutro_check.kernels.qda import fast, ordered, pytorch
from sutro_check.reference.pca_qda import plain as plain_pca
from sutro_check.reference.pca_qda import tuned as tuned_pca
from sutro_check.reference.qda import plain, tuned
from sutro_check.testing.graphs import time_in_graph
from sutro_check.testing.qda import PCA_QDA
from sutro_check.tiers import MEDIUM, SMALL

SMALL_TASKS = {
    "qda in PyTorch": lambda: pytorch.qda,
    "qda": lambda: Task(ordered.plan(SMALL)),
    "fast-qda": lambda: Task(fast.plan(SMALL)),
}


@pytest.mark.fast
def test_the_qda_grid_program_costs_less_than_upstreams():
    score = gridmodel.score(grid_qda.program(SMALL))
    assert score.energy_fj < 889_633_966
    assert score.cycles < 10_316_314


@pytest.mark.slow
@pytest.mark.benchmark(group="QDA reference, one draw")
@pytest.mark.parametrize("learn", [plain.learn, tuned.learn], ids=["plain", "tuned"])
def test_time_of_the_qda_reference(benchmark, learn):
    first = draw(SMALL, 20262101)
    outputs = benchmark.pedantic(learn, first.inputs, rounds=10, warmup_rounds=1)
    assert first.correct(outputs["labels"]) == 690


@pytest.mark.slow
@pytest.mark.usefixtures("mnist_folder")
@pytest.mark.benchmark(group="PCA-QDA reference, one draw")
@pytest.mark.parametrize("learn", [plain_pca.learn, tuned_pca.learn], ids=["plain", "tuned"])
def test_time_of_the_pca_qda_reference(benchmark, learn):
    first = draw(MEDIUM, 20261501)
    outputs = benchmark.pedantic(learn, (*first.inputs, PCA_QDA), rounds=3, warmup_rounds=1)
    assert first.correct(outputs["labels"]) == 9544


@pytest.mark.gpu
@pytest.mark.benchmark(group="small tier on the card, 1,000 tasks")
@pytest.mark.parametrize("name", SMALL_TASKS)
def test_time_of_qda_on_the_card(benchmark, name):
    first = draw(SMALL, 20262101)
    outputs = time_in_graph(benchmark, SMALL_TASKS[name](), first.inputs, copies=1_000)
    assert first.correct(outputs["labels"]) > 670


@pytest.mark.gpu
@pytest.mark.usefixtures("mnist_folder")
@pytest.mark.benchmark(group="medium tier on the card, 10 tasks")
def test_time_of_pca_qda_on_the_card(benchmark):
    first = draw(MEDIUM, 20261501)
    outputs = time_in_graph(benchmark, pytorch.pca_qda(MEDIUM, PCA_QDA), first.inputs, copies=10)
    assert first.correct(outputs["labels"]) > 9_500
