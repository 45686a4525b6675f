"""The MLP's kernels against the definition: interpreted, audited, emulated, and on a card."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings

pytest.importorskip("triton", reason="needs the `gpu` extra")

from sutro_check.base.arrays import assert_same_bits
from sutro_check.data.draws import draw
from sutro_check.errors import InputError
from sutro_check.kernels import compiler
from sutro_check.kernels import mlp as kernels
from sutro_check.kernels.audit import audit
from sutro_check.kernels.emulator import emulate
from sutro_check.kernels.interpreter import interpret
from sutro_check.kernels.mlp import persistent, phased
from sutro_check.reference.mlp import plain, tuned
from sutro_check.reference.mlp.params import Mlp, Weights
from sutro_check.testing import strategies
from sutro_check.testing.graphs import Captured, replay, task_of
from sutro_check.testing.kernels import random_inputs
from sutro_check.testing.published import H32, H64, MLP_SEEDS
from sutro_check.tiers import MEDIUM, ORIGINAL, SMALL, Tier

SIDES = ("the kernel", "the reference")

# Row counts and epochs are no part of the compiled code, so this runs H32's very kernel.
BRIEF = replace(H32, epochs=2)
FEW_ROWS = Tier("tiny", train_rows=50, test_rows=28, side=3)

CORNERS = [(1, 1, 1), (33, 5, 2), (32, 50, 3), (64, 25, 3), (64, 40, 3)]
"""Of the persistent kernel's range: width, batch and side."""

each_path = pytest.mark.parametrize("path", [persistent, phased], ids=["persistent", "phased"])
each_architecture = pytest.mark.parametrize("architecture", compiler.ARCHITECTURES)


def corner(width, batch, side):
    return Tier("tiny", 2 * batch, batch + 3, side), replace(BRIEF, width=width, batch=batch)


def assert_has_the_definitions_bits(run, path, tier, mlp, inputs=None, start=None, **options):
    inputs = inputs or random_inputs(tier)
    outputs = run(path.plan(tier, mlp, start), inputs, **options)
    assert_same_bits(outputs, plain.learn(*inputs, mlp, start), SIDES)


@pytest.mark.parametrize(
    ("path", "examples"),
    [
        pytest.param(persistent, 3, id="persistent-few", marks=pytest.mark.fast),
        pytest.param(phased, 10, id="phased-few", marks=pytest.mark.fast),
        pytest.param(persistent, 25, id="persistent-many", marks=pytest.mark.slow),
        pytest.param(phased, 40, id="phased-many", marks=pytest.mark.slow),
    ],
)
def test_interpreted_kernels_have_the_bits_of_the_definition(path, examples):
    @settings(max_examples=examples)
    @given(strategies.mlp_cases())
    def check(case):
        assert_has_the_definitions_bits(
            interpret, path, case.tier, case.mlp, case.inputs, case.start
        )

    check()


@pytest.mark.fast
def test_the_interpreter_shows_a_step_that_is_one_ulp_off():
    tier, mlp = Tier("tiny", 2, 1, side=2), Mlp(3, 1, 2, learning_rate=2.0, seed=0)
    inputs = random_inputs(tier)
    outputs = interpret(phased.plan(tier, replace(mlp, learning_rate=2 + 2**-22)), inputs)
    with pytest.raises(AssertionError, match="ulp"):
        assert_same_bits(outputs, plain.learn(*inputs, mlp))


@pytest.mark.fast
@each_architecture
@settings(max_examples=15)
@given(strategies.inputs(FEW_ROWS), strategies.start_weights(BRIEF, 9))
def test_h32s_compiled_kernel_has_the_bits_of_the_definition(architecture, inputs, start):
    assert_has_the_definitions_bits(
        emulate, persistent, FEW_ROWS, BRIEF, inputs, start, architecture=architecture
    )


@pytest.mark.slow
@each_architecture
def test_h32s_compiled_kernel_has_the_references_bits_on_a_whole_draw(architecture):
    """The brief runs have checked this very code for races."""
    inputs = draw(SMALL, MLP_SEEDS[0]).inputs
    outputs = emulate(kernels.plan(SMALL, H32), inputs, architecture=architecture, check=False)
    assert_same_bits(outputs, tuned.learn(*inputs, H32), SIDES)


@pytest.mark.slow
@each_path
@each_architecture
def test_a_brief_task_compiles_to_the_very_code_of_the_full_one(path, architecture):
    """Triton specialises on integers, so this is what lets a brief run speak for H32."""
    brief, full = path.plan(FEW_ROWS, BRIEF), path.plan(SMALL, H32)
    assert compiler.compile_plan(brief, architecture) == compiler.compile_plan(full, architecture)


@pytest.mark.slow
@pytest.mark.parametrize("shape", CORNERS, ids=str)
def test_the_persistent_kernel_is_right_at_the_corners_of_its_range(shape):
    tier, mlp = corner(*shape)
    assert persistent.covers(tier, mlp)
    assert audit(persistent.plan(tier, mlp)) == []
    for architecture in compiler.ARCHITECTURES:
        assert_has_the_definitions_bits(emulate, persistent, tier, mlp, architecture=architecture)
        (kernel,) = compiler.compile_plan(persistent.plan(tier, mlp), architecture)
        assert kernel.resources["STACK"] == 0
        # Triton does not count ours, so any of its own could take a launch past 48 KiB.
        assert kernel.dynamic_shared_bytes == 0


@pytest.mark.slow
@pytest.mark.parametrize("side", [MEDIUM.side, ORIGINAL.side])
def test_the_compiled_phases_are_right_on_larger_images_and_score_in_parts(side, monkeypatch):
    tier, mlp = Tier("tiny", 35, 5, side), replace(H32, width=3, batch=35, epochs=2)
    monkeypatch.setattr(phased, "MAX_QUERY_WORDS", 2 * mlp.width)
    assert_has_the_definitions_bits(emulate, phased, tier, mlp)


@pytest.mark.fast
@pytest.mark.parametrize("epochs", [0, 1], ids=["scores", "gradients"])
def test_sums_start_from_positive_zero_where_it_shows(epochs):
    """Dead units times weights of -0.0 make sums whose every term is -0.0."""
    mlp, inputs = replace(H32, epochs=epochs), random_inputs(FEW_ROWS)
    start = Weights(*(np.full_like(array, -0.0) for array in mlp.start_weights(9)))
    arguments = (
        emulate,
        persistent,
        FEW_ROWS,
        mlp,
        inputs._replace(train_labels=np.zeros(50, int)),
    )
    assert_has_the_definitions_bits(*arguments, start)
    with pytest.raises(AssertionError, match="0x80000000"):
        assert_has_the_definitions_bits(
            *arguments, start, edit=lambda ptx: re.sub(r"(add\.rn.*0f)0(0{7})", r"\g<1>8\2", ptx)
        )


@pytest.mark.fast
@pytest.mark.parametrize(
    ("tier", "width", "batch", "one_launch"),
    [
        (SMALL, 32, 25, True),
        (SMALL, 32, 50, True),
        (SMALL, 64, 40, True),
        (SMALL, 33, 50, False),
        (SMALL, 32, 100, False),
        (SMALL, 65, 25, False),
        (MEDIUM, 32, 25, False),
    ],
)
def test_shapes_in_the_stated_range_take_one_launch(tier, width, batch, one_launch):
    plan = kernels.plan(tier, replace(H32, width=width, batch=batch))
    assert (len(plan.steps) == 1) == one_launch


@pytest.mark.fast
@each_path
def test_a_batch_or_a_start_that_does_not_fit_is_refused(path):
    with pytest.raises(InputError, match="batch must divide the 1,000 training rows"):
        path.plan(SMALL, replace(H32, batch=7))
    with pytest.raises(InputError, match=r"start's w1 must be float32 \(9, 32\)"):
        path.plan(SMALL, H32, H64.start_weights(9))


@pytest.mark.gpu
@each_path
@pytest.mark.parametrize("mlp", [H32, H64], ids=["h32", "h64"])
def test_on_a_card_a_replayed_graph_has_the_references_bits_on_all_draws(path, mlp):
    run = Captured(task_of(path.plan(SMALL, mlp)), random_inputs(SMALL))
    for seed in MLP_SEEDS:
        inputs = draw(SMALL, seed).inputs
        assert_same_bits(run(inputs), tuned.learn(*inputs, mlp), SIDES)


@pytest.mark.gpu
@each_path
@given(strategies.inputs(FEW_ROWS), strategies.start_weights(BRIEF, 9))
def test_on_a_card_h32s_kernels_have_the_definitions_bits_in_the_corners_of_float32(
    path, inputs, start
):
    """One shape, as each new one takes seconds to compile."""
    assert_has_the_definitions_bits(replay, path, FEW_ROWS, BRIEF, inputs, start)


@pytest.mark.gpu
@pytest.mark.parametrize("shape", CORNERS, ids=str)
def test_on_a_card_the_persistent_kernel_is_right_at_the_corners_of_its_range(shape):
    assert_has_the_definitions_bits(replay, persistent, *corner(*shape))
