"""The lean QDA's entries pass on seeds that had no part in them, and refuse what they can't do."""

import numpy as np
import pytest

from sutro_check.base.accuracy import Accuracy
from sutro_check.data.draws import draw
from sutro_check.errors import InputError
from sutro_check.gridmodel.learners.lean_qda import row, serial
from sutro_check.reference.lean_qda import plain
from sutro_check.reference.lean_qda.params import LeanQda
from sutro_check.testing.lean_qda import ENERGY_ENTRIES, implementation
from sutro_check.tiers import MEDIUM, SMALL

FRESH_SETS = np.arange(10_000, 14_400).reshape(-1, SMALL.draws)


@pytest.mark.slow
@pytest.mark.parametrize("entry", [*ENERGY_ENTRIES, "lean-qda-chip"])
def test_at_least_98_percent_of_fresh_seed_sets_meet_67(entry):
    """With `-s`, this prints the figures in docs/lean-qda.md."""
    learn = implementation(entry, "reference")
    draws = (draw(SMALL, int(seed)) for seed in FRESH_SETS.flat)
    correct = [one.correct(learn(*one.inputs)["labels"]) for one in draws]
    sets = [
        Accuracy.of(one.tolist(), SMALL.test_rows) for one in np.reshape(correct, FRESH_SETS.shape)
    ]
    passed = sum(one.meets(67) for one in sets)
    print(
        f"\n{entry}: {Accuracy.of(correct, SMALL.test_rows).percent_text}; "
        f"{passed} of {len(sets)} sets pass; the worst has {min(one.correct for one in sets):,}"
    )
    assert passed >= 0.98 * len(sets)


@pytest.mark.fast
@pytest.mark.parametrize(
    ("rows", "window", "message"),
    [
        (0, 1, "rows must be a whole number"),
        (420.0, 6, "rows must be a whole number"),
        (420, 0, "window must be a whole number"),
        (420, 8, "window must divide the 420 rows, and 8 does not"),
    ],
)
def test_an_illegal_parameter_is_named(rows, window, message):
    with pytest.raises(InputError, match=message):
        LeanQda(rows, window)


@pytest.mark.fast
@pytest.mark.parametrize(
    ("tier", "rows", "message"),
    [(SMALL, 1_001, "rows is 1,001, and there are 1,000"), (MEDIUM, 10, "9 pixels, not 81")],
)
def test_a_task_that_does_not_fit_is_refused_with_the_cause(tier, rows, message):
    lean, images = LeanQda(rows, 1), np.zeros((tier.train_rows, tier.pixels), np.float32)
    with pytest.raises(InputError, match=message):
        plain.learn(images, np.zeros(len(images), np.int64), images, lean)
    with pytest.raises(InputError, match=message):
        serial.program(tier, lean)
    with pytest.raises(InputError, match=f"{message}|for the small tier"):
        row.program(tier, lean)
