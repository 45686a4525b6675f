"""Moving rows by flags, on a machine where no address can depend on data.

`x[flags]` has no fixed size. `pick` gives each block of rows a fixed number of slots, and moves the
flagged rows into them through a butterfly network of `select`s: each stage sets one more bit of a
row's position to that bit of its rank among the flagged rows, so no two of them ever collide.

Inside this module, arrays have the axes (block, destination, word, position in the block).
"""

import numpy as np

from sutro_check.base.arrays import Array, Floats
from sutro_check.errors import InputError
from sutro_check.reference.loops import batched, unrolled
from sutro_check.reference.numerics import nearest


def pick(flags: Array, rows: Array, block: int, keep: int) -> Array:
    """The first `keep` flagged rows of each `block` of rows, and zeros in the slots left over.

    `(N,)` flags and `(N, W)` rows give `(N / block, keep, W)`. `(N, C)` flags route the rows to C
    destinations, and give `(N / block, C, keep, W)`. Each word of each row costs `log2(keep) + 1`
    selects for each destination, with the logarithm rounded up.
    """
    width = _width(flags, block, keep)
    if rows.ndim != 2 or len(rows) != len(flags):
        raise InputError(f"{flags.shape} flags pick from ({len(flags)}, W) rows, not {rows.shape}")

    def to_destination(flags: Array, words: Array) -> Array:
        counts = _counts(flags, width)
        switches = _switches(counts, width)
        reached = counts[..., width::width, np.newaxis] > np.arange(keep, dtype=np.float32)

        def gather(word: Array) -> Array:
            word = _padded(word, width)
            for switch in switches:
                word = _switched(word, switch)
            slots = np.zeros((), word.dtype)
            for run in reversed(range(reached.shape[-2])):
                slots = np.where(reached[..., run, :], word[..., run * width :][..., :keep], slots)
            return slots

        return unrolled(batched(gather, words, axis=2), 2)

    def in_block(flags: Array, words: Array) -> Array:
        return unrolled(batched(lambda own: to_destination(own, words), flags, axis=1), 1)

    slots: Array = batched(
        in_block,
        _in_blocks(flags, block)[:, :, np.newaxis],
        _in_blocks(rows, block)[:, np.newaxis],
    ).swapaxes(2, 3)
    return slots if flags.ndim == 2 else slots[:, 0]


def unpick(flags: Array, slots: Array, block: int, fill: Array | float) -> Array:
    """Send each slot back to the row that `pick` took it from. The other rows get `fill`.

    `(N,)` flags and `(N / block, keep, W)` slots give `(N, W)`.
    """
    if flags.ndim != 1 or slots.ndim != 3 or len(slots) * block != len(flags):
        raise InputError(
            f"unpick takes (N,) flags and (N / {block}, keep, W) slots, not {flags.shape} and "
            f"{slots.shape}"
        )
    keep = slots.shape[1]
    width = _width(flags, block, keep)

    def in_block(flags: Array, words: Array) -> tuple[Array, Array]:
        counts = _counts(flags, width)
        switches = _switches(counts, width)

        def scatter(word: Array) -> Array:
            word = np.concatenate([_padded(word, width)] * -(-block // width), axis=-1)
            for switch in reversed(switches):
                word = _switched(word, switch)
            return word[..., :block]

        picked = flags & (counts[..., :block] < keep)
        return picked, unrolled(batched(scatter, words, axis=2), 2)

    picked, words = batched(
        in_block,
        _in_blocks(flags, block)[:, :, np.newaxis],
        unrolled(unrolled(slots, 1), 2).swapaxes(1, 2)[:, np.newaxis],
    )
    return np.where(picked.reshape(-1, 1), words[:, 0].swapaxes(1, 2).reshape(len(flags), -1), fill)


def _width(flags: Array, block: int, keep: int) -> int:
    """The network's width: the least power of two that is at least `keep`."""
    if flags.dtype != bool or flags.ndim not in (1, 2):
        raise InputError(f"flags are (N,) or (N, C) booleans, not {flags.shape} of {flags.dtype}")
    if not 1 <= keep <= block or len(flags) % block:
        raise InputError(
            f"block must divide the {len(flags):,} rows, and keep must be from 1 to block, but "
            f"block is {block} and keep is {keep}"
        )
    return 1 << (keep - 1).bit_length()


def _in_blocks(rows: Array, block: int) -> Array:
    return unrolled(rows.reshape(len(rows) // block, block, -1), 1).swapaxes(1, 2)


def _padded(array: Array, width: int) -> Array:
    """With zeros up to a multiple of `width` positions."""
    return np.pad(array, [(0, 0)] * 3 + [(0, -array.shape[-1] % width)])


def _counts(flags: Array, width: int) -> Floats:
    """How many flags come before each position, and before the end."""
    flags = _padded(flags, width)
    counts = [np.zeros(flags.shape[:-1], np.float32)]
    for position in range(flags.shape[-1]):
        counts.append(np.where(flags[..., position], counts[-1] + 1, counts[-1]))
    return np.stack(counts, axis=-1)


def _switches(counts: Floats, width: int) -> list[Array]:
    """For each stage, `(..., runs, half)` flags: true where a pair of positions stays as it is.

    A stage merges two halves, in each of which a row lies at its rank modulo `half`. The rows of
    the second half take the next ranks, so the count at the middle says where each must go.
    """
    switches = []
    for half in (1 << stage for stage in range(width.bit_length() - 1)):
        middle = counts[..., half :: 2 * half, np.newaxis]
        start = middle - nearest(middle - (half - 0.5), 2 * half)  # the count modulo 2 * half
        places = np.arange(half, dtype=np.float32)
        switches.append((places < start) & (start < places + (half + 1)))
    return switches


def _switched(word: Array, stays: Array) -> Array:
    pairs = word.reshape(*word.shape[:-1], stays.shape[-2], 2, stays.shape[-1])
    word = np.where(stays[..., np.newaxis, :], pairs, pairs[..., ::-1, :])
    return word.reshape(*word.shape[:-3], -1)
