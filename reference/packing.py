"""Several small numbers in one float32 word. The grid charges by the word, whatever it holds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sutro_check.reference.choosing import Number, least
from sutro_check.reference.numerics import nearest

RADIX, DIGITS_A_WORD = 64, 4
_SHIFT = 1.5 * 2**23
"""Adding this rounds a small float32 to a whole number, since float32s of this size are 1 apart."""


def whole(x: Number, less: int = 0) -> Number:
    """`nearest(x) - less`, in the two instructions that `nearest` alone takes."""
    return (x + _SHIFT) - (_SHIFT + less)


def pack(digits: Sequence[Number]) -> list[Number]:
    """Whole numbers from -31 to 31, four to a word. A larger one carries into the one before it."""
    words = []
    for first in range(0, len(digits), DIGITS_A_WORD):
        *others, word = digits[first : first + DIGITS_A_WORD]
        for digit in reversed(others):
            word = digit + word / RADIX
        words.append(word)
    return words


def unpack(words: Sequence[Number], count: int) -> list[Number]:
    """The `count` digits that `pack` took. A word of 0 gives zeros."""
    digits = []
    for first, word in zip(range(0, count, DIGITS_A_WORD), words, strict=True):
        for _ in range(min(DIGITS_A_WORD, count - first) - 1):
            digits.append(nearest(word))
            word = (word - digits[-1]) * RADIX
        digits.append(word)
    return digits


def bundle(labels: Sequence[Number]) -> list[Number]:
    """Up to four labels as one word, for a grid program.

    There a label is a raw whole number. Read as a float32 that is a subnormal, and arithmetic on
    subnormals is arithmetic on whole numbers, rounded to the nearest.
    """
    word, *others = labels
    for label in others:
        word = word * RADIX + label
    return [word]


def unbundle(words: Sequence[Number], count: int) -> list[Number]:
    """The `count` labels that `bundle` took. Each is under half the radix, so `/` rounds down."""
    (word,), labels = words, []
    for _ in range(count - 1):
        rest = word / RADIX
        labels.append(word - rest * RADIX)
        word = rest
    return [word, *reversed(labels)]


class Lanes(NamedTuple):
    """Evaluates two polynomials at once, in one float32, if their arguments are whole numbers.

    The high lane's weights are multiples of `grain`, and so is its value. The low lane's are scaled
    to lie below that. It takes all the rounding error, and a value outside its span wraps around.
    """

    grain: float
    """A power of two."""
    span: float
    """The low lane holds values from `-span / 2` to `span / 2`. A power of two."""

    def pair(self, first: Sequence[Number], second: Sequence[Number], swap: Number) -> list[Number]:
        """Join two polynomials, each a label and then weights. Gives both labels, then the weights.

        The first takes the high lane, or the second where `swap` holds. Its label comes first.
        """
        high_label, *high = (np.where(swap, b, a) for a, b in zip(first, second, strict=True))
        low_label, *low = (np.where(swap, a, b) for a, b in zip(first, second, strict=True))
        scale = self.grain / self.span
        return [high_label, low_label, *(a + b * scale for a, b in zip(high, low, strict=True))]

    def least(self, pairs: Sequence[tuple[Number, Number, Number]]) -> Number:
        """The label of the least value. Each pair is its two labels and its polynomial's value."""
        high_labels, low_labels, values = zip(*pairs, strict=True)
        highs = [nearest(value, self.grain) for value in values]
        high, high_label = least(highs, high_labels)
        low, low_label = least([a - b for a, b in zip(values, highs, strict=True)], low_labels)
        return np.where(low * (self.span / self.grain) < high, low_label, high_label)
