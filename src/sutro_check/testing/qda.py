"""What the tests of QDA's implementations share."""

import numpy as np
from hypothesis import strategies as st

from sutro_check.base.arrays import Floats, Outputs
from sutro_check.data.draws import Inputs
from sutro_check.testing import strategies
from sutro_check.tiers import Tier


def _log_arguments() -> Floats:
    bounds = np.ldexp(np.float32(1.5), np.arange(-149, 128))
    near = [np.nextafter(bounds, 0), bounds, np.nextafter(bounds, np.inf), -bounds]
    return np.concatenate([*near, [0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan]], dtype=np.float32)


LOG_ARGUMENTS = _log_arguments()
"""Both sides of every point where the logarithm takes one more step, and the special values."""


@st.composite
def qda_inputs(draw: st.DrawFn, tier: Tier) -> Inputs:
    """Ten classes, or fewer: the rest are then empty, and score NaN."""
    inputs = draw(strategies.inputs(tier))
    classes, first = draw(st.sampled_from([(10, 0), (3, 0), (1, 0), (4, 6)]))
    return inputs._replace(train_labels=inputs.train_labels % classes + first)


@st.composite
def qda_cases(draw: st.DrawFn, max_side: int) -> tuple[Tier, Inputs]:
    """A tiny task of any shape, with enough rows for sound covariances or with too few."""
    tier = Tier(
        "tiny",
        train_rows=draw(st.sampled_from([300, 131, 25, 1])),
        test_rows=draw(st.sampled_from([17, 1, 129])),
        side=draw(st.sampled_from(range(max_side, 0, -1))),
    )
    return tier, draw(qda_inputs(tier))


def assert_nearly_the_same_labels(found: Outputs, wanted: Outputs) -> None:
    """Rounding moves only the queries that lie on a boundary."""
    share = np.mean(found["labels"] == wanted["labels"])
    assert share >= 0.99, f"only {share:.1%} of the labels agree"
