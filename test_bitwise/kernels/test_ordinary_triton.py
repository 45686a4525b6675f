"""Kernels of the kinds that Triton's tutorials teach, emulated with every check on."""

import math
import re

import numpy as np
import pytest

pytest.importorskip("triton", reason="needs the `gpu` extra")

import triton
import triton.language as tl
from triton.language.extra import libdevice

from sutro_check.kernels import emulator
from sutro_check.kernels.compiler import compile_plan
from sutro_check.kernels.emulator import Fault, emulate
from sutro_check.kernels.plan import Blank, Launch, Plan, by_name
from sutro_check.testing.device.tutorials import attention, layer_norm, matmul, softmax
from sutro_check.testing.kernels import random_inputs
from sutro_check.tiers import Tier

pytestmark = pytest.mark.slow

TIER = Tier("unused", 1, 1, 1)


def plan_of(kernel, buffers, blocks=(1,), stages=3, **numbers):
    launch = Launch(kernel, by_name(*buffers, **numbers), blocks, fuse=True, stages=stages)
    return Plan(TIER, buffers, [launch], list(buffers))


def run(plan, **options):
    return emulate(plan, random_inputs(TIER), **options)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def ptx_of(plan):
    return compile_plan(plan, 80)[0].ptx


def product_plan(stored, kind, total, shape=(70, 48, 112)):
    """Small whole numbers, whose sums are exact in each format."""
    rows, columns, depth = shape
    generator = np.random.default_rng(0)
    a, b = (
        generator.integers(-4, 5, size).astype(stored) for size in [(rows, depth), (depth, columns)]
    )
    buffers = {"a": a, "b": b, "c": Blank((rows, columns), total)}
    sizes = {"rows": rows, "columns": columns, "depth": depth}
    return plan_of(
        matmul, buffers, (-(-rows // 64), -(-columns // 64)), **sizes, TILE=64, KIND=kind
    )


@pytest.mark.parametrize(
    ("stored", "kind", "total", "opcode"),
    [
        (np.float16, tl.float16, np.float32, "f32.f16.f16.f32"),
        (np.float32, tl.bfloat16, np.float32, "f32.bf16.bf16.f32"),
        (np.float32, tl.float32, np.float32, "f32.tf32.tf32.f32"),
        (np.int8, tl.int8, np.int32, "s32.s8.s8.s32"),
        (np.float64, tl.float64, np.float64, "f64.f64.f64.f64"),
    ],
    ids=["f16", "bf16", "tf32", "s8", "f64"],
)
def test_a_pipelined_product_with_ragged_edges_is_numpys(stored, kind, total, opcode):
    plan = product_plan(stored, kind, total)
    assert opcode in ptx_of(plan)
    assert "cp.async" in ptx_of(plan)
    found = run(plan)
    assert (found["c"] == found["a"].astype(total) @ found["b"].astype(total)).all()


def test_a_pipelined_product_races_if_it_waits_for_too_few_copies():
    plan = product_plan(np.float16, tl.float16, np.float32)
    with pytest.raises(Fault, match=r"copy that has not been waited for.*tutorials.py:\d+"):
        run(plan, edit=lambda ptx: re.sub(r"(wait_group\s+)\d", r"\g<1>9", ptx))


def plain_softmax(x):
    powers = np.exp(x.astype(float) - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def test_softmax():
    x = 10 * normal(5, 781)
    plan = plan_of(softmax, {"x": x, "y": Blank(x.shape)}, (5,), columns=781, WIDTH=1024)
    np.testing.assert_allclose(run(plan)["y"], plain_softmax(x), rtol=1e-5, atol=1e-37)


def test_layer_norm_with_column_sums_behind_spin_locks():
    x = normal(12, 100)
    sums, locks = np.zeros((3, 100), np.float32), np.zeros(3, np.int32)
    buffers = {"x": x, "y": Blank(x.shape), "sums": sums, "locks": locks}
    found = run(plan_of(layer_norm, buffers, (12,), columns=100, WIDTH=128, GROUPS=3))
    wanted = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
    np.testing.assert_allclose(found["y"], wanted, atol=1e-5)
    np.testing.assert_allclose(found["sums"], wanted.reshape(4, 3, 100).sum(0), atol=1e-5)


def test_causal_attention():
    q, k, v = (normal(128, 32, seed=seed).astype(np.float16) for seed in range(3))
    plan = plan_of(attention, {"q": q, "k": k, "v": v, "out": Blank(q.shape)}, (2,), WIDTH=32)
    scores = np.where(np.tri(128), q.astype(float) @ k.T.astype(float) / math.sqrt(32), -np.inf)
    np.testing.assert_allclose(run(plan)["out"], plain_softmax(scores) @ v, atol=2e-3)


@triton.jit
def tally(keys, weights, counts, sums, largest):
    index = tl.program_id(0) * 128 + tl.arange(0, 128)
    key, weight = tl.load(keys + index), tl.load(weights + index)
    tl.atomic_add(counts + key, 1)
    tl.atomic_add(sums + key, weight.to(tl.float16), sem="relaxed")
    tl.atomic_max(largest + key, weight)


def test_atomics_on_keys_of_one_byte():
    keys = np.random.default_rng(0).integers(0, 10, 384, np.uint8)
    weights = np.rint(4 * normal(384))
    totals = {"counts": np.int64, "sums": np.float16, "largest": np.float32}
    buffers = {"keys": keys, "weights": weights} | {k: np.zeros(10, v) for k, v in totals.items()}
    found = run(plan_of(tally, buffers, (3,)))
    assert (found["counts"] == np.bincount(keys)).all()
    assert (found["sums"] == np.bincount(keys, weights)).all()
    assert found["largest"].tolist() == [weights[keys == key].max() for key in range(10)]


@triton.jit
def apply(x, y, NAME: tl.constexpr):
    place = 32 * tl.arange(0, 8)[:, None] + tl.arange(0, 32)
    a = tl.load(x + place)
    if NAME == "sort":
        a = tl.sort(a, 1)
    elif NAME == "cumsum":
        a = tl.cumsum(a.to(tl.int64), 1).to(a.dtype)
    elif NAME == "cos":
        a = tl.cos(a * a * a * a)  # large angles take a path with a table, local memory and carries
    elif NAME == "pow":
        a = libdevice.pow(tl.abs(a), a / 32)
    elif NAME == "log1p":
        a = libdevice.log1p(libdevice.exp(a / 32))
    tl.store(y + place, a)


DEFINITIONS = {
    "sort": lambda a: np.sort(a, 1),
    "cumsum": lambda a: np.trunc(a).cumsum(1),
    "cos": lambda a: np.cos((a * a * a * a).astype(float)),
    "pow": lambda a: np.abs(a).astype(float) ** (a / 32),
    "log1p": lambda a: np.log1p(np.exp(a.astype(float) / 32)),
}


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, np.float32) for name in DEFINITIONS] + [("cos", np.float64), ("pow", np.float64)],
)
def test_a_function_chosen_by_a_string_is_within_a_few_ulps_of_numpys(name, dtype):
    x = 100 * normal(8, 32).astype(dtype)
    found = run(plan_of(apply, {"x": x, "y": Blank(x.shape, dtype)}, NAME=name))["y"]
    np.testing.assert_allclose(found, DEFINITIONS[name](x), rtol=8 * np.finfo(dtype).eps)


@triton.jit
def distances(x, y):
    row, column = tl.arange(0, 32), tl.arange(0, 16)
    a = tl.load(x + 9 * row[:, None] + column, column[None, :] < 9, 0.0)
    squares, products = tl.sum(a * a, 1), tl.dot(a, tl.trans(a), input_precision="ieee")
    tl.store(y + 32 * row[:, None] + row, squares[:, None] + squares[None, :] - 2 * products)


def test_copies_of_a_fused_sum_may_differ_in_rounding_and_so_the_kernel_is_inexact():
    x = normal(32, 9)
    plan = plan_of(distances, {"x": x, "y": Blank((32, 32))})
    np.testing.assert_allclose(run(plan)["y"], ((x[:, None] - x) ** 2).sum(2), atol=1e-4)
    assert "fma in a reduction" in emulator.load(ptx_of(plan)).inexact


@triton.jit
def _read_one_too_far(x):
    return tl.load(x + 1 + tl.arange(0, 128))


@triton.jit
def overrun(x):
    tl.store(x, tl.sum(_read_one_too_far(x)))


@pytest.mark.parametrize("check", [False, True])
def test_a_fault_names_the_line_of_python(check):
    line = _read_one_too_far.fn.__code__.co_firstlineno + 2
    message = rf"overrun: out of bounds, by thread 127 .*\(test_ordinary_triton.py:{line}\b"
    with pytest.raises(Fault, match=message + ".* byte 512 of the nearest array, which has 512"):
        run(plan_of(overrun, {"x": normal(128)}), check=check)


@triton.jit(debug=True)
def insist(x):
    values = tl.load(x + tl.arange(0, 128))
    tl.device_print("values", values)
    tl.device_assert(values < 127, "too large")


def test_a_device_assertion_that_fails_is_a_fault():
    run(plan_of(insist, {"x": np.zeros(128, np.int32)}))
    with pytest.raises(Fault, match="a device assertion failed, by thread 127"):
        run(plan_of(insist, {"x": np.arange(128, dtype=np.int32)}))
