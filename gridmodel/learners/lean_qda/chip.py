"""The chip layout: most of the processors work, so that the labels come out soonest.

Each class has a *block* of eight rows, one for each feature, and a column works on one group of
four images. So sums run along a row to the centre, the fit runs back along the same row, and only
images and costs move vertically.

The phases are written critical path first, and the scheduler fits later ones into the gaps.
Arrays of words end with the axes class and column.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from sutro_check.base.arrays import Ints
from sutro_check.errors import InputError
from sutro_check.gridmodel.instructions import Raw
from sutro_check.gridmodel.learners.lean_qda import tree
from sutro_check.gridmodel.learners.lean_qda.row import GROUP_ROWS, GROUPS, MIDDLES
from sutro_check.gridmodel.machine import COLUMNS
from sutro_check.gridmodel.parallel.builder import ParallelBuilder, Words
from sutro_check.gridmodel.parallel.collectives import broadcast, gather_sum, pushed
from sutro_check.gridmodel.parallel.program import ParallelProgram
from sutro_check.reference.checks import require_integer
from sutro_check.reference.lean_qda.params import (
    FEATURES,
    PIXELS,
    PRODUCTS,
    SCALE,
    STACKING,
    TERMS,
    Term,
)
from sutro_check.tiers import CLASSES, SMALL, Tier

CENTRE = COLUMNS // 2
HEIGHT = len(FEATURES)
FLOORS = HEIGHT * np.arange(CLASSES)
"""Each class's lowest row."""
TURNS = np.arange(GROUP_ROWS)[:, np.newaxis]
"""A group's images, in the order they arrive."""

# These were chosen by a search on the schedule's length.
FREE_LABEL_HOPS = 65
"""A label can travel this far while its image's features are made."""
TRAIN_BLOCK, QUERY_BLOCK = 2, CLASSES
"""Where a group's first image becomes features; each later one is a block higher. The blocks
above the classes are the *attic*, which has nothing else to do."""
PIXEL_LEVELS = (2, 3, 4, 2, 3, 4, 1, 2, 3)
"""The row of that block in which each pixel waits."""
LABEL_LEVELS = HEIGHT - 1 - TURNS
COUNTER = 6
"""The feature whose row also counts a class's images."""
SLOPE_COLUMN, VARIANCE_COLUMN, OFFSET_COLUMN = 122, 124, 127
"""Where the broadcasts start."""


class _Model(NamedTuple):
    """A feature costs `(digit - slope × parent - offset)² / variance`."""

    offset: Words
    variance: Words
    slope: Words | None = None


def training_rows(rows: int) -> Ints:
    """Quickest rows first: those whose label soonest meets their image and reaches the centre."""
    require_integer("rows", rows, GROUP_ROWS, SMALL.train_rows)
    if rows % GROUP_ROWS:
        raise InputError(f"rows must be a multiple of {GROUP_ROWS}, and {rows} is not")
    hops = np.maximum(abs(GROUPS - MIDDLES), FREE_LABEL_HOPS) + abs(MIDDLES - CENTRE)
    return (COLUMNS * TURNS + np.argsort(hops, kind="stable")[: rows // GROUP_ROWS]).ravel()


def program(tier: Tier, rows: int) -> ParallelProgram:
    """The reference's labels, "variances" and "costs", when it trains on `training_rows(rows)`."""
    if tier != SMALL:
        raise InputError(f"the chip layout is for the small tier, not {tier.name}")
    groups = training_rows(rows)[: rows // GROUP_ROWS]
    p = ParallelBuilder()
    images = _receive(p, TRAIN_BLOCK)[..., groups]
    with p.on(GROUPS, TURNS):
        labels = p.recv(p.words())[:, groups]
    queries = _receive(p, QUERY_BLOCK)

    # Training images stay where they arrive, and their labels come to them.
    flags = _flags(p, labels, MIDDLES[groups])
    digits = _digits(p, images, MIDDLES[groups], TRAIN_BLOCK)
    models, logs = _fit(p, _class_sums(p, digits, flags))

    # Queries go to their output ports' columns meanwhile.
    digits = _digits(p, queries, GROUPS, QUERY_BLOCK)
    costs = Words.stack([_costs(p, models, logs, *query) for query in enumerate(digits)])
    _judge(p, costs)
    p.expose("costs", costs.transpose(0, 2, 1))
    return p.build(learner="lean-qda-chip", tier=tier.name)


def _receive(p: ParallelBuilder, block: int) -> Words:
    """Direct delivery: the tape's next images, as `(turn, pixel, group)`, from that block up.

    Each `recv` has a processor of its own, so a port delivers a word every cycle.
    """
    turn, group, pixel = np.indices((GROUP_ROWS, COLUMNS, PIXELS))
    with p.on((PIXELS * group + pixel) % COLUMNS, HEIGHT * block + PIXELS * turn + pixel):
        return p.recv(p.words()).transpose(0, 2, 1)


def _to_every_class(p: ParallelBuilder, words: Words, block: int) -> Words:
    """The bucket brigade: each block hands its `(n, column)` words to the next, up and down."""
    copies = {block: words}
    for step, end in ((1, CLASSES), (-1, -1)):
        # The word in front goes first. Otherwise those behind run into it at every stop.
        order = np.argsort(-step * words.row[:, 0])
        for label in range(block + step, end, step):
            near = copies[label - step][order]
            copies[label] = pushed(p, near, near.column, near.row + step * HEIGHT)[order.argsort()]
    return Words.stack([copies[label] for label in range(CLASSES)], axis=1)


def _digits(p: ParallelBuilder, images: Words, columns: Ints, first_block: int) -> list[Words]:
    """For each turn, whole-number features in those columns, each in its row of every class."""
    turns = []
    for block, pixels in enumerate(images, first_block):
        bent = [p.words_at(columns, HEIGHT * block + level) for level in PIXEL_LEVELS]
        for pixel, (source, target) in enumerate(zip(pixels, bent, strict=True)):
            with p.beside(source):
                tree.deliver(p, target, pixel, source, p.words())
        digits = []
        for k in range(len(FEATURES)):
            with p.on(columns, HEIGHT * block + STACKING.index(k)):
                digit = tree.feature(p, p.words(), k, bent)
                digits.append(p.mul(digit, digit, SCALE))
        turns.append(_to_every_class(p, Words.stack(digits), block))
    return turns


def _flags(p: ParallelBuilder, labels: Words, columns: Ints) -> Words:
    """For each turn, raw 1 where the image belongs to the class, else 0."""
    labels = _to_every_class(p, pushed(p, labels, columns, LABEL_LEVELS), block=0)
    flags = []
    for label in range(CLASSES):
        with p.beside(labels[:, label]):
            flags.append(p.cmp(p.words(), labels[:, label], Raw(label), "eq"))
    return Words.stack(flags, axis=1)


def _class_sums(p: ParallelBuilder, digits: Sequence[Words], flags: Words) -> dict[Term, Words]:
    """Each term's sums, at the centre of the row that owns the term.

    Subnormal masks: a raw 1 is the float 2**-149. Multiplying by a flag leaves out the images of
    other classes, and scales every sum and the count alike, exactly.
    """
    partial: dict[Term, Words] = {}

    def accumulate(term: Term, value: Words) -> None:
        partial[term] = p.add(p.words(), partial[term], value) if term in partial else value

    for image, flag in zip(digits, flags, strict=True):
        with p.beside(image[COUNTER]):
            accumulate((), flag)
        for k in range(len(FEATURES)):
            with p.beside(image[k]):
                masked = p.mul(p.words(), flag, image[k])
                accumulate((k,), masked)
                for term in PRODUCTS:
                    if term[0] == k:
                        accumulate(term, p.mul(p.words(), masked, image[term[1]]))

    lanes: Counter[int] = Counter()
    sums = {}
    for term in TERMS:
        owner = term[0] if term else COUNTER
        sums[term] = gather_sum(p, partial[term], CENTRE, lanes[owner])
        lanes[owner] += 1
    return sums


def _fit(p: ParallelBuilder, sums: Mapping[Term, Words]) -> tuple[list[_Model], Words]:
    """Every feature's model, and every class's sum of logarithms, in each column."""
    models, logs = [], []
    for k in range(len(FEATURES)):
        rows = FLOORS + STACKING.index(k)
        with p.on(CENTRE, rows):
            count = p.copy(p.words(), sums[()])  # the fit reads it twice
            fit = tree.fit_feature(p, cache(lambda _: p.words()), k, {**sums, (): count})
            offset, slope = fit.mean, None
            if fit.slope is not None and fit.parent_mean is not None:
                slope = pushed(p, fit.slope, SLOPE_COLUMN, rows)
                offset = p.sub(p.words(), fit.mean, p.mul(p.words(), fit.slope, fit.parent_mean))
            offset = pushed(p, offset, OFFSET_COLUMN, rows)
            models.append(_Model(offset, pushed(p, fit.variance, VARIANCE_COLUMN, rows), slope))
            logs.append(tree.add_log(p, p.set(p.words(), 0), fit.variance, p.words()))
    p.expose("variances", Words.stack([model.variance for model in models], axis=1))

    # The logarithms are ready last, so they book the links first. The lowest row has no slope.
    total = broadcast(p, pushed(p, _downward(p, logs), SLOPE_COLUMN, FLOORS))
    spread = [[broadcast(p, words) for words in model if words is not None] for model in models]
    return [_Model(*model) for model in spread], total


def _downward(p: ParallelBuilder, terms: Sequence[Words]) -> Words:
    """The falling sum of each feature's term: each add writes into the row below, if any."""
    first, *others = (terms[k] for k in reversed(STACKING))
    total = pushed(p, first, first.column, first.row - 1)
    for term in others:
        with p.beside(term):
            below = term.row - (term is not others[-1])
            total = p.add(p.words_at(term.column, below), total, term)
    return total


def _costs(
    p: ParallelBuilder, models: Sequence[_Model], logs: Words, turn: int, digits: Words
) -> Words:
    """A query's cost in each class, left with a courier of its own for the long way down."""
    misfits = []
    for feature, model, digit in zip(FEATURES, models, digits, strict=True):
        with p.beside(digit):
            error, t = digit, p.words()
            if model.slope is not None:
                parent = p.copy(p.words(), digits[feature.parent])  # while the model travels
                error = p.sub(t, digit, p.mul(t, model.slope, parent))
            p.sub(t, error, model.offset)
            misfits.append(p.div(t, p.mul(t, t, t), model.variance))
    total = _downward(p, misfits)
    with p.beside(total):
        return p.add(p.words_at(total.column, total.row + GROUP_ROWS - 1 - turn), total, logs)


def _judge(p: ParallelBuilder, costs: Words) -> None:
    """Each query's judge sits by its output port, and takes the classes as they come down."""
    least = costs[:, 0]  # the lowest class's couriers are the judges
    with p.beside(least):
        winner = p.constant(Raw(0))
        for label in range(1, CLASSES):
            cost = pushed(p, costs[:, label], least.column, least.row)
            wins = p.cmp(p.words(), cost, least)
            winner = p.select(p.words(), wins, Raw(label), winner)
            if label < CLASSES - 1:
                least = p.select(p.words(), wins, cost, least)
        p.send(winner)
