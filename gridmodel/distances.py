"""Exact statistics of how far a program's reads travel, from the count at each distance."""

import bisect
import itertools
from fractions import Fraction
from typing import NamedTuple

NEAR_HOPS = 256
QUANTILES = ("50", "90", "95", "99", "99.9")


class Bin(NamedTuple):
    from_hops: int
    below_hops: int
    reads: int


def summary(reads: dict[int, int]) -> dict[str, int | None]:
    """A quantile is the least distance at which the cumulative share reaches it."""
    hops, cumulative = list(reads), list(itertools.accumulate(reads.values()))
    total = sum(reads.values())

    def quantile(percent: str) -> int | None:
        wanted = total * Fraction(percent) / 100
        return hops[bisect.bisect_left(cumulative, wanted)] if total else None

    return {
        "reads": total,
        "distinct_distances": len(hops),
        "min": min(hops, default=None),
        "max": max(hops, default=None),
        **{f"p{percent}": quantile(percent) for percent in QUANTILES},
        f"beyond_{NEAR_HOPS}": sum(count for at, count in reads.items() if at > NEAR_HOPS),
        "read_energy_fj": sum(2 * at * count for at, count in reads.items()),
    }


def cumulative_shares(reads: dict[int, int]) -> list[float]:
    total = sum(reads.values())
    return [count / total for count in itertools.accumulate(reads.values())]


def bins(reads: dict[int, int]) -> list[Bin]:
    """8 hops wide for near reads, then doubling to 16,384 and on past the farthest read."""
    edges = list(range(32, NEAR_HOPS + 1, 8))
    while edges[-1] < 16_384 or edges[-1] <= max(reads, default=0):
        edges.append(2 * edges[-1])
    counts = [0] * (len(edges) - 1)
    for hops, count in reads.items():
        counts[bisect.bisect_right(edges, hops) - 1] += count
    return list(map(Bin, edges, edges[1:], counts))
