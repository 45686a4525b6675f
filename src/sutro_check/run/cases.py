"""One run of an implementation: what it is given, what it is called, and what it must return."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sutro_check.base.arrays import Outputs
from sutro_check.data.draws import Draw, Inputs
from sutro_check.errors import LearnerError
from sutro_check.tiers import CLASSES


@dataclass(frozen=True)
class Case:
    """One run's inputs, made when the run starts, and what to call it in an error."""

    title: str
    inputs: Callable[[], Inputs]

    @classmethod
    def of(cls, title: str, draw: Draw) -> "Case":
        return cls(title, lambda: draw.inputs)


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
