"""The persistent kernel's cost: its step loop as compiled, and its time beside the baseline's."""

import pytest

from sutro_check.data.draws import draw
from sutro_check.kernels import compiler
from sutro_check.kernels.launcher import Task
from sutro_check.kernels.mlp import persistent, phased
from sutro_check.reference.mlp.params import Mlp
from sutro_check.testing.graphs import time_in_graph
from sutro_check.tiers import SMALL

H32 = Mlp(width=32, epochs=300, batch=25, learning_rate=0.2, seed=101)


@pytest.mark.slow
@pytest.mark.parametrize("architecture", compiler.ARCHITECTURES)
def test_h32s_step_loop_is_short_and_stays_in_registers(architecture):
    """The task's time is 12,000 turns of this loop, so a compiler's detour would show here."""
    (kernel,) = compiler.compile_plan(persistent.plan(SMALL, H32), architecture)
    loop = kernel.opcodes(*kernel.longest_loop())
    assert loop["FADD"] + loop["FMUL"] == 684
    assert sum(count for name, count in loop.items() if name.startswith("BAR")) == 2
    assert loop.total() <= 920
    assert kernel.resources["STACK"] == 0


@pytest.mark.gpu
@pytest.mark.benchmark(group="H32 on the card, one task")
@pytest.mark.parametrize("path", [persistent, phased], ids=["persistent", "launch-per-phase"])
def test_time_of_h32_on_the_card(benchmark, path):
    first = draw(SMALL, 20261201)
    outputs = time_in_graph(benchmark, Task(path.plan(SMALL, H32)), first.inputs, copies=1)
    assert first.correct(outputs["labels"]) == 680
