"""The MLP's parameters and start weights: all that its implementations share."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sutro_check.base.arrays import Floats
from sutro_check.errors import InputError
from sutro_check.reference.checks import require_integer
from sutro_check.tiers import CLASSES

MAX_WIDTH = 65_536
MAX_EPOCHS = 1_000_000


class Weights(NamedTuple):
    w1: Floats
    """`(pixels, width)`"""
    b1: Floats
    """`(width,)`"""
    w2: Floats
    """`(width, 10)`"""
    b2: Floats
    """`(10,)`"""


@dataclass(frozen=True)
class Mlp:
    """An illegal value raises `InputError`, in one line that names the parameter."""

    width: int
    epochs: int
    batch: int
    learning_rate: float
    seed: int

    def __post_init__(self) -> None:
        require_integer("width", self.width, 1, MAX_WIDTH)
        require_integer("epochs", self.epochs, 0, MAX_EPOCHS)
        require_integer("batch", self.batch, 1)
        require_integer("seed", self.seed, 0)
        rate = self.learning_rate
        if type(rate) not in (int, float) or not 0 < rate <= float(np.finfo(np.float32).max):
            raise InputError(
                f"learning_rate must be a positive number that fits float32, not {rate!r}"
            )

    @property
    def step(self) -> np.float32:
        """What a batch's summed gradient is multiplied by. The division is in float64."""
        return np.float32(self.learning_rate / self.batch)

    def batches(self, train_rows: int) -> int:
        """How many batches make an epoch."""
        if train_rows % self.batch:
            raise InputError(
                f"batch must divide the {train_rows:,} training rows, and {self.batch} does not"
            )
        return train_rows // self.batch

    def start_weights(self, pixels: int) -> Weights:
        generator = np.random.Generator(np.random.PCG64(self.seed))

        def layer(inputs: int, outputs: int) -> tuple[Floats, Floats]:
            bound = 1 / math.sqrt(inputs)
            weights = generator.uniform(-bound, bound, (inputs, outputs))
            return weights.astype(np.float32), np.zeros(outputs, np.float32)

        return Weights(*layer(pixels, self.width), *layer(self.width, CLASSES))
