"""One full H32 draw on the CPU: the tuned reference beside the definition."""

import pytest

from sutro_check.data.draws import draw
from sutro_check.reference.mlp import plain, tuned
from sutro_check.testing.published import H32, MLP_SEEDS
from sutro_check.tiers import SMALL


@pytest.mark.slow
@pytest.mark.benchmark(group="H32 reference, one draw")
@pytest.mark.parametrize(("version", "rounds"), [(tuned, 20), (plain, 1)], ids=["tuned", "plain"])
def test_h32_reference(benchmark, version, rounds):
    first = draw(SMALL, MLP_SEEDS[0])
    outputs = benchmark.pedantic(version.learn, (*first.inputs, H32), rounds=rounds)
    assert first.correct(outputs["labels"]) == 680
