"""Which part of the work falls to each thread of the persistent kernel.

None of this is in the step loop: the compiler works it out once and keeps it in registers. It is
arranged for shared memory, which serves a vector load twice as fast if all lanes 1 apart, or all
lanes 2 apart, read the same address. So bit 0 of a lane picks a group or a share, and bit 1 a unit.
"""

import triton
import triton.language as tl

from sutro_check.kernels.mlp import layout

SHARE = tl.constexpr(layout.SHARE)


@triton.jit
def unit_line(thread):
    """The line of `h` and of `d1` that the thread's unit has: 0 to 7 in warp 0, and so on."""
    return thread // 32 * 8 + thread // 2 % 8


@triton.jit
def unit(thread):
    """The thread's hidden unit.

    A warp's units are two runs of 4, 16 apart. Across four vectors those cover all 32 banks of
    shared memory, so the warp's accesses don't conflict.
    """
    return thread // 128 * 32 + thread // 32 % 4 * 4 + thread // 8 % 2 * 16 + thread // 2 % 4


@triton.jit
def group(thread):
    return thread % 2 * 2 + thread // 16 % 2


@triton.jit
def layer(thread):
    """0 if the thread's share is of `w1` and `b1`; 1 if it is of `w2`."""
    return thread // 16 % 2


@triton.jit
def index(thread, K: tl.constexpr):
    """The feature or class of the Kth parameter in the thread's share.

    Units start at different places in their shares, so that each class is some thread's first.
    That thread has the class's `d2` in registers anyway, and sums it for `b2`.
    """
    start = tl.where(unit_line(thread) < 2, 4, thread // 32 % 4)
    return thread % 2 * SHARE + (start + K) % SHARE


@triton.jit
def owns_b2(thread):
    """Whether this is the one thread that stores `b2` for its first class."""
    chosen = (unit_line(thread) == 0) | ((unit_line(thread) % 8 == 2) & (thread < 128))
    return chosen & (layer(thread) == 1)


@triton.jit
def cell(thread, FIRST_ROW: tl.constexpr, L: tl.constexpr):
    """The row that the thread scores, the lower of its two classes, and whether it stores them.

    Classes c and c + 5 form a pair. For the first four pairs, each four consecutive threads cover
    two rows by two pairs. The next threads take each row's fifth pair, and the last five take the
    last row if the number of rows is odd. Spare threads repeat a cell, and don't store it.
    """
    rows: tl.constexpr = min(L.batch - FIRST_ROW, L.threads // SHARE)
    even: tl.constexpr = rows // 2 * 2
    squares, fifths = thread < 4 * even, thread < 5 * even
    row = tl.where(squares, thread // 8 * 2 + thread % 2, tl.minimum(thread - 4 * even, rows - 1))
    low = tl.where(squares, thread // 2 % 4, tl.where(fifths, 4, tl.minimum(thread - 5 * even, 4)))
    return FIRST_ROW + row, low, thread < SHARE * rows


@triton.jit
def slot(row, L: tl.constexpr):
    """Where a row is in a line."""
    return row // L.group_rows * L.group + row % L.group_rows
