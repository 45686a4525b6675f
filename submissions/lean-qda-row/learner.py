"""A sparse QDA on the grid's bottom row of processors, as a parallel program for the least energy.

Images n, n + 250, n + 500 and n + 750 arrive at the same nine ports, and their labels share port n.
They are the four *turns* of *group* n.
"""

from functools import partial
from operator import add

import numpy as np

from sutro_check.gridmodel.machine import COLUMNS
from sutro_check.gridmodel.parallel.builder import ParallelBuilder, Words
from sutro_check.gridmodel.parallel.formulas import apply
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
ROWS, WINDOW = 440, 8
LANES, SHIFT = packing.Lanes(grain=2**-7, span=256), -64

PIXELS, TURNS = 9, 4
GROUPS = np.arange(COLUMNS)
MIDDLES = (PIXELS * GROUPS + CENTRE) % COLUMNS  # where each group's centre pixels arrive
SPACING = 5
WORKERS = np.arange(SPACING // 2, COLUMNS, SPACING)  # the columns that classify
HUB = WORKERS[len(WORKERS) // 2]  # the column that trains
# The hub learns from the groups that are cheapest to bring: two words an image, and one of labels.
HOPS = 2 * TURNS * abs(MIDDLES - HUB) + abs(GROUPS - HUB)
NEAREST = np.argsort(HOPS, kind="stable")[: ROWS // TURNS]


def features(pixels):
    """Each outer pixel's share of the ink, as a whole number. A blank pixel is set apart."""
    top, left, right, bottom = (pixels[n] for n in EDGES)
    unit = (top + bottom + (left + right) + (2 * pixels[CENTRE] + FLOOR)) / SCALE
    shares = (pixels[n] / unit - BLANK * KNEE / (pixels[n] + KNEE) for n in CORNERS + EDGES)
    return [packing.whole(share, less=ZERO) for share in shares]


def packed(pixels):
    return packing.pack(features(pixels))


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
    used = (NEAREST[:, np.newaxis] + COLUMNS * np.arange(TURNS)).ravel()
    words = packed(train_images[used].reshape(-1, PIXELS).T)
    window = in_windows([train_labels[used], *words], WINDOW)
    slots = last_labelled(np.arange(CLASSES)[:, np.newaxis], window)
    sums = sum_rows(np.stack(terms(slots)).T).T
    high, low, *weights = paired(np.arange(PAIRS), sums[:, :PAIRS], sums[:, PAIRS:])
    pixels = test_images.reshape(-1, PIXELS).T
    (labels,) = classify(pixels, *zip(high, low, *weights, strict=True))
    return {"labels": labels, "weights": np.stack(weights)}


def grid(tier):
    p = ParallelBuilder()
    with p.on(GROUPS, 0):
        images, labels, queries = (p.recv(p.words(TURNS * n)) for n in (PIXELS, 1, PIXELS))
    images, queries = (x.reshape(TURNS, COLUMNS, PIXELS) for x in (images, queries))
    with p.on(HUB, 0):
        sums = train(p, images, labels)
        pairs = [apply(p, partial(paired, n), sums[n], sums[n + PAIRS]) for n in np.arange(PAIRS)]
    pairs = Words.stack(pairs, axis=1)
    p.expose("weights", pairs[2:])
    answer(p, queries, relayed(p, pairs))
    return p.build(share_cells=True, learner="lean-qda-row", tier=tier.name)


def train(p, images, labels):
    """Each class's sums. An image is packed where it arrives, and then goes to the hub."""
    sums = list(p.set(p.words(CLASSES, len(NETWORK.terms)), 0))
    for groups in NEAREST.reshape(-1, WINDOW // TURNS):
        window = []
        for group in groups:
            for turn, label in enumerate(carried(p, labels[:, group], group, HUB)):
                with p.on(MIDDLES[group], 0):
                    pixels = p.copy(p.words(PIXELS), images[turn, group])
                    window.append([label, *apply(p, packed, pixels, to=(HUB, 0))])
        for label, totals in enumerate(sums):
            sums[label] = apply(p, partial(add_window, np.int64(label)), totals, *window)
    return sums


def add_window(label, sums, *window):
    """A class's sums, with the window's last row of that class added, if it has one."""
    return list(map(add, sums, terms(last_labelled(label, window))))


def relayed(p, words):
    """A copy for each worker, made from its neighbour's so that no word crosses a link twice."""
    copies = {HUB: words}
    for column in sorted(WORKERS, key=lambda column: abs(column - HUB))[1:]:
        with p.on(column, 0):
            neighbour = column + (SPACING if column < HUB else -SPACING)
            copies[column] = p.copy(p.words(*words.shape), copies[neighbour])
    return Words.stack([copies[column] for column in WORKERS], axis=-1)


def answer(p, queries, pairs):
    """Each worker classifies the five groups that arrive nearest to it."""
    for groups in np.argsort(MIDDLES).reshape(len(WORKERS), SPACING).T:
        labels = []
        for arrived in queries[:, groups].transpose(0, 2, 1):
            with p.on(WORKERS, 0):
                pixels = p.copy(p.words(PIXELS), arrived)
                labels += apply(p, classify, pixels, *pairs.transpose(1, 0, 2))
        with p.on(groups, 0):
            p.send(carried(p, labels, WORKERS, groups))


def carried(p, labels, source, target):
    """A group's labels, taken from one column to another as a single word."""
    with p.on(source, 0):
        word = apply(p, packing.bundle, labels, to=(target, 0))
    with p.on(target, 0):
        return apply(p, partial(packing.unbundle, count=TURNS), word)
