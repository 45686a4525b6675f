"""A sparse QDA on most of the grid's processors, as a parallel program for the least time.

Images n, n + 250, n + 500 and n + 750 arrive at the same nine ports, and their labels share port n.
They are the four *turns* of *group* n, and a column works on one group. Each class has a *block* of
eight rows, one for each feature. Sums run along a row to the hub's column, and the fit runs back.
"""

from functools import reduce
from operator import add

import numpy as np

from sutro_check.gridmodel import Raw
from sutro_check.gridmodel.machine import COLUMNS
from sutro_check.gridmodel.parallel.builder import ParallelBuilder, Words
from sutro_check.gridmodel.parallel.collectives import broadcast, gather_sum, passed_on, pushed
from sutro_check.gridmodel.parallel.formulas import apply, spread
from sutro_check.reference import packing
from sutro_check.reference.choosing import in_windows, last_labelled, least
from sutro_check.reference.networks import Network, Regression, log_determinant
from sutro_check.reference.ordered import sum_rows
from sutro_check.reference.params import FLOOR
from sutro_check.tiers import CLASSES

CORNERS, EDGES, CENTRE = (0, 2, 6, 8), (1, 3, 5, 7), 4
# The corners all depend on each other, and each edge on the two corners beside it.
NETWORK = Network(((), (0,), (0, 1), (0, 1, 2), (0, 1), (0, 2), (1, 3), (2, 3)))

# Chosen on pilot seeds. README.md says what each one does.
SCALE = 100
BLANK, KNEE = 5, 0.00025
RIDGE = 40
ROWS = 360

# The layout, chosen on cycles alone.
PIXELS, TURNS, HEIGHT, HUB = 9, 4, 8, COLUMNS // 2
GROUPS = np.arange(COLUMNS)
MIDDLES = (PIXELS * GROUPS + CENTRE) % COLUMNS  # where each group's centre pixels arrive
JUDGES = np.arange(TURNS)[:, np.newaxis]  # the rows that receive and send labels
FLOORS = TURNS + HEIGHT * np.arange(CLASSES)  # each block's lowest row
LEVELS = np.array([0, 5, 3, 4, 7, 2, 6, 1])  # each feature's row in a block
TRAIN_ROW, QUERY_ROW = 18, FLOORS[-1] + HEIGHT  # pixels arrive in these rows, and those above
STARTS = HUB + 5 * np.array([0, 1, -1, 2, -2])  # the columns where a row's broadcasts start
# Training uses the groups that can reach the hub soonest. A label first goes to its image, and can
# travel 80 columns while the image's features are made.
HOPS = np.maximum(abs(GROUPS - MIDDLES), 80) + abs(MIDDLES - HUB)
NEAREST = np.argsort(HOPS, kind="stable")[: ROWS // TURNS]
FALLING = np.argsort(-LEVELS)  # the features from the top of a block down


def features(pixels):
    """Each outer pixel's share of the ink, as a whole number. A blank pixel is set apart."""
    top, left, right, bottom = (pixels[n] for n in EDGES)
    unit = (top + bottom + (left + right) + (2 * pixels[CENTRE] + FLOOR)) / SCALE
    shares = (pixels[n] / unit - BLANK * KNEE / (pixels[n] + KNEE) for n in CORNERS + EDGES)
    return [packing.whole(share) for share in shares]


def reference(train_images, train_labels, test_images):
    used = (NEAREST[:, np.newaxis] + COLUMNS * np.arange(TURNS)).ravel()
    x = features(train_images[used].reshape(-1, PIXELS).T)
    window = in_windows([train_labels[used], np.ones_like(x[0]), *x], TURNS)
    one, *x = last_labelled(np.arange(CLASSES)[:, np.newaxis], window)
    fits = NETWORK.fit(sum_rows(np.stack(NETWORK.products(one, x)).T).T, RIDGE)

    x = np.stack(features(test_images.reshape(-1, PIXELS).T))[..., np.newaxis]
    misfits = [fits[k].misfit(x[k], x[list(NETWORK.parents[k])]) for k in FALLING]
    costs = reduce(add, misfits) + log_determinant([fit.variance for fit in fits])
    return {"labels": least(costs.T, np.arange(CLASSES))[1], "costs": costs}


def grid(tier):
    p = ParallelBuilder()
    turn, group, pixel = np.indices((TURNS, COLUMNS, PIXELS))
    ports = (PIXELS * group + pixel) % COLUMNS
    with p.on(ports, TRAIN_ROW + PIXELS * turn[::-1] + pixel):  # a processor for each word
        images = p.recv(p.words())[:, NEAREST]
    with p.on(GROUPS, JUDGES):
        labels = p.recv(p.words())[:, NEAREST]
    with p.on(ports, QUERY_ROW + PIXELS * turn + pixel):
        queries = p.recv(p.words())

    # The scheduler starts from the order written, so the longest chain comes first.
    columns = MIDDLES[NEAREST]
    labels = passed_on(p, pushed(p, labels, columns, FLOORS[0] + 1 + JUDGES), FLOORS)
    products = slot_products(p, labels, class_features(p, images, columns))
    fits, logs = fitted(p, products)
    costs = scored(p, fits, logs, class_features(p, queries, GROUPS))
    p.expose("costs", costs.transpose(0, 2, 1))

    costs = [pushed(p, costs[:, label], GROUPS, JUDGES) for label in range(CLASSES)]
    with p.on(GROUPS, JUDGES):
        p.send(apply(p, lambda costs: least(costs, np.arange(CLASSES))[1:], costs)[0])
    return p.build(rounds=1, learner="lean-qda-chip", tier=tier.name)


def class_features(p, images, columns):
    """(turn, feature, class, column): the images' features, each in its row of every block."""
    turns = []
    for arrived in images.transpose(0, 2, 1):
        pixels = pushed(p, arrived, columns, arrived.row)
        with p.beside(pixels[0]):
            x = spread(p, features, pixels, over=(0, np.arange(PIXELS)))
        floor = FLOORS[np.searchsorted(FLOORS, pixels.row[CENTRE, 0], "right") - 1]
        turns.append(passed_on(p, pushed(p, x, columns, floor + LEVELS[:, np.newaxis]), FLOORS))
    return Words.stack(turns)


def slot_products(p, labels, x):
    """Each term's (class, column) values, for a group's last image of the class or for none."""
    flags = []
    for label in range(CLASSES):
        with p.beside(labels[:, label]):
            flags.append(p.cmp(p.words(), labels[:, label], Raw(label), "eq"))
    flags, one, slot = Words.stack(flags, axis=1), 0, 0
    for turn in range(TURNS):
        with p.beside(x[turn]):
            slot = p.select(p.words(), flags[turn], x[turn], slot)
        with p.beside(x[turn, 0]):
            one = p.select(p.words(), flags[turn], 1, one)
    products = []
    for term in NETWORK.terms:
        if len(term) == 2:
            with p.beside(slot[term[0]]):
                products.append(p.mul(p.words(), slot[term[0]], slot[term[1]]))
        else:
            products.append(slot[term] if term else one)
    return products


def fitted(p, products):
    """Each feature's variance, offset and slopes, and the log-determinant, in every column."""
    sums = []
    for words in products:
        lane = sum(other.row[0] == words.row[0, 0] for other in sums)
        sums.append(gather_sum(p, words, HUB, lane))

    def fit(sums):
        return [x for r in NETWORK.fit(sums, RIDGE) for x in (r.variance, r.offset, *r.slopes)]

    patch = np.ogrid[-3:4, :HEIGHT]
    with p.on(HUB, FLOORS):
        numbers = iter(spread(p, fit, sums, over=patch))
        fits = [[next(numbers) for _ in range(2 + len(among))] for among in NETWORK.parents]
        variances = [words[0] for words in fits]
        fits = [
            [pushed(p, x, column, FLOORS + level) for x, column in zip(words, STARTS, strict=False)]
            for words, level in zip(fits, LEVELS, strict=True)
        ]
        (logs,) = spread(p, lambda x: [log_determinant(x)], variances, over=patch)
    logs = pushed(p, logs, STARTS[2], FLOORS)  # feature 0's row has the least to do
    # Slopes are needed first, so they go first.
    return [[broadcast(p, x) for x in words[::-1]][::-1] for words in fits], broadcast(p, logs)


def scored(p, fits, logs, x):
    """(turn, class, column) costs. A row adds its feature's misfit, and writes to the row below."""
    near = []
    for k, parents in enumerate(NETWORK.parents):
        with p.beside(x[0, k]):
            near.append(Words.stack([x[:, k], *(p.copy(p.words(TURNS), x[:, j]) for j in parents)]))
    costs = []
    for turn in range(TURNS):
        total = []
        for k in FALLING:
            with p.beside(x[turn, k]):
                below = GROUPS, x[turn, k].row - (LEVELS[k] > 0)
                total = apply(p, add_misfit, total, fits[k], near[k][:, turn], to=below)
        with p.beside(logs):  # each turn's cost goes to a row of its own, for the long way down
            costs.append(p.add(p.words_at(GROUPS, logs.row + TURNS - turn), total[0], logs))
    return Words.stack(costs)


def add_misfit(total, fit, x):
    variance, offset, *slopes = fit
    return [reduce(add, [*total, Regression(variance, offset, slopes).misfit(x[0], x[1:])])]
