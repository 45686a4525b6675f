"""The definition of `lean-medium`. Every other implementation is checked against these bits.

Each operation rounds to float32 on its own, in the order written. The sums that run for every
image start from their first term and not from zero, which saves the grid an addition each.
"""

from functools import reduce

import numpy as np

from sutro_check.base.arrays import Floats, Ints, Outputs
from sutro_check.reference.lean_medium import params
from sutro_check.reference.lean_medium.params import BLOCK, REACH, SAMPLES, SIZE
from sutro_check.reference.numerics import invert
from sutro_check.reference.ordered import predict, sum_rows
from sutro_check.reference.qda.plain import log
from sutro_check.tiers import CLASSES


def learn(train_images: Floats, train_labels: Ints, test_images: Floats) -> Outputs:
    """Train and predict. Returns "labels", "scores" and "forms"."""
    blocks = params.blocks(len(train_images), train_images.shape[-1])
    slots = route(features(train_images), train_labels.reshape(blocks, BLOCK))
    forms = fit(slots)
    scores = score(forms, features(test_images))
    return {"labels": predict(scores), "scores": scores, "forms": forms}


def features(images: Floats) -> Floats:
    """`(16, N)`: ones, and then the samples. They follow each digit's place, slant and width."""
    pixels = np.ascontiguousarray(images[:, 0, 1:-1, 1:-1].transpose(1, 2, 0))  # y, x, image
    ink = pixels + (params.LIFT - np.divide(params.LIFT * params.KNEE, pixels + params.KNEE))
    centre_x, centre_y, slant, pitch = pose(ink)
    found = [np.ones(len(images), np.float32)]
    for y, offsets in SAMPLES.items():
        axis = centre_x + slant * (y - centre_y)
        found += [interpolate(ink[REACH + y], axis + offset * pitch) for offset in offsets]
    return np.stack(found)


def pose(ink: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The centre of the ink, the slant of the line that best fits it, and the samples' pitch."""
    columns = ink.swapaxes(0, 1)
    by_x, by_y = reduce(np.add, ink), reduce(np.add, columns)
    mass = reduce(np.add, by_y) + params.FLOOR
    x, y = _first_moment(by_x) / mass, _first_moment(by_y) / mass
    xx = _second_moment(by_x) / mass - x * x
    yy = _second_moment(by_y) / mass - y * y
    xy = _first_moment(_first_moment(columns)) / mass - x * y
    slant = xy / (yy + params.FLOOR)
    return x, y, slant, params.PITCH_BASE + params.PITCH_GAIN * (xx - slant * xy)


def interpolate(row: Floats, x: Floats) -> Floats:
    """A `(7, N)` row at `x`, on the line through two neighbours; past an end, the outermost two."""
    left, right, origin = row[0], row[1], np.full_like(x, -REACH)
    for knot in range(1 - REACH, REACH):
        past = x >= knot
        left = np.where(past, row[REACH + knot], left)
        right = np.where(past, row[REACH + knot + 1], right)
        origin = np.where(past, np.float32(knot), origin)
    value: Floats = left + (x - origin) * (right - left)
    return value


def route(z: Floats, labels: Ints) -> Floats:
    """`(blocks, 10, 16)`: each class's last vector in each block of `labels`, or else zeros."""
    slots = np.zeros((len(labels), CLASSES, SIZE), np.float32)
    for row in range(BLOCK):
        slots[np.arange(len(labels)), labels[:, row]] = z[:, row::BLOCK].T
    return slots


def fit(slots: Floats) -> Floats:
    """`(9, 136)`: for classes 1 to 9, twice the log-likelihood ratio to class 0, as a form in z.

    Let M be a class's mean of `z zᵀ`. As z starts with 1, M's determinant is the covariance's, and
    `zᵀ M⁻¹ z` is 1 plus the squared Mahalanobis distance. So one inversion gives the quadratic,
    linear and constant coefficients alike. A form is its upper triangle, row by row.
    """
    identity = np.eye(SIZE, dtype=np.float32)
    products = slots[..., np.newaxis] * slots[..., np.newaxis, :]
    sums = sum_rows(products)
    sums += params.PRIOR * identity
    inverse, pivots = invert(sums / sums[:, :1, :1])
    costs = np.where(identity, inverse, inverse + inverse)[:, *np.triu_indices(SIZE)]
    costs[:, 0] += sum_rows(log(pivots.T))
    return costs[:1] - costs[1:]


def score(forms: Floats, z: Floats) -> Floats:
    """`(Q, 10)`: 0 for class 0, and each form's value, by Horner's rule, for the others."""
    form = np.zeros((SIZE, SIZE, len(forms), 1), np.float32)
    form[np.triu_indices(SIZE)] = forms.T[..., np.newaxis]
    total = form[0, 0]
    for i in range(1, SIZE):
        inner = form[0, i]
        for j in range(i, SIZE):
            inner = inner + form[i, j] * z[j]
        total = total + z[i] * inner
    return np.pad(total.T, ((0, 0), (1, 0)))


def _first_moment(v: Floats) -> Floats:
    """The sum of `k * v[3 + k]` over k = -3…3. Pairing k with -k halves the products."""
    moment: Floats = (v[4] - v[2]) + 2 * (v[5] - v[1]) + 3 * (v[6] - v[0])
    return moment


def _second_moment(v: Floats) -> Floats:
    """The sum of `k² * v[3 + k]`."""
    moment: Floats = (v[4] + v[2]) + 4 * (v[5] + v[1]) + 9 * (v[6] + v[0])
    return moment
