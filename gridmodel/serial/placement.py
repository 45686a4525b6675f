"""Where a serialized program's words lie: in address order, the nearest tile and cell first."""

import hashlib
from functools import cache

import numpy as np
from numpy.typing import NDArray

from sutro_check.base.arrays import Ints
from sutro_check.gridmodel import machine
from sutro_check.gridmodel.machine import COLUMNS, ROWS, TILE_WORDS

ISSUER_COLUMN = COLUMNS // 2
"""The column of the bottom-row processor that runs every instruction."""
MAX_WORDS = COLUMNS * ROWS * TILE_WORDS - COLUMNS
"""The chip's words, less one in each bottom tile: its nearest cell is its port's stage."""


@cache
def _all_tiles() -> Ints:
    j, i = np.indices((ROWS, COLUMNS)).reshape(2, -1)
    links = abs(i - ISSUER_COLUMN) + j
    order = np.argsort(links, kind="stable")
    sizes = TILE_WORDS - (j[order] == 0)
    return np.stack([i[order], j[order], links[order], np.cumsum(sizes) - sizes])


def tiles(words: int) -> Ints:
    """Four rows, `i`, `j`, `links` and the first address, with a column for each tile in use."""
    table = _all_tiles()
    return table[:, : np.searchsorted(table[3], words)]


def _pieces(words: int) -> list[tuple[int, int, int, slice]]:
    """`i`, `j`, `links`, and the rows of `machine.cells()`, for each tile in use."""
    return [
        (i, j, links, slice(int(j == 0), min(TILE_WORDS, words - first + (j == 0))))
        for i, j, links, first in tiles(words).T.tolist()
    ]


def distances(words: int) -> NDArray[np.uint16]:
    """Each address's distance in hops from the issuing processor."""
    d = machine.cells()[:, 0].astype(np.uint16)
    result, first = np.empty(words, np.uint16), 0
    for _, _, links, cells in _pieces(words):
        end = first + cells.stop - cells.start
        np.add(d[cells], machine.hops(links, 0), out=result[first:end])
        first = end
    return result


def totals_below(addresses: Ints) -> tuple[Ints, Ints, Ints]:
    """Over all the words below each address: their hops, their links, and how many are remote."""
    _, j, links, firsts = _all_tiles()
    links_before, d_before, d_in_tile = _running_totals()
    tile = np.searchsorted(firsts, addresses, side="right") - 1
    inside = addresses - firsts[tile]
    all_links = links_before[tile] + links[tile] * inside
    all_d = d_before[tile] + d_in_tile[inside + (j[tile] == 0)]
    return machine.hops(all_links, all_d), all_links, np.maximum(addresses - firsts[1], 0)


@cache
def _running_totals() -> tuple[Ints, Ints, Ints]:
    """Three prefix sums, for `totals_below`.

    By tile: the links of all words in earlier tiles. By tile: the `d` of all cells in earlier
    tiles, less the `d` of each stage up to and including this tile's. By cell: the `d` of the cells
    before it in one tile.
    """
    _, j, links, firsts = _all_tiles()
    d = np.cumsum([0, *machine.cells()[:, 0].tolist()])
    links_before = np.concatenate([[0], np.cumsum(links[:-1] * np.diff(firsts))])
    return links_before, d[-1] * np.arange(len(j)) - d[1] * np.cumsum(j == 0), d


def positions(words: int) -> Ints:
    """`(x, y)` of each address, in cells from the chip's bottom left corner."""
    pieces = [
        machine.cells()[cells, 1:] + machine.PITCH * np.array([i, j])
        for i, j, _, cells in _pieces(words)
    ]
    return np.concatenate([np.empty((0, 2), np.int64), *pieces])


def sha256(words: int) -> str:
    """Hashes every word's `(i, j)` and then its `(u, v)`, a tile at a time to spare memory."""
    pieces = _pieces(words)
    no_word = np.array([-1, -1], "<i2").tobytes()
    digest = hashlib.sha256(no_word)
    for i, j, _, cells in pieces:
        digest.update(np.array([i, j], "<i2").tobytes() * (cells.stop - cells.start))
    digest.update(no_word)
    uv = machine.cells()[:, 1:].astype("<i2", order="C")
    for _, _, _, cells in pieces:
        digest.update(uv[cells].data)
    return digest.hexdigest()
