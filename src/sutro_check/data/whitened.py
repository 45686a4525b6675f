"""The A100 track's draws: 9×9 images, whitened to 60 numbers, rotated, and with renamed classes.

The order of the random choices is upstream's, so a seed gives the draw of its `mnist.draw`.
"""

import functools
from dataclasses import dataclass
from typing import Final, NamedTuple

import numpy as np

from sutro_check.base.arrays import Array, Floats, Ints
from sutro_check.data import mnist, tables
from sutro_check.data.resize import resize
from sutro_check.tiers import CLASSES, MEDIUM

ROWS: Final = 10_000
DIMENSIONS = 60
"""A draw has `ROWS` training rows and as many test rows, each of `DIMENSIONS` numbers."""
_LEAST_VARIANCE = 1e-10


class TaskData(NamedTuple):
    """What one call is given, and the answers, which stay with the judge."""

    train_x: Floats
    train_y: Ints
    test_x: Floats
    test_y: Ints

    def correct(self, labels: Array) -> int:
        return int(np.count_nonzero(labels == self.test_y))

    def disguised(self, generator: np.random.Generator) -> "TaskData":
        """The same images under a new rotation and new class names. It is quicker than a draw."""
        names, turn = generator.permutation(CLASSES), _rotation(generator).astype(np.float32)
        return TaskData(
            self.train_x @ turn, names[self.train_y], self.test_x @ turn, names[self.test_y]
        )


@dataclass(frozen=True, eq=False)
class Draw:
    """The random choices that make a task."""

    data_set: str
    train_rows: Ints
    test_rows: Ints
    class_names: Ints
    """Class y is shown as `class_names[y]`."""
    rotation: Array

    def task(self) -> TaskData:
        pixels, labels = table(self.data_set)
        train, test = (pixels[rows].astype(float) for rows in (self.train_rows, self.test_rows))
        mean = train.mean(axis=0)
        train -= mean
        test -= mean
        matrix = (self.rotation @ _whitener(train)).T
        return TaskData(
            (train @ matrix).astype(np.float32),
            self.class_names[labels[self.train_rows]],
            (test @ matrix).astype(np.float32),
            self.class_names[labels[self.test_rows]],
        )


@dataclass(frozen=True, eq=False)
class Split:
    """A set in two halves, for training and for testing. All the draws of a run share one."""

    data_set: str
    train_half: Ints
    test_half: Ints

    @classmethod
    def of(cls, data_set: str, generator: np.random.Generator) -> "Split":
        return cls(data_set, *np.split(generator.permutation(tables.TRAINING_ROWS), 2))

    def draw(self, generator: np.random.Generator) -> Draw:
        train_rows = generator.choice(self.train_half, ROWS, replace=False)
        test_rows = generator.choice(self.test_half, ROWS, replace=False)
        class_names = generator.permutation(CLASSES)
        return Draw(self.data_set, train_rows, test_rows, class_names, _rotation(generator))


def draw(data_set: str = "mnist", seed: int | None = None) -> Draw:
    """One draw from a split of its own."""
    generator = np.random.default_rng(seed)
    return Split.of(data_set, generator).draw(generator)


@functools.cache
def table(data_set: str) -> tuple[Floats, Ints]:
    """A set's pixels `(60000, 81)` and labels. Raises UnavailableError if it can't be had."""
    if data_set == "mnist":
        images, labels = tables.images(MEDIUM), tables.labels(MEDIUM)
    else:
        images_file, labels_file = mnist.TRAINING_FILES[data_set]
        labels = mnist.read(labels_file).astype(np.int64)
        images = resize(mnist.read(images_file), MEDIUM.side)
    return images.reshape(len(images), -1).clip(0, 1), labels


def _whitener(centred: Array) -> Array:
    """The PCA whitening matrix: a row for each top component, in rising order of variance."""
    variances, directions = np.linalg.eigh(centred.T @ centred / (len(centred) - 1))
    variances, rows = variances[-DIMENSIONS:], directions.T[-DIMENSIONS:]
    if variances[0] <= _LEAST_VARIANCE:
        raise ValueError(f"the training images vary in fewer than {DIMENSIONS} directions")
    signs = np.sign(rows[np.arange(DIMENSIONS), np.abs(rows).argmax(axis=1)])
    return np.asarray(rows * (signs / np.sqrt(variances))[:, np.newaxis])


def _rotation(generator: np.random.Generator) -> Array:
    """A random orthogonal matrix, from the uniform (Haar) distribution."""
    q, r = np.linalg.qr(generator.standard_normal((DIMENSIONS, DIMENSIONS)))
    return np.asarray(q * np.sign(r.diagonal()))
