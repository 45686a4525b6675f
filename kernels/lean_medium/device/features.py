"""An image's feature vector. A thread takes an image, and keeps its 7×7 window in registers.

A vector or a row is a tuple of tensors, so every index into one is known when compiling.
"""

import triton
import triton.language as tl

from sutro_check.reference.lean_medium import params

SIDE, REACH, WINDOW = map(tl.constexpr, (params.SIDE, params.REACH, params.WINDOW))
LIFT, KNEE, FLOOR = map(tl.constexpr, (params.LIFT, params.KNEE, params.FLOOR))
PITCH_BASE, PITCH_GAIN = map(tl.constexpr, (params.PITCH_BASE, params.PITCH_GAIN))
SAMPLES = tl.constexpr(params.SIZE - 1)
SAMPLE_YS = tl.constexpr(tuple(y for y, offsets in params.SAMPLES.items() for _ in offsets))
SAMPLE_OFFSETS = tl.constexpr(sum(params.SAMPLES.values(), ()))


@triton.jit
def features(images, index):
    """The 16 features of the images at `index`."""
    corner = images + index * (SIDE * SIDE) + (SIDE + 1)
    # All loads come first: a division has a branch in it, which a later load would not cross.
    pixels = ()
    for y in tl.static_range(WINDOW):
        pixels += (_load_row(corner + y * SIDE),)
    ink = [[_ink(pixel) for pixel in row] for row in pixels]
    centre_x, centre_y, slant, pitch = _pose(ink)
    z = (tl.full(index.shape, 1.0, tl.float32),)
    for k in tl.static_range(SAMPLES):
        axis = centre_x + slant * (SAMPLE_YS[k] - centre_y)
        z += (_interpolate(ink[REACH + SAMPLE_YS[k]], axis + SAMPLE_OFFSETS[k] * pitch),)
    return z


@triton.jit
def _load_row(first):
    row = ()
    for x in tl.static_range(WINDOW):
        row += (tl.load(first + x),)
    return row


@triton.jit
def _ink(pixel):
    return pixel + (LIFT - tl.div_rn(LIFT * KNEE, pixel + KNEE))


@triton.jit
def _pose(ink):
    by_x, by_y, row_moments = (), (), ()
    for k in tl.static_range(WINDOW):
        by_x += (_total([row[k] for row in ink]),)
        by_y += (_total(ink[k]),)
        row_moments += (_first_moment(ink[k]),)
    mass = _total(by_y) + FLOOR
    x, y = tl.div_rn(_first_moment(by_x), mass), tl.div_rn(_first_moment(by_y), mass)
    xx = tl.div_rn(_second_moment(by_x), mass) - x * x
    yy = tl.div_rn(_second_moment(by_y), mass) - y * y
    xy = tl.div_rn(_first_moment(row_moments), mass) - x * y
    slant = tl.div_rn(xy, yy + FLOOR)
    return x, y, slant, PITCH_BASE + PITCH_GAIN * (xx - slant * xy)


@triton.jit
def _interpolate(row, x):
    left, right, origin = row[0], row[1], tl.full(x.shape, -REACH, tl.float32)
    for knot in tl.static_range(1 - REACH, REACH):
        past = x >= knot
        left = tl.where(past, row[REACH + knot], left)
        right = tl.where(past, row[REACH + knot + 1], right)
        origin = tl.where(past, knot, origin)
    return left + (x - origin) * (right - left)


@triton.jit
def _total(v):
    return v[0] + v[1] + v[2] + v[3] + v[4] + v[5] + v[6]


@triton.jit
def _first_moment(v):
    return (v[4] - v[2]) + 2 * (v[5] - v[1]) + 3 * (v[6] - v[0])


@triton.jit
def _second_moment(v):
    return (v[4] + v[2]) + 4 * (v[5] + v[1]) + 9 * (v[6] + v[0])
