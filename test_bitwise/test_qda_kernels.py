"""QDA's GPU code against the reference: interpreted, compiled and emulated, and on a card."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from hypothesis import given, settings

from sutro_check.arrays import assert_same_bits
from sutro_check.data.draws import draw
from sutro_check.kernels import compiler
from sutro_check.kernels.emulator import Fault, emulate
from sutro_check.kernels.interpreter import interpret
from sutro_check.kernels.launcher import Task
from sutro_check.kernels.plan import Launch, Plan
from sutro_check.kernels.qda import fast, ordered, pytorch
from sutro_check.kernels.qda.device.numerics import log
from sutro_check.reference.pca_qda import tuned as pca_qda
from sutro_check.reference.qda import fast as fast_reference
from sutro_check.reference.qda import plain, tuned
from sutro_check.testing.graphs import Graph
from sutro_check.testing.qda import LOG_ARGUMENTS, PCA_QDA, QDA_SEEDS, qda_cases, qda_inputs
from sutro_check.tiers import MEDIUM, SMALL, Tier

TINY = Tier("tiny", train_rows=301, test_rows=19, side=3)
each_architecture = pytest.mark.parametrize("architecture", compiler.ARCHITECTURES)


def assert_has_the_references_bits(outputs, inputs):
    assert set(outputs) == {"labels", "scores", "constant"}
    assert_same_bits(plain.learn(*inputs), outputs, ("reference", "kernel"))


def assert_nearly_the_same_labels(found, wanted):
    """Rounding moves only the queries that lie on a boundary."""
    assert np.mean(found["labels"] == wanted["labels"]) >= 0.99


def fused(plan):
    return replace(plan, steps=[replace(launch, fuse=True) for launch in plan.steps])


def on_cpu_tensors(task, inputs):
    return {"labels": task(*map(torch.from_numpy, inputs)).numpy()}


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


@pytest.mark.slow
def test_the_qda_kernel_has_no_inexact_instruction():
    assert compiler.audit(ordered.plan(SMALL)) == []


@pytest.mark.slow
def test_with_fusion_on_the_qda_kernel_fails_both_the_audit_and_the_comparison():
    plan, inputs = fused(ordered.plan(SMALL)), draw(SMALL, 1).inputs
    assert len(compiler.audit(plan)) == len(plan.steps) * len(compiler.ARCHITECTURES)
    with pytest.raises(AssertionError, match="differs"):
        assert_has_the_references_bits(emulate(plan, inputs), inputs)


@pytest.mark.slow
def test_without_its_barriers_the_qda_kernel_fails_the_race_check():
    edit = partial(re.sub, r"bar(rier)?\.sync\S*\s+0;", "")
    with pytest.raises(Fault, match=r"race|unwritten"):
        emulate(ordered.plan(SMALL), draw(SMALL, 1).inputs, edit=edit)


@pytest.mark.slow
def test_the_interpreted_fast_kernel_agrees_with_its_reference():
    inputs = draw(SMALL, 10_000).inputs
    assert_nearly_the_same_labels(
        interpret(fast.plan(SMALL), inputs), fast_reference.learn(*inputs)
    )


@pytest.mark.slow
def test_the_interpreted_fast_kernel_copes_with_empty_and_singular_classes():
    images, labels, queries = draw(SMALL, 10_001).inputs
    images[labels == 1, 0, 0, 0] = 0
    inputs = images, np.where(labels == 0, 9, labels), queries[:203]
    found = interpret(fast.plan(replace(SMALL, test_rows=203)), inputs)
    assert set(found["labels"]) == set(range(1, 10))
    assert_nearly_the_same_labels(found, fast_reference.learn(*inputs))


@pytest.mark.slow
@each_architecture
def test_the_fast_kernel_is_one_short_launch_that_fits_in_registers(architecture):
    """Its time is one warp's instructions end to end, so a compiler's detour would show here."""
    plan = fast.plan(SMALL)
    (kernel,) = compiler.compile_plan(plan, architecture)
    assert len(list(plan.launches())) == 1
    assert kernel.resources["STACK"] == 0
    assert len(kernel.sass) < 1_900


@pytest.mark.slow
def test_qda_in_pytorch_agrees_with_the_reference():
    images, labels, queries = draw(SMALL, 1).inputs
    images[labels == 1, 0, 0, 0] = 0.125  # scales to zero: singular in any order of summation
    inputs = images, labels, queries
    assert_nearly_the_same_labels(on_cpu_tensors(pytorch.qda, inputs), tuned.learn(*inputs))


@pytest.mark.slow
@pytest.mark.usefixtures("mnist_folder")
def test_pca_qda_in_pytorch_agrees_with_the_reference():
    inputs = draw(MEDIUM, 1).inputs
    found = on_cpu_tensors(pytorch.pca_qda(MEDIUM, PCA_QDA, "cpu"), inputs)
    assert_nearly_the_same_labels(found, pca_qda.learn(*inputs, PCA_QDA))


@pytest.mark.slow
def test_the_pytorch_learners_never_look_at_a_value():
    """A graph could not capture them if they did. Meta tensors have no values to look at."""
    for tier, task in ((SMALL, pytorch.qda), (MEDIUM, pytorch.pca_qda(MEDIUM, PCA_QDA, "meta"))):
        images = torch.empty(tier.train_rows, 1, tier.side, tier.side, device="meta")
        labels = torch.empty(tier.train_rows, dtype=torch.int64, device="meta")
        assert task(images, labels, images).shape == labels.shape


@pytest.mark.gpu
def test_on_a_card_the_qda_kernel_has_the_references_bits_on_all_draws():
    graph = Graph(Task(ordered.plan(SMALL)), draw(SMALL, 1).inputs)
    for seed in QDA_SEEDS:
        inputs = draw(SMALL, seed).inputs
        assert_has_the_references_bits(graph(inputs), inputs)


@pytest.mark.gpu
@settings(max_examples=20)
@given(qda_inputs(TINY))
def test_on_a_card_the_qda_kernel_has_the_references_bits_on_degenerate_classes(inputs):
    assert_has_the_references_bits(Graph(Task(ordered.plan(TINY)), inputs)(inputs), inputs)


@pytest.mark.gpu
def test_on_a_card_the_fast_kernel_agrees_with_its_reference_and_repeats_itself():
    graph = Graph(Task(fast.plan(SMALL)), draw(SMALL, 1).inputs)
    for seed in range(10_000, 10_011):
        inputs = draw(SMALL, seed).inputs
        found = graph(inputs)
        assert_nearly_the_same_labels(found, fast_reference.learn(*inputs))
        assert_same_bits(graph(inputs), found, ("second replay", "first replay"))


@pytest.mark.gpu
@pytest.mark.usefixtures("mnist_folder")
def test_on_a_card_pca_qda_in_pytorch_agrees_with_the_reference():
    graph = Graph(pytorch.pca_qda(MEDIUM, PCA_QDA), draw(MEDIUM, 1).inputs)
    inputs = draw(MEDIUM, 2).inputs
    assert_nearly_the_same_labels(graph(inputs), pca_qda.learn(*inputs, PCA_QDA))
