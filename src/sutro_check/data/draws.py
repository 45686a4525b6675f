"""A draw: the rows that one seed picks, and the three arrays that a learner may see of them."""

import hashlib
import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sutro_check.base.accuracy import Accuracy
from sutro_check.base.arrays import Floats, Ints
from sutro_check.data import tables
from sutro_check.tiers import Tier


class Inputs(NamedTuple):
    """Everything that a learner is given: `learner(*inputs, **params)`."""

    train_images: Floats
    """`(N, 1, S, S)`"""
    train_labels: Ints
    """`(N,)`"""
    test_images: Floats
    """`(Q, 1, S, S)`"""


@dataclass(frozen=True, eq=False)
class Draw:
    tier: Tier
    seed: int | None
    train_rows: Ints
    test_rows: Ints

    @property
    def inputs(self) -> Inputs:
        """Fresh copies, so a learner may change them."""
        images = tables.images(self.tier)[:, np.newaxis]
        return Inputs(images[self.train_rows], self.train_labels, images[self.test_rows])

    @property
    def train_labels(self) -> Ints:
        return tables.labels(self.tier)[self.train_rows]

    @property
    def test_labels(self) -> Ints:
        return tables.labels(self.tier)[self.test_rows]

    def correct(self, predictions: Ints) -> int:
        return int(np.count_nonzero(predictions == self.test_labels))


def draw(tier: Tier, seed: int | None = None) -> Draw:
    """The draw for a seed. The original tier has a single draw, which takes none."""
    if tier.seeded != (seed is not None):
        raise ValueError(
            f"a draw of the {tier.name} tier takes {'a' if tier.seeded else 'no'} seed"
        )
    rows = tier.train_rows + tier.test_rows
    order = np.arange(rows) if seed is None else _shuffled_rows(tier, seed)
    return Draw(tier, seed, order[: tier.train_rows], order[tier.train_rows : rows])


def trial_draw(tier: Tier, seed: int) -> Draw:
    """The draw for any seed, on any tier. It never holds an image of the official test split.

    On the original tier, the queries are held out of the training split, and some of the other
    rows appear twice to keep the tier's sizes.
    """
    if tier.seeded:
        return draw(tier, seed)
    queries, rest = np.split(_shuffled_rows(tier, seed), [tier.test_rows])
    return Draw(tier, seed, np.resize(rest, tier.train_rows), queries)


def pilot_draws(tier: Tier, declared: Collection[int]) -> Iterator[Draw]:
    """Draws to experiment on, without end: seeds 1, 2, 3, … less the declared ones."""
    return (trial_draw(tier, seed) for seed in itertools.count(1) if seed not in declared)


def _shuffled_rows(tier: Tier, seed: int) -> Ints:
    sequence = np.random.SeedSequence(seed)
    if tier.sampler == "spawned":
        sequence = sequence.spawn(2)[0]
    return np.random.Generator(np.random.PCG64(sequence)).permutation(tables.TRAINING_ROWS)


def seeds_from(value: str, count: int) -> list[int]:
    """Seeds that nobody can choose, if `value` did not exist when the entry was submitted."""
    digests = (hashlib.sha256(f"{value}:{index}".encode()) for index in range(count))
    return [int(digest.hexdigest()[:8], 16) for digest in digests]


def accuracy_on(draws: Sequence[Draw], predictions: Sequence[Ints]) -> Accuracy:
    counts = [draw.correct(labels) for draw, labels in zip(draws, predictions, strict=True)]
    return Accuracy.of(counts, draws[0].tier.test_rows)
