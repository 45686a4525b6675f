"""One full H32 draw on the CPU: the tuned reference beside the definition."""

import pytest

from sutro_check.data.draws import draw
from sutro_check.reference.mlp import plain, tuned
from sutro_check.reference.mlp.params import Mlp
from sutro_check.tiers import SMALL


@pytest.mark.slow
@pytest.mark.benchmark(group="H32 reference, one draw")
@pytest.mark.parametrize(("version", "rounds"), [(tuned, 20), (plain, 1)], ids=["tuned", "plain"])
def test_h32_reference(benchmark, version, rounds):
    first = draw(SMALL, 20261201)
    mlp = Mlp(width=32, epochs=300, batch=25, learning_rate=0.2, seed=101)
    outputs = benchmark.pedantic(version.learn, (*first.inputs, mlp), rounds=rounds)
    assert first.correct(outputs["labels"]) == 680
