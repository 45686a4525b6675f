"""Choosing among a few numbers by comparisons alone, since no address can depend on data."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

Number: TypeAlias = Any
"""An array, or a formula of `gridmodel.parallel.formulas`. It is used element by element."""


def in_windows(columns: Sequence[Number], size: int) -> list[tuple[Number, ...]]:
    """`(N,)` arrays as the `size` rows of one window. Each number is an array over the windows."""
    return list(zip(*(column.reshape(-1, size).T for column in columns), strict=True))


def last_labelled(wanted: Number, window: Sequence[Sequence[Number]]) -> list[Number]:
    """The words of the last row that has the wanted label, or zeros if none has.

    Each row of the window is its label and then its words.
    """
    slot: list[Number] = [np.float32(0)] * (len(window[0]) - 1)
    for label, *words in window:
        matches = label == wanted
        slot = [np.where(matches, new, old) for new, old in zip(words, slot, strict=True)]
    return slot


def least(values: Sequence[Number], labels: Iterable[Number]) -> tuple[Number, Number]:
    """The least value and its label, by a tournament. Ties go to the earlier."""
    labels = list(labels)
    if len(values) == 1:
        return values[0], labels[0]
    half = 1 << (len(values) - 1).bit_length() - 1
    early, late = least(values[:half], labels[:half]), least(values[half:], labels[half:])
    wins = late[0] < early[0]
    return np.where(wins, late[0], early[0]), np.where(wins, late[1], early[1])
