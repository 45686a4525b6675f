"""The records and constants that the traceable pieces share with their PyTorch counterparts."""

from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

FLOOR = 2.0**-10
"""Added to the divisors that a blank image, or one with a single row of ink, would leave at 0."""

Values = TypeVar("Values")
"""An array or a tensor."""


class Pose(NamedTuple, Generic[Values]):
    """Where the ink of each image lies, by its first and second moments. Each field is `(N,)`."""

    x: Values
    y: Values
    slant: Values
    """How far right the best-fitting line moves for each pixel down."""
    across: Values
    """The variance of x about that line."""
    down: Values
    """The variance of y."""


class Slots(NamedTuple):
    """A fixed share of a stream of rows: at most `keep` from each `block` of them."""

    block: int
    keep: int


@dataclass(frozen=True, kw_only=True)
class Mixture:
    """How to split a class into parts, and fit a Gaussian to each."""

    parts: int
    slots: Slots
    """The share of its class's slots that a part can take."""
    sample_slots: int
    """k-means finds its centres from this many of the class's first slots."""
    sample_features: int
    """k-means looks at this many of the first features."""
    rounds: int
    """k-means improves its centres this many times."""
    prior_rows: float
    """A part's covariance is drawn towards its class's, as if by this many rows."""
    ridge: float
    """Added to each variance."""
