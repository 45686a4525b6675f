"""QDA's kernels against the reference: interpreted, compiled and emulated, and on a card."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings

pytest.importorskip("triton", reason="needs the `gpu` extra")

import triton
import triton.language as tl

from sutro_check.base.arrays import assert_same_bits
from sutro_check.data.draws import draw
from sutro_check.errors import InputError
from sutro_check.kernels import compiler
from sutro_check.kernels.emulator import emulate
from sutro_check.kernels.interpreter import interpret
from sutro_check.kernels.plan import Launch, Plan
from sutro_check.kernels.qda import ordered
from sutro_check.kernels.qda.device.numerics import log
from sutro_check.reference.qda import plain
from sutro_check.testing.graphs import Captured, replay, task_of
from sutro_check.testing.published import QDA_SEEDS
from sutro_check.testing.qda import LOG_ARGUMENTS, qda_cases, qda_inputs
from sutro_check.tiers import SMALL, Tier

TINY = Tier("tiny", train_rows=301, test_rows=19, side=3)
each_architecture = pytest.mark.parametrize("architecture", compiler.ARCHITECTURES)


def assert_has_the_references_bits(outputs, inputs):
    assert set(outputs) == {"labels", "scores", "constant"}
    assert_same_bits(plain.learn(*inputs), outputs, ("reference", "kernel"))


@triton.jit
def _take_logs(values, count):
    index = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(values + index, log(tl.load(values + index, index < count)), index < count)


@pytest.mark.slow
@settings(max_examples=6)
@given(qda_cases(max_side=3))
def test_the_interpreted_qda_kernel_has_the_references_bits(case):
    tier, inputs = case
    assert_has_the_references_bits(interpret(ordered.plan(tier), inputs), inputs)


@pytest.mark.slow
@each_architecture
def test_the_compiled_qda_kernel_has_the_references_bits_on_all_draws(architecture):
    for seed in QDA_SEEDS:
        inputs = draw(SMALL, seed).inputs
        outputs = emulate(ordered.plan(SMALL), inputs, architecture=architecture)
        assert_has_the_references_bits(outputs, inputs)


@pytest.mark.slow
@settings(max_examples=20)
@given(qda_inputs(TINY), qda_inputs(TINY))
def test_the_compiled_qda_kernel_keeps_nothing_from_the_draw_before(earlier, inputs):
    assert_has_the_references_bits(emulate(ordered.plan(TINY), earlier, inputs), inputs)


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(1, 1, 1), (32, 16, 2), (ordered.MAX_TRAIN_ROWS, 3, 3)])
def test_the_compiled_qda_kernel_takes_its_extreme_shapes_with_all_rows_in_one_class(shape):
    rows, queries, side = shape
    images = np.random.default_rng(0).random((rows + queries, 1, side, side), np.float32)
    inputs = images[:rows], np.full(rows, 9), images[rows:]
    assert_has_the_references_bits(emulate(ordered.plan(Tier("tiny", *shape)), inputs), inputs)


@pytest.mark.slow
@np.errstate(all="ignore")
def test_the_compiled_logarithm_has_the_bits_of_the_definition():
    count = len(LOG_ARGUMENTS)
    launch = Launch(_take_logs, {"values": "logs", "count": count}, (triton.cdiv(count, 128),))
    plan = Plan(SMALL, {"logs": LOG_ARGUMENTS}, [launch], outputs=["logs"])
    assert_same_bits(emulate(plan, draw(SMALL, 1).inputs), {"logs": plain.log(LOG_ARGUMENTS)})


@pytest.mark.fast
@pytest.mark.parametrize("tier", [replace(SMALL, side=4), replace(SMALL, train_rows=4_097)])
def test_the_qda_kernel_refuses_a_tier_that_it_cannot_hold(tier):
    with pytest.raises(InputError, match=f"not {tier.train_rows:,} of {tier.side}×{tier.side}"):
        ordered.plan(tier)


@pytest.mark.gpu
def test_on_a_card_the_qda_kernel_has_the_references_bits_on_all_draws():
    run = Captured(task_of(ordered.plan(SMALL)), draw(SMALL, 1).inputs)
    for seed in QDA_SEEDS:
        inputs = draw(SMALL, seed).inputs
        assert_has_the_references_bits(run(inputs), inputs)


@pytest.mark.gpu
@settings(max_examples=20)
@given(qda_inputs(TINY))
def test_on_a_card_the_qda_kernel_has_the_references_bits_on_degenerate_classes(inputs):
    assert_has_the_references_bits(replay(ordered.plan(TINY), inputs), inputs)
