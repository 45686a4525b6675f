"""PCA-QDA's parameters and start basis: all that its implementations share."""

from dataclasses import dataclass

import numpy as np

from sutro_check.base.arrays import Floats
from sutro_check.errors import InputError
from sutro_check.reference.checks import require_integer

MAX_ROUNDS = 1_000


@dataclass(frozen=True)
class PcaQda:
    """An illegal value raises `InputError`, in one line that names the parameter."""

    components: int
    basis_rows: int
    """The basis is fitted to this many of the first training rows, or to all if there are fewer."""
    rounds: int
    """Rounds of subspace iteration."""
    shrinkage: float
    """How far each class's covariance moves toward a sphere of the same trace."""
    seed: int

    def __post_init__(self) -> None:
        require_integer("components", self.components, 1)
        require_integer("basis_rows", self.basis_rows, 1)
        require_integer("rounds", self.rounds, 0, MAX_ROUNDS)
        require_integer("seed", self.seed, 0)
        if type(self.shrinkage) not in (int, float) or not 0 <= self.shrinkage <= 1:
            raise InputError(f"shrinkage must be a number from 0 to 1, not {self.shrinkage!r}")

    def start_basis(self, pixels: int) -> Floats:
        """`(pixels, components)`"""
        require_integer("components", self.components, 1, pixels)
        generator = np.random.default_rng(self.seed)
        return generator.standard_normal((pixels, self.components)).astype(np.float32)
