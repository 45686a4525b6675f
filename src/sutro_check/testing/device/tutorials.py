# mypy: ignore-errors
"""Kernels of the kinds that Triton's tutorials teach, to test and to time the emulator."""

import triton
import triton.language as tl


@triton.jit
def matmul(a, b, c, rows, columns, depth, TILE: tl.constexpr, KIND: tl.constexpr):
    """`c = a @ b`, with the operands converted to KIND."""
    row = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    column = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), c.dtype.element_ty)
    for first in range(0, depth, 32):
        k = first + tl.arange(0, 32)
        left = tl.load(a + row * depth + k[None, :], (row < rows) & (k[None, :] < depth), 0)
        right = tl.load(
            b + k[:, None] * columns + column, (k[:, None] < depth) & (column < columns), 0
        )
        total = tl.dot(left.to(KIND), right.to(KIND), total, out_dtype=total.dtype)
    tl.store(c + row * columns + column, total, (row < rows) & (column < columns))


@triton.jit
def softmax(x, y, columns, WIDTH: tl.constexpr):
    """One row for each block."""
    column = tl.arange(0, WIDTH)
    place, inside = tl.program_id(0) * columns + column, column < columns
    row = tl.load(x + place, inside, -float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(y + place, powers / tl.sum(powers), inside)


@triton.jit
def layer_norm(x, y, sums, locks, columns, WIDTH: tl.constexpr, GROUPS: tl.constexpr):
    """Each block normalises a row, and adds it to one of GROUPS sums while it holds that lock."""
    column, group = tl.arange(0, WIDTH), tl.program_id(0) % GROUPS
    place, inside = tl.program_id(0) * columns + column, column < columns
    row = tl.load(x + place, inside, 0.0)
    row = tl.where(inside, row - tl.sum(row) / columns, 0.0)
    row *= tl.rsqrt(tl.sum(row * row) / columns)
    tl.store(y + place, row, inside)
    while tl.atomic_cas(locks + group, 0, 1) == 1:
        pass
    total = sums + group * columns + column
    tl.store(total, tl.load(total, inside) + row, inside)
    tl.debug_barrier()
    tl.atomic_xchg(locks + group, 0)


@triton.jit
def attention(q, k, v, out, WIDTH: tl.constexpr):
    """Causal attention with a running softmax, 64 queries for each block."""
    query, feature = tl.program_id(0) * 64 + tl.arange(0, 64), tl.arange(0, WIDTH)[None, :]
    queries = tl.load(q + query[:, None] * WIDTH + feature)
    peak, weight = tl.full((64,), -float("inf"), tl.float32), tl.zeros((64,), tl.float32)
    total = tl.zeros((64, WIDTH), tl.float32)
    for first in range(0, (tl.program_id(0) + 1) * 64, 32):
        key = first + tl.arange(0, 32)
        place = key[:, None] * WIDTH + feature
        scores = tl.dot(queries, tl.trans(tl.load(k + place))) * WIDTH**-0.5
        scores = tl.where(key[None, :] <= query[:, None], scores, -float("inf"))
        higher = tl.maximum(peak, tl.max(scores, 1))
        powers, fade = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        total = tl.dot(powers.to(tl.float16), tl.load(v + place), total * fade[:, None])
        peak, weight = higher, weight * fade + tl.sum(powers, 1)
    tl.store(out + query[:, None] * WIDTH + feature, total / weight[:, None])
