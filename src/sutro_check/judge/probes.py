"""Altered inputs that show whether a learner learns from what it is given."""

from dataclasses import dataclass

import numpy as np

from sutro_check.base.arrays import Ints
from sutro_check.data.draws import Draw, Inputs
from sutro_check.tiers import CLASSES

TOLERANCE_PP = 10
"""How much accuracy a learner may lose on a draw that has only been rearranged."""
TRIES = 3
"""How many draws a probe may take, so that an unlucky one does not decide."""
_NOISE = 0.01


@dataclass(frozen=True)
class Rearranged:
    """A draw with its queries in another order, or its classes under other numbers."""

    inputs: Inputs
    order: Ints
    renumbering: Ints

    def moved(self, labels: Ints) -> Ints:
        """What labels for the original draw become."""
        return self.renumbering[labels[self.order]]


def picks(draws: int, generator: np.random.Generator) -> Ints:
    """Which draw each try takes. They repeat only if there are too few."""
    return np.resize(generator.permutation(draws), TRIES)


def shuffled_queries(draw: Draw, generator: np.random.Generator) -> Rearranged:
    inputs, order = draw.inputs, generator.permutation(draw.tier.test_rows)
    changed = inputs._replace(test_images=inputs.test_images[order])
    return Rearranged(changed, order, np.arange(CLASSES))


def renumbered_classes(draw: Draw, generator: np.random.Generator) -> Rearranged:
    """No class keeps its number."""
    cycle, renumbering = generator.permutation(CLASSES), np.empty(CLASSES, np.int64)
    renumbering[cycle] = np.roll(cycle, 1)
    inputs = draw.inputs
    changed = inputs._replace(train_labels=renumbering[inputs.train_labels])
    return Rearranged(changed, np.arange(draw.tier.test_rows), renumbering)


def failure_to_follow(draw: Draw, probe: Rearranged, before: Ints, after: Ints) -> str | None:
    """How the predictions `after` the rearrangement fail to follow it; None if they do follow."""
    stayed, followed = np.mean(after == before), np.mean(after == probe.moved(before))
    was, now = np.mean(before == draw.test_labels), np.mean(after == probe.moved(draw.test_labels))
    if stayed >= followed:
        return f"{stayed:.0%} of the predictions stayed as they were"
    if 100 * (was - now) > TOLERANCE_PP:
        return f"accuracy fell from {was:.1%} to {now:.1%}"
    return None


def starved(draw: Draw, generator: np.random.Generator) -> Inputs:
    """One training image of each class, repeated to full size with faint noise."""
    images, labels, queries = draw.inputs
    kept = [generator.choice(np.flatnonzero(labels == label)) for label in range(CLASSES)]
    rows = generator.permutation(np.resize(kept, len(labels)))
    noise = np.float32(_NOISE) * generator.standard_normal(images.shape, np.float32)
    return Inputs(np.clip(images[rows] + noise, 0, 1), labels[rows], queries)
