"""A sparse QDA on the eight outer pixels, as a serialized grid program for the least energy."""

import numpy as np

from sutro_check import gridmodel
from sutro_check.reference import packing
from sutro_check.reference.choosing import in_windows, last_labelled
from sutro_check.reference.networks import Network
from sutro_check.reference.ordered import sum_rows
from sutro_check.reference.params import FLOOR
from sutro_check.tiers import CLASSES

CORNERS, EDGES, CENTRE = (0, 2, 6, 8), (1, 3, 5, 7), 4
# The corners all depend on each other, and each edge on the two corners beside it.
NETWORK = Network(((), (0,), (0, 1), (0, 1, 2), (0, 1), (0, 2), (1, 3), (2, 3)))
PAIRS = CLASSES // 2

# Chosen on pilot seeds. README.md says what each one does.
SCALE, ZERO = 100, 11
BLANK, KNEE = 5, 0.00025
RIDGE = 40
ROWS, WINDOW = 480, 10
LANES, SHIFT = packing.Lanes(grain=2**-7, span=256), -64


def features(pixels):
    """Each outer pixel's share of the ink, as a whole number. A blank pixel is set apart."""
    top, left, right, bottom = (pixels[n] for n in EDGES)
    unit = (top + bottom + (left + right) + (2 * pixels[CENTRE] + FLOOR)) / SCALE
    shares = (pixels[n] / unit - BLANK * KNEE / (pixels[n] + KNEE) for n in CORNERS + EDGES)
    return [packing.whole(share, less=ZERO) for share in shares]


def terms(slot):
    """What a slot's two packed words add to each sum. A first word of 0 marks an empty slot."""
    digits = packing.unpack(slot, len(NETWORK.parents))
    return NETWORK.products(np.where(slot[0] == 0, np.float32(0), np.float32(1)), digits)


def paired(label, *sums):
    """One polynomial for classes `label` and `label + 5`, after the labels of its two lanes.

    The steeper class takes the high lane, because a large cost would overflow the low one.
    """
    first, second = (NETWORK.weights(each, RIDGE, LANES.grain, SHIFT) for each in sums)
    swap = NETWORK.steepness(first) < NETWORK.steepness(second)
    return LANES.pair([label, *first], [label + PAIRS, *second], swap)


def classify(pixels, *pairs):
    x = features(pixels)
    return [LANES.least([(high, low, NETWORK.cost(weights, x)) for high, low, *weights in pairs])]


def reference(train_images, train_labels, test_images):
    # A row waits, packed, for its label. Each class learns from its last row in each window.
    words = packing.pack(features(train_images[:ROWS].reshape(ROWS, -1).T))
    window = in_windows([train_labels[:ROWS], *words], WINDOW)
    slots = (last_labelled(label, window) for label in range(CLASSES))
    sums = np.stack([sum_rows(np.stack(terms(slot), axis=1)) for slot in slots], axis=1)
    high, low, *weights = paired(np.arange(PAIRS), sums[:, :PAIRS], sums[:, PAIRS:])
    pixels = test_images.reshape(len(test_images), -1).T
    (labels,) = classify(pixels, *zip(high, low, *weights, strict=True))
    return {"labels": labels, "weights": np.stack(weights)}


def grid(tier):
    return gridmodel.trace(reference, tier)
