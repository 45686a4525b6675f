"""The emulator's tensor cores, on the code that Triton makes for a product of any layout."""

import re

import numpy as np
import pytest

pytest.importorskip("triton", reason="needs the `gpu` extra")

import triton
import triton.language as tl

from sutro_check.kernels.compiler import compile_plan
from sutro_check.kernels.emulator import Fault, emulate
from sutro_check.kernels.plan import Blank, Launch, Plan, by_name
from sutro_check.testing.kernels import random_inputs
from sutro_check.tiers import Tier

pytestmark = pytest.mark.slow

TIER = Tier("unused", 1, 1, 1)
WAIT = "wgmma.wait_group.sync.aligned 0;"


@triton.jit
def multiply(a, b, product, DEPTH: tl.constexpr):
    """`a @ b.T`."""
    row, column, k = tl.arange(0, 64)[:, None], tl.arange(0, 32)[None, :], tl.arange(0, DEPTH)
    left, right = tl.load(a + row * DEPTH + k[None, :]), tl.load(b + column * DEPTH + k[:, None])
    tl.store(product + row * 32 + column, tl.dot(left, right, out_dtype=product.dtype.element_ty))


def product_plan(depth, dtype):
    """Small whole numbers, whose sums are exact even in float16."""
    generator = np.random.default_rng(0)
    a, b = (generator.integers(-4, 5, (rows, depth)).astype(np.float16) for rows in (64, 32))
    buffers = {"a": a, "b": b, "product": Blank((64, 32), dtype)}
    return Plan(TIER, buffers, [Launch(multiply, by_name(*buffers, DEPTH=depth))], ["product"])


@pytest.mark.parametrize(("architecture", "opcode"), [(80, "mma.sync"), (90, "wgmma.mma_async")])
@pytest.mark.parametrize(("depth", "dtype"), [(16, np.float16), (32, np.float32), (64, np.float32)])
def test_a_product_is_numpys_with_each_width_of_swizzle(architecture, opcode, depth, dtype):
    plan = product_plan(depth, dtype)
    assert opcode in compile_plan(plan, architecture)[0].ptx
    found = emulate(plan, random_inputs(TIER), architecture=architecture)["product"]
    assert (found == plan.buffers["a"] @ plan.buffers["b"].T).all()


def on_an_h100(pattern, replacement):
    def edit(ptx):
        edited, count = re.subn(pattern, replacement, ptx)
        assert count
        return edited

    plan = product_plan(32, np.float32)
    return emulate(plan, random_inputs(TIER), architecture=90, edit=edit)["product"]


def test_a_product_races_with_writes_that_no_fence_has_shown_it():
    with pytest.raises(Fault, match="no fence"):
        on_an_h100(r"fence\.proxy.*;", "")


def test_a_product_races_with_a_write_until_it_is_waited_for():
    write = "bar.sync 0; st.shared.u32 [global_smem], 7;"
    on_an_h100(WAIT, WAIT + write)
    with pytest.raises(Fault, match="race"):
        on_an_h100(WAIT, write + WAIT)


def test_a_product_has_no_result_until_it_is_waited_for():
    with pytest.raises(Fault, match="product that has not been waited for"):
        on_an_h100(WAIT, "")
