"""The model's arithmetic, with the bits of `reference.lean_qda.tree`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeAlias

from sutro_check.gridmodel.instructions import Instructions, Word
from sutro_check.reference.lean_qda.params import (
    BEND_GAIN,
    BEND_KNEE,
    FEATURES,
    LOG_KNOTS,
    LOG_STEP,
    SCALE,
    SIDE_PIXELS,
    VARIANCE_FLOOR,
    Term,
)

Scratch: TypeAlias = Callable[[str], Word]
"""`word("t")` is the current processor's word of that name: the same word each time."""


@dataclass(frozen=True)
class Fit(Generic[Word]):
    """One feature's distribution in one class."""

    mean: Word
    variance: Word
    slope: Word | None = None
    parent_mean: Word | None = None


def round_to(p: Instructions[Word], dst: Word, value: Word, unit: float, less: float = 0) -> Word:
    """Magic rounding, to the nearest multiple of a power of two; `less` is then taken off free.

    Next to the magic number, float32 has no bits below the unit.
    """
    magic = 1.5 * 2**23 * unit
    return p.sub(dst, p.add(dst, value, magic), magic + less)


def bend(p: Instructions[Word], dst: Word, pixel: Word, t: Word) -> Word:
    """Set a blank side pixel apart from one with a trace of ink."""
    return p.sub(dst, pixel, p.div(t, BEND_GAIN, p.add(t, pixel, BEND_KNEE)))


def deliver(p: Instructions[Word], dst: Word, pixel: int, source: Word, t: Word) -> Word:
    """Bent at the port: a side pixel's bend is also its move. Any other pixel is copied."""
    return bend(p, dst, source, t) if pixel in SIDE_PIXELS else p.copy(dst, source)


def feature(p: Instructions[Word], dst: Word, k: int, pixels: Sequence[Word]) -> Word:
    """Feature k of the bent pixels, divided by `SCALE`: scaling it would cost an instruction."""
    total, *others = (pixels[pixel] for pixel in FEATURES[k].pixels("+"))
    for pixel in others:
        total = p.add(dst, total, pixel)
    for pixel in (pixels[pixel] for pixel in FEATURES[k].pixels("-")):
        total = p.sub(dst, total, pixel)
    return round_to(p, dst, total, 1 / SCALE, less=FEATURES[k].centre / SCALE)


def fit_feature(
    p: Instructions[Word], word: Scratch[Word], k: int, sums: Mapping[Term, Word]
) -> Fit[Word]:
    """Regress feature k on its parent, from one class's sums of whole-number features."""
    t = word("t")
    count = p.select(word("count"), sums[()], sums[()], 1.0)

    def moments(i: int, mean: Word, variance: Word) -> tuple[Word, Word]:
        p.div(mean, sums[i,], count)
        p.sub(variance, p.div(variance, sums[i, i], count), p.mul(t, mean, mean))
        return mean, p.add(variance, variance, VARIANCE_FLOOR)

    mean, variance = moments(k, word(f"mean {k}"), word("variance"))
    if (parent := FEATURES[k].parent) is None:
        return Fit(mean, variance)
    parent_mean, parent_variance = moments(parent, word("parent mean"), word("parent variance"))
    covariance = p.div(word("covariance"), sums[k, parent], count)
    p.sub(covariance, covariance, p.mul(t, mean, parent_mean))
    slope = p.div(word("slope"), covariance, parent_variance)
    p.sub(variance, variance, p.mul(t, slope, covariance))
    return Fit(mean, variance, slope, parent_mean)


def add_log(p: Instructions[Word], total: Word, variance: Word, t: Word) -> Word:
    """The stepped logarithm: `total += ln(variance)` plus a constant."""
    for knot in LOG_KNOTS:
        p.sub(total, total, p.div(t, LOG_STEP * knot, p.add(t, variance, knot)))
    return total
