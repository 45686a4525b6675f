"""The figures: read distances, and a parallel schedule's activity."""

from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from sutro_check.gridmodel import distances
from sutro_check.gridmodel.results import Activity

STYLE: dict[Any, Any] = {
    "figure.constrained_layout.use": True,
    "savefig.dpi": 140,
    "font.size": 9,
    "axes.titlesize": 10,
    "svg.hashsalt": "sutro-check",  # the same program gives the same bytes
}
_INK, _ACCENT, UNUSED = "#2b6c9e", "#b5451b", "#f1f1f1"
_INSET_HOPS = 128
_NUMBER = "{x:,.0f}"


def read_distances(reads: dict[int, int]) -> Figure:
    """The histogram with an inset of the near reads, beside the exact cumulative share."""
    figure = Figure(figsize=(11, 4.4))
    histogram, curve = figure.subplots(1, 2)
    summary, bins = distances.summary(reads), distances.bins(reads)
    figure.suptitle(f"How far {summary['reads']:,} reads travel")
    for axes in (histogram, curve):
        axes.set_xscale("log", base=2)
        axes.set(xlim=(28, bins[-1].below_hops * 1.1), xlabel="One-way distance, hops")
        axes.xaxis.set_major_formatter(ticker.StrMethodFormatter(_NUMBER))
        axes.spines[["top", "right"]].set_visible(False)
    histogram.set(title="Reads in each bin (8 hops wide, then doubling)", ylabel="Reads")
    curve.set(title="Share of reads within a distance", ylabel="Share of reads", ylim=(0, 1.03))
    curve.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    if not reads:
        return figure

    lows, highs, counts = np.array(bins, np.float64).T
    histogram.bar(lows, counts, highs - lows, align="edge", color=_INK, ec="white", lw=0.4)
    # The axis ends high enough that the inset, in its top third, hides no bar.
    top = max(counts.max() * 3, counts[highs > 512].max() ** 1.9)
    histogram.set(yscale="log", ylim=(0.7, top))
    if near := {hops: float(count) for hops, count in reads.items() if hops <= _INSET_HOPS}:
        inset = histogram.inset_axes((0.56, 0.66, 0.43, 0.27))
        inset.bar(list(near), list(near.values()), 1, color=_INK, log=True)
        inset.set_xlim(30, _INSET_HOPS + 2)
        inset.set_title("Near reads, hop by hop", size=8)
        inset.tick_params(labelsize=7)
        inset.minorticks_off()

    shares = distances.cumulative_shares(reads)
    hops = [next(iter(reads)), *reads, bins[-1].below_hops]
    curve.step(hops, [0, *shares, 1], where="post", color=_INK)
    for percent, marker in (("50", "o"), ("90", "s"), ("99", "^")):
        at = summary[f"p{percent}"] or 0
        label = f"{percent}% within {at:,} hops"
        curve.plot(at, int(percent) / 100, marker, color=_ACCENT, label=label)
    curve.legend(loc="lower right", frameon=False)
    curve.grid(alpha=0.25)
    return figure


def activity(busy: Activity) -> Figure:
    """How many processors are in an access, over time: in all, in each column and in each row."""
    figure = Figure(figsize=(11, 8))
    figure.suptitle("The chip's activity")
    total, *maps = figure.subplots(3, sharex=True, height_ratios=(1, 1.5, 1))
    edges = busy.bin_cycles * np.arange(busy.by_row.shape[1] + 1)
    for (kind, cycles), colour in zip(busy.by_kind.items(), (_INK, _ACCENT, "k"), strict=True):
        total.stairs(cycles / busy.bin_cycles, edges, color=colour, label=f"{kind} access")
    total.set(yscale="symlog", ylim=(0, None), ylabel="Busy processors")
    total.yaxis.set_major_formatter(ticker.StrMethodFormatter(_NUMBER))
    total.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for axes, name, cycles in zip(
        maps, ("Column", "Row"), (busy.by_column, busy.by_row), strict=True
    ):
        lines = 1 + np.flatnonzero(cycles.any(axis=1)).max(initial=0)
        means = np.where(cycles > 0, cycles / busy.bin_cycles, np.nan)[:lines]
        scale = LogNorm(np.nanmin(means, initial=1), np.nanmax(means, initial=2))
        extent = (0, edges[-1], -0.5, lines - 0.5)
        picture = axes.imshow(means, "plasma", scale, aspect="auto", origin="lower", extent=extent)
        axes.set(facecolor=UNUSED, ylabel=name)
        axes.yaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
        bar = axes.inset_axes((1.015, 0, 0.015, 1))
        figure.colorbar(picture, bar, label=f"Busy in the {name.lower()}")
    maps[-1].set_xlabel("Cycle")
    maps[-1].xaxis.set_major_formatter(ticker.StrMethodFormatter(_NUMBER))
    return figure
