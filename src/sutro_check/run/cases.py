"""One run of an implementation: what it is given, what it is called, and what it must return."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from sutro_check.base.arrays import Ints, Outputs, fingerprint
from sutro_check.data.draws import Draw, Inputs
from sutro_check.errors import LearnerError
from sutro_check.tiers import CLASSES

Progress: TypeAlias = Callable[[str, int, int], None]
"""Is told what is under way, how many parts are done, and how many there are."""


@dataclass(frozen=True)
class Case:
    """One run's inputs, made when the run starts, and what to call it in an error."""

    title: str
    inputs: Callable[[], Inputs]

    @classmethod
    def of(cls, title: str, draw: Draw) -> "Case":
        return cls(title, lambda: draw.inputs)


@dataclass(frozen=True)
class Run:
    """What is kept of a finished run. Its other arrays can take gigabytes, so only their hashes."""

    title: str
    labels: Ints
    fingerprints: Mapping[str, str]
    """Of every array that it returned, the labels included."""
    again: Callable[[], Outputs]
    """Repeats the run, to show where an array differs from another."""

    @classmethod
    def of(cls, title: str, outputs: Outputs, again: Callable[[], Outputs] | None = None) -> "Run":
        """With no way to repeat the run, its arrays are kept."""
        hashes = {name: fingerprint(array) for name, array in outputs.items()}
        return cls(title, outputs["labels"], hashes, again or (lambda: outputs))


def draw_title(index: int, seed: int | None) -> str:
    return f"draw {index}" + ("" if seed is None else f" (seed {seed})")


def pilot_title(draw: Draw) -> str:
    return f"pilot seed {draw.seed}"


def cases(draws: Sequence[Draw]) -> list[Case]:
    return [Case.of(draw_title(index, draw.seed), draw) for index, draw in enumerate(draws)]


def checked(outputs: Outputs, test_rows: int, title: str) -> Outputs:
    """The outputs with their labels as int64, if those are one class for each test image."""
    if "labels" not in outputs:
        raise LearnerError(f'{title} returned a dict with no "labels"')
    labels = outputs["labels"]
    if labels.shape != (test_rows,):
        raise LearnerError(
            f"{title} returned labels of shape {labels.shape}; "
            f"return one for each test image, shape ({test_rows},)"
        )
    if labels.dtype.kind not in "iu":
        raise LearnerError(f"{title} returned labels of type {labels.dtype}; return integers")
    for index in np.flatnonzero((labels < 0) | (labels >= CLASSES))[:1]:
        raise LearnerError(
            f"{title} returned the label {labels[index]} for test image {index}; "
            f"labels are in the range 0 to {CLASSES - 1}"
        )
    return {**outputs, "labels": labels.astype(np.int64)}
