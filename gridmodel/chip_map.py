"""The map of the chip: where a program's regions lie, and how often each place is used."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from sutro_check.base.arrays import Array, Ints
from sutro_check.gridmodel.figures import UNUSED
from sutro_check.gridmodel.machine import PITCH
from sutro_check.gridmodel.results import CloseUp, Traffic

_PALETTE = [colormaps["tab20"](n) for n in (*range(0, 20, 2), *range(1, 20, 2)) if n // 2 != 7]
"""The strong colours come first. Grey is kept for the regions that get none."""
_LEAST_SHARE = 0.001
"""A region that covers less of every picture is too small to be found by its colour."""
_THINNEST = 12
"""A picture this many times wider than it is high, or the reverse, is stretched."""


class _Picture(NamedTuple):
    unit: str
    """What one pixel is: a word or a tile."""
    regions: Ints
    """Each pixel's region, or -1. Row 0 is the bottom."""
    accesses: Array
    tiles: tuple[int, int, int, int]
    """The first and end column that it shows, and the first and end row."""


def chip_map(traffic: Traffic) -> Figure:
    """Regions are on the left and heat on the right. Words are above, and tiles below.

    The tiles are left out if the words' picture already shows them all.
    """
    pictures = [_by_word(traffic.close_up)]
    if (tiles := _by_tile(traffic)).tiles != pictures[0].tiles:
        pictures.append(tiles)
    named = _regions_to_colour(pictures, len(traffic.region_names))
    colours = ListedColormap([*_PALETTE[: len(named)], "#999999"])
    shades = np.full(len(traffic.region_names) + 1, len(named))
    shades[named] = range(len(named))

    figure = Figure(figsize=(12, 0.6 + 3.7 * len(pictures)))
    figure.suptitle(
        "Where the regions lie, and how hot they are (a tile's middle is its processor)"
    )
    rows = figure.subplots(len(pictures), 2, squeeze=False)
    for (left, right), picture in zip(rows, pictures, strict=True):
        left.set_title(f"Regions, {picture.unit} by {picture.unit}")
        image = np.where(picture.regions < 0, np.nan, shades[picture.regions])
        _draw(left, image, picture, cmap=colours, vmin=-0.5, vmax=len(named) + 0.5)
        right.set_title(f"Accesses to each {picture.unit}")
        heat = np.where(picture.accesses > 0, picture.accesses, np.nan)
        most = max(picture.accesses.max(), 10)
        scale = LogNorm(np.nanmin(heat, initial=most / 10), most)
        drawn = _draw(right, heat, picture, cmap="plasma", norm=scale)
        figure.colorbar(drawn, right.inset_axes((1.03, 0, 0.035, 1)))

    labels = [_label(traffic.region_names[region]) for region in named]
    if others := len(traffic.region_names) - len(named):
        labels.append(f"({others:,} more)")
    handles = [Patch(color=colours(n)) for n in range(len(labels))]
    legend = figure.legend(handles, labels, loc="outside left center", title="Region")
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def _by_word(words: CloseUp) -> _Picture:
    x, y = words.positions.T
    left, right, bottom, top = tiles = _bounds(x // PITCH, y // PITCH)
    shape = PITCH * (top - bottom), PITCH * (right - left)
    regions, accesses = np.full(shape, -1), np.zeros(shape)
    pixels = y - PITCH * bottom, x - PITCH * left
    regions[pixels], accesses[pixels] = words.regions, words.accesses
    return _Picture("word", regions, accesses, tiles)


def _by_tile(traffic: Traffic) -> _Picture:
    rows, columns = np.nonzero(traffic.tile_regions >= 0)
    left, right, bottom, top = tiles = _bounds(columns, rows)
    window = np.s_[bottom:top, left:right]
    return _Picture("tile", traffic.tile_regions[window], traffic.tile_accesses[window], tiles)


def _bounds(columns: Ints, rows: Ints) -> tuple[int, int, int, int]:
    """The least rectangle that holds these tiles."""
    if not columns.size:
        return 0, 1, 0, 1
    return int(columns.min()), int(columns.max()) + 1, int(rows.min()), int(rows.max()) + 1


def _regions_to_colour(pictures: list[_Picture], count: int) -> list[int]:
    """The regions that cover the most of either picture, the largest first."""
    shown = (picture.regions[picture.regions >= 0] for picture in pictures)
    shares = np.max([np.bincount(each, minlength=count) / max(each.size, 1) for each in shown], 0)
    largest = np.argsort(-shares, kind="stable")[: len(_PALETTE)]
    return [int(region) for region in largest if shares[region] >= _LEAST_SHARE]


def _draw(axes: Axes, image: Array, picture: _Picture, **colours: Any) -> Any:
    """The axes count tiles, and each tile is centred on its column and row."""
    axes.set(facecolor=UNUSED, xlabel="Column", ylabel="Row")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
    left, right, bottom, top = (edge - 0.5 for edge in picture.tiles)
    return axes.imshow(
        image,
        origin="lower",
        extent=(left, right, bottom, top),
        aspect="auto" if max(image.shape) > _THINNEST * min(image.shape) else "equal",
        interpolation="nearest",
        **colours,
    )


def _label(name: str) -> str:
    """The name, kept short and in characters that every font has."""
    text = ascii(name)[1:-1]
    return text if len(text) <= 24 else f"{text[:21]}..."
