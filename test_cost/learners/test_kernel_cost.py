"""What the kernels cost: their code as compiled, and their time on a card beside the baselines'."""

import pytest

pytest.importorskip("triton", reason="needs the `gpu` extra")

from sutro_check.data.draws import draw
from sutro_check.kernels.compiler import ARCHITECTURES, compile_plan
from sutro_check.kernels.mlp import persistent, phased
from sutro_check.kernels.qda import fast, ordered
from sutro_check.testing.graphs import Captured, task_of
from sutro_check.testing.published import H32, MLP_SEEDS, PCA_QDA, PCA_QDA_SEEDS, QDA_SEEDS
from sutro_check.testing.records import gpu_task
from sutro_check.tiers import MEDIUM, SMALL

PLANS = {
    "h32-mlp": lambda: persistent.plan(SMALL, H32),
    "h32-mlp by phases": lambda: phased.plan(SMALL, H32),
    "qda": lambda: ordered.plan(SMALL),
    "fast-qda": lambda: fast.plan(SMALL),
}

each_architecture = pytest.mark.parametrize("architecture", ARCHITECTURES)


@pytest.mark.slow
@each_architecture
@pytest.mark.parametrize("name", PLANS)
def test_no_kernel_spills_a_register(name, architecture):
    kernels = compile_plan(PLANS[name](), architecture)
    assert {kernel.resources["STACK"] for kernel in kernels} == {0}


@pytest.mark.slow
@each_architecture
def test_h32s_step_loop_is_short(architecture):
    """The task's time is 12,000 turns of this loop, so a compiler's detour would show here."""
    (kernel,) = compile_plan(PLANS["h32-mlp"](), architecture)
    loop = kernel.opcodes(*kernel.longest_loop())
    assert loop["FADD"] + loop["FMUL"] == 684
    assert sum(count for name, count in loop.items() if name.startswith("BAR")) == 2
    assert loop.total() <= 920


@pytest.mark.slow
@each_architecture
def test_fast_qda_is_one_short_launch(architecture):
    """Its time is one warp's instructions end to end."""
    plan = PLANS["fast-qda"]()
    assert len(list(plan.launches())) == 1
    assert len(compile_plan(plan, architecture)[0].sass) < 1_900


def task(name):
    from sutro_check.kernels.qda import pytorch

    if name == "qda in PyTorch":
        return pytorch.qda
    if name.startswith("lean-"):
        return gpu_task(name, MEDIUM)
    return pytorch.pca_qda(MEDIUM, PCA_QDA) if name == "pca-qda" else task_of(PLANS[name]())


def timed(benchmark, name, drawn, copies):
    """Benchmark one replay of `copies` runs, and return how many labels are right.

    A replay costs the host some microseconds, so a short task wants a thousand copies: its
    milliseconds then read as the task's microseconds.
    """
    import torch

    run = Captured(task(name), drawn.inputs, copies)
    benchmark.group = f"{copies:,} × {benchmark.group}, on {torch.cuda.get_device_name()}"
    benchmark.pedantic(run.graph.replay_s, (1,), rounds=10, warmup_rounds=3)
    return drawn.correct(run(drawn.inputs)["labels"])


@pytest.mark.gpu
@pytest.mark.benchmark(group="H32")
@pytest.mark.parametrize("name", ["h32-mlp", "h32-mlp by phases"])
def test_on_a_card_time_of_h32(benchmark, name):
    assert timed(benchmark, name, draw(SMALL, MLP_SEEDS[0]), copies=1) == 680


@pytest.mark.gpu
@pytest.mark.benchmark(group="QDA")
@pytest.mark.parametrize("name", ["fast-qda", "qda", "qda in PyTorch"])
def test_on_a_card_time_of_qda(benchmark, name):
    assert timed(benchmark, name, draw(SMALL, QDA_SEEDS[0]), copies=1_000) > 670


@pytest.mark.gpu
@pytest.mark.usefixtures("mnist_folder")
@pytest.mark.benchmark(group="the medium tier")
@pytest.mark.parametrize("name", ["lean-medium", "lean-97", "lean-98", "pca-qda"])
def test_on_a_card_time_of_the_medium_tier(benchmark, name):
    assert timed(benchmark, name, draw(MEDIUM, PCA_QDA_SEEDS[0]), copies=10) > 9_450
