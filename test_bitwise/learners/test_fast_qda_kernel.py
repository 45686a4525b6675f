"""Fast QDA's kernel against its reference: interpreted, compiled and emulated, and on a card."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

pytest.importorskip("triton", reason="needs the `gpu` extra")

from sutro_check.base.arrays import assert_same_bits
from sutro_check.data.draws import draw
from sutro_check.errors import InputError
from sutro_check.kernels.compiler import ARCHITECTURES
from sutro_check.kernels.emulator import emulate
from sutro_check.kernels.interpreter import interpret
from sutro_check.kernels.qda.fast import plan
from sutro_check.reference.qda.fast import learn
from sutro_check.testing.graphs import Captured, task_of
from sutro_check.testing.qda import assert_nearly_the_same_labels
from sutro_check.tiers import MEDIUM, SMALL

each_way = pytest.mark.parametrize(
    "run",
    [interpret, *(partial(emulate, architecture=each) for each in ARCHITECTURES)],
    ids=["interpreted", *(f"sm_{each}" for each in ARCHITECTURES)],
)


@pytest.mark.slow
@each_way
def test_the_kernel_copes_with_empty_and_singular_classes(run):
    images, labels, queries = draw(SMALL, 10_001).inputs
    images[labels == 1, 0, 0, 0] = 0
    inputs = images, np.where(labels == 0, 9, labels), queries[:203]
    found = run(plan(replace(SMALL, test_rows=203)), inputs)
    assert set(found["labels"]) == set(range(1, 10))
    assert_nearly_the_same_labels(found, learn(*inputs))


@pytest.mark.fast
@pytest.mark.parametrize("tier", [MEDIUM, replace(SMALL, train_rows=511)])
def test_the_kernel_refuses_a_tier_that_it_cannot_hold(tier):
    with pytest.raises(InputError, match=f"not {tier.train_rows:,} of {tier.side}×{tier.side}"):
        plan(tier)


@pytest.mark.gpu
def test_on_a_card_the_kernel_agrees_with_its_reference_and_repeats_itself():
    run = Captured(task_of(plan(SMALL)), draw(SMALL, 1).inputs)
    for seed in range(10_000, 10_011):
        inputs = draw(SMALL, seed).inputs
        found = run(inputs)
        assert_nearly_the_same_labels(found, learn(*inputs))
        assert_same_bits(run(inputs), found, ("second replay", "first replay"))
