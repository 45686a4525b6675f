"""The audit, the launcher and the interpreter's process, apart from any learner."""

import sys
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

pytest.importorskip("triton", reason="needs the `gpu` extra")

import triton
import triton.language as tl

from sutro_check.errors import InputError, UnavailableError
from sutro_check.kernels import compiler
from sutro_check.kernels.audit import audit
from sutro_check.kernels.interpreter import interpret
from sutro_check.kernels.mlp.device import phases
from sutro_check.kernels.plan import Blank, Launch, Plan
from sutro_check.testing.graphs import task_of
from sutro_check.tiers import Tier

TIER = Tier("tiny", train_rows=2, test_rows=4, side=2)
COPY = Launch(phases.copy, {"source": "test_images", "target": "out", "words": 15})
PLAN = Plan(TIER, {"out": Blank((16,))}, [COPY], ["out"])
INPUTS = tuple(
    np.arange(np.prod(blank.shape), dtype=blank.dtype).reshape(blank.shape)
    for blank in PLAN.inputs.values()
)


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="needs the `gpu` extra")


@triton.jit
def compute(out, HOW: tl.constexpr):
    place = out + 16 * tl.arange(0, 16)[:, None] + tl.arange(0, 16)
    a = tl.load(place)
    if HOW == 0:
        a = tl.math.div_rn(a, tl.math.sqrt_rn(a * a + 1))
    elif HOW == 1:
        a = tl.math.div_rn(a, tl.math.fma(a, a, a))
    elif HOW == 2:
        a = tl.dot(a, a)
    elif HOW == 3:
        a = a / (a + 1)
    elif HOW == 4:
        a = tl.math.sqrt(a)
    elif HOW == 5:
        a = tl.inline_asm_elementwise("add.rn.ftz.f32 $0, $1, $1;", "=f,f", [a], a.dtype, True, 1)
    else:
        a = tl.inline_asm_elementwise("mul.f32 $0, $1, $1;", "=f,f", [a], a.dtype, True, 1)
    tl.store(place, a)


def findings(how):
    return audit(replace(PLAN, steps=[Launch(compute, {"out": "out", "HOW": how})]))


@pytest.mark.slow
def test_the_audit_allows_correctly_rounded_division_and_roots():
    assert findings(0) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("how", "opcode"),
    list(enumerate(["fma.rn", "HMMA", "div.full", "sqrt.approx", "FADD.FTZ", "mul.f32"], start=1)),
)
def test_the_audit_names_what_breaks_ordered_fp32_even_with_fusion_off(how, opcode):
    assert [opcode in line for line in findings(how)] == [True] * len(compiler.ARCHITECTURES)


@pytest.mark.fast
def test_strided_inputs_are_read_in_order_and_unwritten_words_show():
    images = np.asfortranarray(INPUTS[2])
    out = interpret(PLAN, (*INPUTS[:2], images))["out"]
    assert out[:15].tolist() == list(range(15))
    assert np.isnan(out[15])


@pytest.mark.fast
@pytest.mark.parametrize(
    ("position", "wrong", "message"),
    [
        (0, np.zeros((2, 4), np.float32), r"train_images must be torch.float32 \(2, 1, 2, 2\) on"),
        (1, np.zeros(2, np.int32), r"train_labels must be torch.int64 .*, not torch.int32"),
    ],
)
def test_an_input_of_another_shape_or_type_is_refused(position, wrong, message):
    with pytest.raises(InputError, match=message):
        interpret(PLAN, (*INPUTS[:position], wrong, *INPUTS[position + 1 :]))


@pytest.mark.fast
def test_a_string_names_a_buffer_unless_it_is_a_constexpr():
    keywords = Launch(compute, {"out": "out", "HOW": "out"}).keywords({"out": 64})
    assert (keywords["out"], keywords["HOW"]) == (64, "out")
    with pytest.raises(InputError, match=r"out is 'uot', which is not one of .* buffers \(out\)"):
        Launch(compute, {"out": "uot", "HOW": 0}).keywords({"out": 64})


@pytest.mark.slow
def test_an_input_on_another_device_is_refused(torch):
    tensors = [torch.from_numpy(array).to("meta") for array in INPUTS]
    with pytest.raises(InputError, match=r"train_images must be .* on cpu, not .* on meta"):
        task_of(PLAN, "cpu")(*tensors)


@pytest.mark.slow
def test_a_kernel_gets_aligned_inputs_as_the_audit_assumes(torch):
    kernel = mock.MagicMock()
    plan = replace(PLAN, steps=[replace(COPY, kernel=kernel)])
    images = torch.arange(17.0)[1:].reshape(4, 1, 2, 2)
    task_of(plan, "cpu")(*map(torch.from_numpy, INPUTS[:2]), images)
    given = kernel[COPY.blocks].call_args.kwargs["source"]
    assert (images.data_ptr() % 16, given.data_ptr() % 16) == (4, 0)
    assert torch.equal(given, images)


@pytest.mark.slow
def test_a_task_says_so_when_there_is_no_card(torch, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(UnavailableError, match="need an NVIDIA card"):
        task_of(PLAN)


@pytest.mark.fast
def test_the_interpreter_says_so_when_there_is_no_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(UnavailableError, match="needs torch"):
        interpret(PLAN, INPUTS)


@pytest.mark.fast
def test_an_error_in_the_interpreter_is_raised_here_and_the_next_plan_still_runs():
    with pytest.raises(KeyError, match="missing"):
        interpret(replace(PLAN, outputs=["missing"]), INPUTS)
    assert interpret(PLAN, INPUTS)["out"][3] == 3
