"""The lean QDA laid out for time. docs/lean-qda-chip.md explains each trick by the name used here.

Each class has a *block* of eight rows of processors, one for each feature. A column works on one
*file* of four images. So sums run along a row to the centre, the fit runs back along the same row,
and only images and costs move vertically.

The phases are written critical path first: the scheduler fits the later ones into the gaps.
Arrays of words have their axes in the order image of a file, class, column.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sutro_check.arrays import Ints
from sutro_check.gridmodel.instructions import Raw
from sutro_check.gridmodel.learners.lean_qda import tree
from sutro_check.gridmodel.machine import COLUMNS
from sutro_check.gridmodel.parallel.builder import ParallelBuilder, Words
from sutro_check.gridmodel.parallel.collectives import broadcast, gather_sum, pushed
from sutro_check.gridmodel.parallel.program import ParallelProgram
from sutro_check.reference.lean_qda.chip import (
    FILE_ROWS,
    STACKING,
    ChipQda,
    image_column,
    require_task,
)
from sutro_check.reference.lean_qda.params import FEATURES, PIXELS, SCALE, SIDE_PIXELS, TERMS, Term
from sutro_check.tiers import CLASSES, Tier

CENTRE = COLUMNS // 2
HEIGHT = len(FEATURES)
FLOORS = HEIGHT * np.arange(CLASSES)
"""Each class's lowest row."""
ATTIC = HEIGHT * CLASSES
"""The rows from here up do nothing but carry test pixels sideways."""

TRAIN_BLOCKS = (2, 3, 4, 5)
QUERY_BLOCKS = (5, 4, 3, 2)
"""The class whose processors make the features of each image in a file."""
PIXEL_LEVELS = (2, 3, 4, 2, 3, 4, 1, 2, 3)
"""The row of that block in which each pixel waits."""
COUNTER = 6
"""The feature whose row also counts a class's images."""

IMAGES = range(FILE_ROWS)
EVERY_COLUMN = np.arange(COLUMNS)


class Model(NamedTuple):
    """One feature's words, for each class."""

    offset: Words
    variance: Words
    slope: Words | None


def program(tier: Tier, chip: ChipQda) -> ParallelProgram:
    require_task(tier.train_rows, tier.test_rows, tier.pixels)
    p, files = ParallelBuilder(), chip.files()
    columns = image_column(files)

    slots = np.arange(FILE_ROWS * PIXELS).reshape(FILE_ROWS, PIXELS)
    pixels = _receive(p, FLOORS[TRAIN_BLOCKS[0]] - 2 + slots)[..., files]
    with p.on(EVERY_COLUMN, np.arange(FILE_ROWS)[:, np.newaxis]):
        labels = p.recv(p.words())[:, files]
    # Later words get lower rows, so that all reach the attic together.
    queries = _receive(p, ATTIC + slots[::-1, ::-1])

    flags = _flags(p, labels, columns)
    digits = [_digits(p, pixels[n], columns, TRAIN_BLOCKS[n]) for n in IMAGES]
    models, logs = _fit(p, _class_sums(p, digits, flags))

    digits = [_digits(p, queries[n], EVERY_COLUMN, QUERY_BLOCKS[n]) for n in IMAGES]
    costs = [_costs(p, models, logs, digits[n], n) for n in IMAGES]
    _judge(p, Words.stack(costs))
    return p.build(learner="lean QDA, whole chip", rows=chip.rows)


def _rows(k: int) -> Ints:
    """Feature k's row in each class."""
    return FLOORS + STACKING.index(k)


def _receive(p: ParallelBuilder, rows: Ints) -> Words:
    """Direct delivery: a tape's images as `(image, pixel, file)`, each word in the row asked for.

    Each `recv` has a processor of its own, so a port delivers a word every cycle.
    """
    image, file, pixel = np.indices((FILE_ROWS, COLUMNS, PIXELS))
    with p.on((PIXELS * file + pixel) % COLUMNS, rows[image, pixel]):
        return p.recv(p.words()).transpose(0, 2, 1)


def _to_every_class(p: ParallelBuilder, words: Words, block: int) -> Words:
    """The bucket brigade: from that block up and down, each class handing the words to the next."""
    copies = {block: words}
    for step, end in ((1, CLASSES), (-1, -1)):
        for label in range(block + step, end, step):
            near = copies[label - step]
            copies[label] = pushed(p, near, near.column, near.row + step * HEIGHT)
    return Words.stack([copies[label] for label in range(CLASSES)], axis=-2)


def _digits(p: ParallelBuilder, pixels: Words, columns: Ints, block: int) -> Words:
    """One image of each file: its whole-number features, as `(feature, class, column)`."""
    bent = []
    for pixel, words in enumerate(pixels):
        target = p.words_at(columns, FLOORS[block] + PIXEL_LEVELS[pixel])
        with p.beside(words):
            if pixel in SIDE_PIXELS:
                bent.append(tree.bend(p, target, words, p.words()))
            else:
                bent.append(p.copy(target, words))
    digits = []
    for k in range(len(FEATURES)):
        with p.on(columns, _rows(k)[block]):
            digit = tree.feature(p, p.words(), k, bent)
            digits.append(p.mul(digit, digit, SCALE))
    return _to_every_class(p, Words.stack(digits), block)


def _flags(p: ParallelBuilder, labels: Words, columns: Ints) -> Words:
    """Raw 1 where an image belongs to a class, else 0."""
    levels = 2 * np.arange(FILE_ROWS)[:, np.newaxis]
    labels = _to_every_class(p, pushed(p, labels, columns, levels), block=0)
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
            accumulate((), flag if partial else p.copy(p.words(), flag))
        for k in range(len(FEATURES)):
            with p.beside(image[k]):
                masked = p.mul(p.words(), flag, image[k])
                accumulate((k,), masked)
                for term in TERMS:
                    if len(term) == 2 and term[0] == k:
                        accumulate(term, p.mul(p.words(), masked, image[term[1]]))

    lanes: Counter[int] = Counter()
    sums = {}
    for term in TERMS:
        owner = term[0] if term else COUNTER
        sums[term] = gather_sum(p, partial[term], CENTRE, lanes[owner])
        lanes[owner] += 1
    return sums


def _fit(p: ParallelBuilder, sums: Mapping[Term, Words]) -> tuple[list[Model], Words]:
    """Every feature's model, and every class's sum of logarithms, in each column."""
    models, variances = [], []
    for k in range(len(FEATURES)):
        with p.on(CENTRE, _rows(k)):
            scratch: dict[str, Words] = defaultdict(p.words)
            fit = tree.fit_feature(p, scratch.__getitem__, k, sums)
            offset, slope = fit.mean, None
            if fit.slope is not None and fit.parent_mean is not None:
                offset = p.sub(p.words(), fit.mean, p.mul(p.words(), fit.slope, fit.parent_mean))
                slope = broadcast(p, fit.slope, CENTRE - 1)
        variance = broadcast(p, fit.variance, CENTRE + 2)
        models.append(Model(broadcast(p, offset, CENTRE - 3), variance, slope))
        variances.append(fit.variance)
    p.expose("variances", Words.stack(variances, axis=1))

    logs = []
    for variance in variances:
        with p.beside(variance):
            logs.append(tree.add_log(p, p.set(p.words(), 0), variance, p.words()))
    return models, broadcast(p, _downward(p, logs), CENTRE - 1)


def _downward(p: ParallelBuilder, terms: Sequence[Words]) -> Words:
    """The sum of each feature's term, in the block's lowest row. Each add writes to the next."""
    first, *others = (terms[k] for k in reversed(STACKING))
    total = pushed(p, first, first.column, first.row - 1)
    for term in others:
        with p.beside(term):
            below = term.row - (term is not others[-1])
            total = p.add(p.words_at(term.column, below), total, term)
    return total


def _costs(
    p: ParallelBuilder, models: Sequence[Model], logs: Words, digits: Words, n: int
) -> Words:
    """Image n's cost in each class, left with a courier of its own for the long way down."""
    misfits = []
    for k, model in enumerate(models):
        with p.beside(digits[k]):
            error, t = digits[k], p.words()
            if model.slope is not None:
                parent = p.copy(p.words(), digits[FEATURES[k].parent])  # while the model travels
                error = p.sub(t, error, p.mul(t, model.slope, parent))
            p.sub(t, error, model.offset)
            misfits.append(p.div(t, p.mul(t, t, t), model.variance))
    total = _downward(p, misfits)
    with p.beside(total):
        return p.add(p.words_at(total.column, total.row + FILE_ROWS - 1 - n), total, logs)


def _judge(p: ParallelBuilder, costs: Words) -> None:
    """Each image's judge sits by its output port, and takes the classes as they come down."""
    p.expose("costs", costs.transpose(0, 2, 1))
    rows = np.arange(FILE_ROWS)[::-1, np.newaxis]
    arrived = [costs[:, 0]]
    arrived += [pushed(p, costs[:, label], EVERY_COLUMN, rows) for label in range(1, CLASSES)]
    with p.on(EVERY_COLUMN, rows):
        least, winner = arrived[0], p.constant(Raw(0))
        for label in range(1, CLASSES):
            better = p.cmp(p.words(), arrived[label], least)
            winner = p.select(p.words(), better, Raw(label), winner)
            if label < CLASSES - 1:
                least = p.select(p.words(), better, arrived[label], least)
        p.send(winner)
