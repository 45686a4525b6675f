"""Altered inputs that show whether a learner learns from what it is given."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from sutro_check.base.arrays import Floats, Ints
from sutro_check.data.draws import Draw, Inputs
from sutro_check.tiers import CLASSES

TOLERANCE_PP = 10
"""How much accuracy a learner may lose on a draw that has only been rearranged."""
TRIES = 3
"""A probe must hold on most of this many draws, so that no single draw decides."""
FLIPS = ((-1,), (-2,), (-2, -1))
"""The axes to reverse: left to right, upside down, and both."""
STARVED_SETS = (3, 9)
"""The second batch is run only if the first is over the limit."""
_STARVED_QUERIES_A_CLASS = 10
_NOISE = 0.01
_DITHER = 0.02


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


def usual_failure(tries: Iterable[str | None]) -> str | None:
    """A failure if most of `TRIES` tries give one, or else None. It stops as soon as it knows."""
    failures, successes = [], 0
    for failure in tries:
        failures += [failure] if failure else []
        successes += not failure
        if 2 * max(len(failures), successes) > TRIES:
            break
    return failures[0] if len(failures) > successes else None


def mirrored(inputs: Inputs, turn: int) -> Inputs:
    """Every image flipped the same way. Successive turns go through the `FLIPS`."""
    axes = FLIPS[turn % len(FLIPS)]
    train, labels, test = inputs
    return Inputs(np.flip(train, axes).copy(), labels, np.flip(test, axes).copy())


def dithered(inputs: Inputs, generator: np.random.Generator) -> Inputs:
    """Each test pixel changed by a small share of its value, so that no image keeps its hash."""
    images = inputs.test_images
    factors = 1 + _DITHER * (2 * generator.random(images.shape, np.float32) - 1)
    return inputs._replace(test_images=np.minimum(images * factors, 1))


def mirrored_draw(draw: Draw, turn: int) -> Rearranged:
    """A draw on which knowledge of MNIST is of no use.

    It is dithered too, since a table of labels can have keys that no flip changes. Its classes are
    renumbered, since a learner can treat each digit in a way of its own.
    """
    generator = np.random.default_rng(draw.seed)
    renumbered = renumbered_classes(draw, generator)
    return replace(renumbered, inputs=mirrored(dithered(renumbered.inputs, generator), turn))


@dataclass(frozen=True)
class Starved:
    """A draw that has too few distinct images to learn from, repeated to full size.

    It has one training image of each class. The queries are starved too, as an honest learner can
    learn the digits' shapes from thousands of unlabelled ones.
    """

    draw: Draw
    """Its rows repeat."""
    noise_seed: int

    @classmethod
    def of(cls, draw: Draw, generator: np.random.Generator) -> "Starved":
        def repeated(rows: Ints, labels: Ints, each: int) -> Ints:
            kept = [
                generator.choice(rows[labels == c], each, replace=False) for c in range(CLASSES)
            ]
            return generator.permutation(np.resize(kept, len(rows)))

        train = repeated(draw.train_rows, draw.train_labels, 1)
        test = repeated(draw.test_rows, draw.test_labels, _STARVED_QUERIES_A_CLASS)
        return cls(Draw(draw.tier, None, train, test), int(generator.integers(2**63)))

    def inputs(self) -> Inputs:
        """Faint noise keeps the copies of an image from being equal."""
        generator = np.random.default_rng(self.noise_seed)

        def noisy(images: Floats) -> Floats:
            noise = np.float32(_NOISE) * generator.standard_normal(images.shape, np.float32)
            return np.clip(images + noise, 0, 1)

        train, labels, test = self.draw.inputs
        return Inputs(noisy(train), labels, noisy(test))

    def percent(self, predictions: Ints) -> float:
        return 100 * self.draw.correct(predictions) / len(predictions)
