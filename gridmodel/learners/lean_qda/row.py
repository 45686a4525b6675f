"""The row layout: only the 250 processors beside the ports work, so words hardly travel.

Images n, n + 250, n + 500 and n + 750 arrive at the same nine ports, and their labels share one
port too. Such a *group* is known by its labels' column, n.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from sutro_check.base.arrays import Ints
from sutro_check.errors import InputError
from sutro_check.gridmodel.learners.lean_qda import scoring, training
from sutro_check.gridmodel.learners.lean_qda.training import ROW_WORDS, Table, by_term
from sutro_check.gridmodel.learners.lean_qda.tree import Scratch, deliver
from sutro_check.gridmodel.machine import COLUMNS
from sutro_check.gridmodel.parallel.builder import ParallelBuilder, Words
from sutro_check.gridmodel.parallel.program import ParallelProgram
from sutro_check.reference.lean_qda.params import PAIRS, PIXELS, TERMS, LeanQda
from sutro_check.tiers import CLASSES, SMALL, Tier

GROUP_ROWS = SMALL.train_rows // COLUMNS
GROUPS = np.arange(COLUMNS)
MIDDLES = (GROUPS * PIXELS + PIXELS // 2) % COLUMNS
"""The column at which each group's middle pixel arrives. No two groups share one."""

SPACING = 5
WORKERS = np.arange(SPACING // 2, COLUMNS, SPACING)
"""The columns that hold a copy of the weights, and classify the queries that arrive around them."""
HUB = int(WORKERS[len(WORKERS) // 2])
"""The column that trains."""

LABEL_RADIX = 32
"""Over twice the largest label, so that a division which rounds to nearest rounds down."""


def training_order() -> Ints:
    """Nearest rows first: all training rows, by the word-hops that bring their group to the hub."""
    hops = GROUP_ROWS * ROW_WORDS * abs(MIDDLES - HUB) + abs(GROUPS - HUB)
    groups = np.argsort(hops, kind="stable")
    return (groups[:, np.newaxis] + COLUMNS * np.arange(GROUP_ROWS)).ravel()


def program(tier: Tier, lean: LeanQda) -> ParallelProgram:
    """The reference's labels, "sums" and "weights", when it trains in `training_order()`."""
    if tier != SMALL:
        raise InputError(f"the row layout is for the small tier, not {tier.name}")
    lean.require_task(tier.train_rows, tier.pixels)
    p = ParallelBuilder()
    row = _Row(p)
    with p.on(GROUPS, 0):
        tape = p.recv(p.words(tier.input_words // COLUMNS)).reshape(-1)
        paired = p.words(PAIRS, len(TERMS))
    labels_start, queries_start = tier.train_rows * PIXELS, tier.train_rows * (PIXELS + 1)

    with p.on(HUB, 0):
        sums, weights = p.words(CLASSES, len(TERMS)), p.words(CLASSES, len(TERMS))
        images, labels = tape[:labels_start], tape[labels_start:queries_start]
        row.train(images.reshape(-1, PIXELS), labels, lean, by_term(sums))
        scoring.fit(p, row.scratch(HUB), by_term(sums), by_term(weights), by_term(paired[..., HUB]))
    row.relay(paired)
    row.classify(tape[queries_start:].reshape(-1, PIXELS), paired)

    p.expose("sums", sums)
    p.expose("weights", weights)
    return p.build(learner="lean-qda-row", tier=tier.name)


class _Row:
    def __init__(self, p: ParallelBuilder) -> None:
        self.p = p
        self._named = cache(lambda _: p.words_at(GROUPS, 0))  # words that nothing uses are dropped

    def scratch(self, columns: Ints | int) -> Scratch[Words]:
        return lambda name: self._named(name)[columns]

    def train(self, images: Words, labels: Words, lean: LeanQda, sums: Table[Words]) -> None:
        """On the hub. Each row is packed where its pixels arrive, straight into the hub's words."""
        p, hub = self.p, self.scratch(HUB)
        packed = [hub(f"row {n}") for n in range(ROW_WORDS)]
        training.clear(p, sums)
        for place, row in enumerate(training_order()[: lean.rows]):
            turn, group = divmod(int(row), COLUMNS)
            if turn == 0:
                hub_labels = self._carry_labels(list(labels[group::COLUMNS]), HUB)
            middle = int(MIDDLES[group])
            with p.on(middle, 0):
                x = self._gather_features(images[row], middle)
                training.pack(p, self.scratch(middle), packed, x)
            training.route(p, hub, packed, hub_labels[turn], opens=place % lean.window == 0)
            if (place + 1) % lean.window == 0:
                training.add_slots(p, hub, sums)
        training.rescale(p, sums)

    def relay(self, paired: Words) -> None:
        """Relayed weights: each worker copies its neighbour's, so a link is crossed just once."""
        for column in sorted(WORKERS, key=lambda column: abs(column - HUB))[1:]:
            neighbour = column + (SPACING if column < HUB else -SPACING)
            with self.p.on(column, 0):
                self.p.copy(paired[..., column], paired[..., neighbour])

    def classify(self, queries: Words, paired: Words) -> None:
        """All workers at once: each takes the five groups whose middle pixels are nearest."""
        p, word, weights = self.p, self.scratch(WORKERS), by_term(paired[..., WORKERS])
        for groups in np.argsort(MIDDLES).reshape(len(WORKERS), SPACING).T:
            with p.on(WORKERS, 0):
                labels = [word(f"answer {turn}") for turn in range(GROUP_ROWS)]
                for turn, label in enumerate(labels):
                    pixels = queries[groups + turn * COLUMNS].transpose(1, 0)
                    x = self._gather_features(pixels, WORKERS)
                    scoring.classify(p, word, label, weights, x)
            with p.on(groups, 0):
                for label in self._carry_labels(labels, groups):
                    p.send(label)

    def _gather_features(self, arrived: Words, columns: Ints | int) -> list[Words]:
        """An image's features, made in `columns` from its pixels at their ports."""
        p, word = self.p, self.scratch(columns)
        pixels = [word(f"pixel {pixel}") for pixel in range(PIXELS)]
        for pixel, (dst, source) in enumerate(zip(pixels, arrived, strict=True)):
            with p.beside(source):
                deliver(p, dst, pixel, source, self.scratch(source.column)("t"))
        return training.features(p, word, pixels)

    def _carry_labels(self, labels: Sequence[Words], columns: Ints | int) -> list[Words]:
        """Bundled labels: a group's four cross the chip as the digits of one word.

        A raw label is a subnormal, and on subnormals float arithmetic is integer arithmetic.
        """
        p, there = self.p, self.scratch(columns)
        bundle, *others = labels
        with p.beside(bundle):
            t = self.scratch(bundle.column)("t")
            for label in others:
                dst = there("bundle") if label is others[-1] else t
                bundle = p.add(dst, p.mul(t, bundle, LABEL_RADIX), label)
        with p.on(columns, 0):
            t, digits = there("t"), []
            for turn in range(1, len(labels)):
                rest = p.div(there(f"rest {turn}"), bundle, LABEL_RADIX)
                digits.append(p.sub(bundle, bundle, p.mul(t, rest, LABEL_RADIX)))
                bundle = rest
        return [bundle, *reversed(digits)]
