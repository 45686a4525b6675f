"""How fast the emulator runs compiled PTX, beside Triton's interpreter on the same kernels."""

import numpy as np
import pytest

pytest.importorskip("triton", reason="needs the `gpu` extra")

from functools import partial

import triton.language as tl

from sutro_check.data.draws import draw
from sutro_check.kernels import mlp
from sutro_check.kernels.emulator import emulate
from sutro_check.kernels.interpreter import interpret
from sutro_check.kernels.plan import Blank, Launch, Plan, by_name
from sutro_check.testing.device.tutorials import matmul, softmax
from sutro_check.testing.kernels import random_inputs
from sutro_check.testing.published import H32, MLP_SEEDS
from sutro_check.tiers import SMALL, Tier

pytestmark = pytest.mark.slow

TIER = Tier("unused", 1, 1, 1)
WAYS = {"fast run": partial(emulate, check=False), "race check": emulate, "interpreter": interpret}
each_way = pytest.mark.parametrize("run", WAYS.values(), ids=WAYS)


def timed(benchmark, run, plan, inputs):
    return benchmark.pedantic(run, (plan, inputs), rounds=2, warmup_rounds=1)


@pytest.mark.benchmark(group="Emulated H32, one draw")
def test_time_of_h32s_kernel(benchmark):
    first = draw(SMALL, MLP_SEEDS[0])
    outputs = timed(benchmark, WAYS["fast run"], mlp.plan(SMALL, H32), first.inputs)
    assert first.correct(outputs["labels"]) == 680


@pytest.mark.benchmark(group="Emulated softmax, 512 rows of 781")
@each_way
def test_time_of_a_softmax(benchmark, run):
    buffers = {"x": np.ones((512, 781), np.float32), "y": Blank((512, 781))}
    launch = Launch(softmax, by_name(*buffers, columns=781, WIDTH=1024), (512,))
    outputs = timed(benchmark, run, Plan(TIER, buffers, [launch], ["y"]), random_inputs(TIER))
    np.testing.assert_allclose(outputs["y"], 1 / 781)


@pytest.mark.benchmark(group="Emulated product of 512×512 matrices, 0.27 GFLOP")
@pytest.mark.parametrize("dtype", [np.float16, np.float32], ids=["f16", "tf32"])
@each_way
def test_time_of_a_product(benchmark, run, dtype):
    ones = np.ones((512, 512), dtype)
    buffers, kind = {"a": ones, "b": ones, "c": Blank(ones.shape)}, getattr(tl, ones.dtype.name)
    arguments = by_name(*buffers, rows=512, columns=512, depth=512, TILE=128, KIND=kind)
    plan = Plan(TIER, buffers, [Launch(matmul, arguments, (4, 4), stages=3)], ["c"])
    assert (timed(benchmark, run, plan, random_inputs(TIER))["c"] == 512).all()
