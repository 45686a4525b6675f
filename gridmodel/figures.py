"""The figures: read distances, the map of the chip, and a schedule's activity."""

from typing import Any

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from sutro_check.base.arrays import Array, Ints
from sutro_check.gridmodel import distances
from sutro_check.gridmodel.machine import PITCH
from sutro_check.gridmodel.results import Activity, Traffic

STYLE: dict[Any, Any] = {
    "figure.constrained_layout.use": True,
    "savefig.dpi": 140,
    "font.size": 9,
    "axes.titlesize": 10,
    "svg.hashsalt": "sutro-check",  # the same program gives the same bytes
}
_INK, _ACCENT, _UNUSED = "#2b6c9e", "#b5451b", "#f1f1f1"
_NAMED_REGIONS = 18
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


def chip_map(traffic: Traffic) -> Figure:
    """Regions on the left and heat on the right; word by word above, and tile by tile below."""
    figure = Figure(figsize=(12, 7.6))
    figure.suptitle(
        "Where the regions lie, and how hot they are (a tile's middle is its processor)"
    )
    words = traffic.close_up
    named = _regions_to_name(traffic)
    palette = [colormaps["tab20"](n) for n in (*range(0, 20, 2), *range(1, 20, 2)) if n // 2 != 7]
    colours = ListedColormap([*palette[: len(named)], "#999999"])
    shades = np.full(len(traffic.region_names) + 1, len(named))
    shades[named] = range(len(named))

    corner = words.positions.min(axis=0) // PITCH if len(words.regions) else np.zeros(2, np.int64)
    x, y = (words.positions - corner * PITCH).T
    size = np.array([y.max(initial=0), x.max(initial=0)]) // PITCH + 1
    cell_regions, cell_accesses = np.full(size * PITCH, -1), np.zeros(size * PITCH)
    cell_regions[y, x], cell_accesses[y, x] = words.regions, words.accesses
    levels = (
        ("The nearest tiles, word by word", "word", cell_regions, cell_accesses, corner, size),
        ("The chip, tile by tile", "tile", *_cropped(traffic)),
    )
    for (left, right), level in zip(figure.subplots(2, 2), levels, strict=True):
        title, unit, regions, accesses, origin, (rows, columns) = level
        empty = regions < 0
        left.set_title(title)
        image = np.where(empty, np.nan, shades[regions])
        _draw(left, image, origin, rows, columns, cmap=colours, vmin=-0.5, vmax=len(named) + 0.5)
        heat = np.where(accesses > 0, accesses, np.nan)
        scale = LogNorm(accesses[accesses > 0].min(initial=10), accesses.max(initial=100))
        picture = _draw(right, heat, origin, rows, columns, cmap="plasma", norm=scale)
        right.set_title(f"Accesses to each {unit}")
        figure.colorbar(picture, ax=right, shrink=0.85)

    labels = [_label(traffic.region_names[region]) for region in named]
    labels += ["(others)"] * (len(traffic.region_names) > len(named))
    handles = [Patch(color=colours(n)) for n in range(len(labels))]
    legend = figure.legend(handles, labels, loc="outside left center", title="Region")
    for text in legend.get_texts():
        text.set_parse_math(False)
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
        axes.set(facecolor=_UNUSED, ylabel=name)
        axes.yaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
        bar = axes.inset_axes((1.015, 0, 0.015, 1))
        figure.colorbar(picture, bar, label=f"Busy in the {name.lower()}")
    maps[-1].set_xlabel("Cycle")
    maps[-1].xaxis.set_major_formatter(ticker.StrMethodFormatter(_NUMBER))
    return figure


def _regions_to_name(traffic: Traffic) -> list[int]:
    """The hottest and the largest that can be seen, in the order declared."""
    words, count = traffic.close_up, len(traffic.region_names)
    tiles = traffic.tile_regions[traffic.tile_regions >= 0]
    heat = np.bincount(words.regions, words.accesses.astype(np.float64), count)
    area = np.bincount(words.regions, minlength=count) + PITCH * np.bincount(tiles, minlength=count)
    by_turns = np.stack([np.argsort(-area, kind="stable"), np.argsort(-heat, kind="stable")], 1)
    seen = dict.fromkeys(region for region in by_turns.ravel().tolist() if area[region])
    return sorted(list(seen)[:_NAMED_REGIONS])


def _cropped(traffic: Traffic) -> tuple[Ints, Array, Ints, tuple[int, ...]]:
    """The tiles in use, with a margin: their regions, accesses, bottom left corner and shape."""
    used = traffic.tile_regions >= 0
    j, i = np.nonzero(used) if used.any() else np.zeros((2, 1), int)
    left = max(i.min() - 4, 0)
    window = np.s_[: max(j.max() + 3, (np.ptp(i) + 9) // 3), left : i.max() + 5]
    regions = traffic.tile_regions[window]
    return regions, traffic.tile_accesses[window], np.array([left, 0]), regions.shape


def _draw(axes: Axes, image: Array, corner: Ints, rows: int, columns: int, **colours: Any) -> Any:
    """In tile coordinates, with each tile centred on its column and row."""
    left, bottom = corner - 0.5
    axes.set(facecolor=_UNUSED, xlabel="Column", ylabel="Row")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
    extent = (left, left + columns, bottom, bottom + rows)
    return axes.imshow(image, origin="lower", extent=extent, interpolation="nearest", **colours)


def _label(name: str) -> str:
    """Short, and in characters that every font has."""
    text = ascii(name)[1:-1]
    return text if len(text) <= 24 else f"{text[:21]}..."
