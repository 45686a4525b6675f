"""What every kernel of the library must show with no card: parity, a clean audit and no race."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import pytest

pytest.importorskip("triton", reason="needs the `gpu` extra")

from sutro_check.base.arrays import assert_same_bits
from sutro_check.data.draws import draw
from sutro_check.kernels.audit import audit
from sutro_check.kernels.compiler import ARCHITECTURES, compile_plan
from sutro_check.kernels.emulator import Fault, emulate
from sutro_check.kernels.interpreter import interpret
from sutro_check.kernels.mlp import persistent, phased
from sutro_check.kernels.plan import Plan
from sutro_check.kernels.qda import fast, ordered
from sutro_check.reference.mlp import plain as plain_mlp
from sutro_check.reference.qda import fast as fast_qda
from sutro_check.reference.qda import plain as plain_qda
from sutro_check.testing.kernels import BARRIER, random_inputs, with_fusion, without_each_barrier
from sutro_check.testing.published import H32
from sutro_check.testing.qda import assert_nearly_the_same_labels
from sutro_check.tiers import SMALL, Tier

pytestmark = pytest.mark.slow

BRIEF = replace(H32, epochs=2)
FEW_ROWS = Tier("tiny", train_rows=50, test_rows=28, side=3)


class Case(NamedTuple):
    plan: Plan
    learn: Callable
    exact: bool = True
    barriers: str = "each"
    """Which barriers are needed: "each" one, "some" of them, or there are "none"."""

    def inputs(self):
        images, labels, queries = draw(SMALL, 10_000).inputs
        train, test = self.plan.tier.train_rows, self.plan.tier.test_rows
        return images[:train], labels[:train], queries[:test]

    def assert_agrees(self, outputs):
        wanted = self.learn(*self.inputs())
        if self.exact:
            assert {"labels", "scores"} <= set(outputs) <= set(wanted)
            assert_same_bits(wanted, outputs, ("the reference", "the kernel"))
        else:
            assert_nearly_the_same_labels(outputs, wanted)


def learn_mlp(*inputs):
    return plain_mlp.learn(*inputs, BRIEF)


CASES = {
    "mlp-persistent": Case(persistent.plan(FEW_ROWS, BRIEF), learn_mlp),
    "mlp-phased": Case(phased.plan(FEW_ROWS, BRIEF), learn_mlp, barriers="none"),
    "qda": Case(ordered.plan(SMALL), plain_qda.learn, barriers="some"),
    "fast-qda": Case(fast.plan(SMALL), fast_qda.learn, exact=False),
}
WAYS = {"interpreted": interpret} | {
    f"sm_{each}": partial(emulate, architecture=each) for each in ARCHITECTURES
}


def each_case(holds=lambda case: True):
    chosen = {name: case for name, case in CASES.items() if holds(case)}
    return pytest.mark.parametrize("case", chosen.values(), ids=chosen)


@each_case()
@pytest.mark.parametrize("run", WAYS.values(), ids=WAYS)
def test_the_kernel_agrees_with_its_reference_after_another_draw(case, run):
    case.assert_agrees(run(case.plan, random_inputs(case.plan.tier), case.inputs()))


@each_case(lambda case: case.exact)
def test_an_exact_kernel_passes_the_audit_and_with_fusion_fails_it_and_the_comparison(case):
    assert audit(case.plan) == []
    fused = with_fusion(case.plan)
    findings = "\n".join(audit(fused))
    for architecture in ARCHITECTURES:
        assert re.search(rf"sm_{architecture} has .*fma\.rn\.f32", findings)
    with pytest.raises(AssertionError, match="ulp"):
        case.assert_agrees(emulate(fused, case.inputs(), check=False))


@each_case(lambda case: case.barriers != "none")
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_without_its_barriers_the_kernel_races(case, architecture):
    edits = [partial(re.sub, BARRIER, "")]
    if case.barriers == "each":
        (kernel,) = compile_plan(case.plan, architecture)
        edits = without_each_barrier(kernel.ptx)
        assert len(edits) > 1
    for edit in edits:
        with pytest.raises(Fault, match=r"race|nothing has written"):
            emulate(case.plan, case.inputs(), architecture=architecture, edit=edit)
