"""lean-medium's kernels against its reference: interpreted, audited, emulated, and on a card."""

import re
from dataclasses import replace
from functools import partial

import pytest

pytest.importorskip("triton", reason="needs the `gpu` extra")

from sutro_check.base.arrays import assert_same_bits
from sutro_check.kernels.audit import audit
from sutro_check.kernels.compiler import ARCHITECTURES
from sutro_check.kernels.emulator import Fault, emulate
from sutro_check.kernels.interpreter import interpret
from sutro_check.kernels.lean_medium.launches import plan
from sutro_check.reference.lean_medium.plain import learn
from sutro_check.testing.graphs import Captured, task_of
from sutro_check.testing.kernels import BARRIER, random_inputs, sparse_inputs, with_fusion
from sutro_check.tiers import MEDIUM, Tier

# Multiples of 16, like the medium tier's sizes, so that Triton specialises both alike.
# The last block of threads is partly empty, and the unrolled sum leaves a remainder.
AWKWARD = Tier("awkward", train_rows=560, test_rows=144, side=9)


@pytest.mark.slow
def test_interpreted_kernels_have_the_reference_bits_after_another_draw():
    tier = replace(AWKWARD, train_rows=140)
    earlier, inputs = sparse_inputs(tier, 6), sparse_inputs(tier, 7)
    assert_same_bits(interpret(plan(tier), earlier, inputs), learn(*inputs))


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_compiled_kernels_have_the_reference_bits_and_no_race(architecture):
    inputs = sparse_inputs(AWKWARD, 8)
    assert_same_bits(emulate(plan(AWKWARD), inputs, architecture=architecture), learn(*inputs))


@pytest.mark.slow
def test_without_their_barriers_the_kernels_fail_the_race_check():
    with pytest.raises(Fault, match=r"fit: (race|read of a word that nothing has written)"):
        emulate(plan(AWKWARD), sparse_inputs(AWKWARD, 8), edit=partial(re.sub, BARRIER, ""))


@pytest.mark.slow
def test_kernels_hold_no_inexact_opcode_unless_fusion_is_allowed():
    exact = plan(MEDIUM)
    assert audit(exact) == []
    assert audit(with_fusion(replace(exact, steps=[exact.steps[1]])))


@pytest.mark.gpu
def test_on_a_card_the_kernels_have_the_reference_bits_at_full_size():
    """Made-up images need no download. The entry's own rules compare its declared draws."""
    run = Captured(task_of(plan(MEDIUM)), random_inputs(MEDIUM))
    for inputs in (sparse_inputs(MEDIUM, 1), random_inputs(MEDIUM, 2)):
        assert_same_bits(run(inputs), learn(*inputs), ("gpu", "reference"))
