"""The whole program. Its region "forms" ends as the reference's array of that name."""

from collections.abc import Iterator

from sutro_check.gridmodel.builder import Builder
from sutro_check.gridmodel.instructions import Raw
from sutro_check.gridmodel.learners.lean_medium.features import Features
from sutro_check.gridmodel.learners.numerics import Numerics
from sutro_check.gridmodel.serial.program import SerialProgram
from sutro_check.gridmodel.serial.tuning import tune
from sutro_check.gridmodel.views import View
from sutro_check.reference.lean_medium import params
from sutro_check.reference.lean_medium.params import BLOCK, SIZE, TERMS
from sutro_check.tiers import CLASSES, Tier


def program(tier: Tier) -> SerialProgram:
    """Train and predict."""
    blocks = params.blocks(tier.train_rows, tier.side)
    p = Builder()
    numerics = Numerics(p)
    features, model = Features(p, numerics), _Model(p, numerics)
    # The labels come after every training image, so the samples wait for them, tiles away.
    waiting = p.region("waiting", blocks, BLOCK, SIZE - 1)
    for block, row in p.loops(blocks, BLOCK):
        features.receive(waiting[block, row])
    for block in p.loop(blocks):
        model.add_block(waiting[block])
    model.fit()
    for _query in p.loop(tier.test_rows):
        features.receive(model.z[1:])
        model.predict()
    return tune(p.build(learner="lean-medium", tier=tier.name), keep=["forms"])


class _Model:
    def __init__(self, p: Builder, numerics: Numerics) -> None:
        self.p, self.numerics, self.t = p, numerics, numerics.t
        self.inner, self.total = p.region("inner"), p.region("total")
        self.z = p.region("z", SIZE)
        p.set(self.z[0], 1.0)
        self.slots = p.region("slots", CLASSES, SIZE)
        self.forms = p.region("forms", CLASSES - 1, TERMS)
        self.sums = p.fill(p.region("sums", CLASSES, TERMS), 0.0)
        self.table, self.pivots = p.region("table", SIZE, 2 * SIZE), p.region("pivots", SIZE)

    def add_block(self, rows: View) -> None:
        """Receive a block's labels, and add each class's last row to its sums.

        No address can depend on data, so every class must do the work of every row it might be
        given. Routing first makes that 16 `select`s, and leaves 136 products for each block.
        """
        p = self.p
        self._route(rows[0], first=True)
        for row in p.loop(BLOCK - 1):
            self._route(rows[row + 1], first=False)
        for label in p.loop(CLASSES):
            z = self.slots[label]
            for i, sums in _rows(self.sums[label]):
                for k in p.loop(len(sums)):
                    p.add(sums[k], sums[k], p.mul(self.t, z[i], z[i + k]))

    def _route(self, samples: View, first: bool) -> None:
        """Put a row in its class's slot. A block's first row also empties the other nine."""
        p, z = self.p, self.z
        row_label = p.recv(self.t)
        for i in p.loop(len(samples)):
            p.copy(z[i + 1], samples[i])  # one far read in place of ten
        for label, slot in enumerate(self.slots):
            mine = p.cmp(self.numerics.flag, row_label, Raw(label), "eq")
            for i in p.loop(SIZE):
                p.select(slot[i], mine, z[i], 0.0 if first else slot[i])

    def fit(self) -> None:
        """Turn each class's sums into its cost, in place; a form is class 0's cost less its own."""
        p, costs = self.p, self.sums
        for label in p.loop(CLASSES):
            self._fit_class(costs[label])
        for label, term in p.loops(*self.forms.shape):
            p.sub(self.forms[label, term], costs[0, term], costs[label + 1, term])

    def _fit_class(self, triangle: View) -> None:
        p, table = self.p, self.table
        for _, row in _rows(triangle):
            p.add(row[0], row[0], params.PRIOR)
        for i, row in _rows(triangle):
            for k in p.loop(len(row)):
                p.copy(table[i + k, i], p.div(table[i, i + k], row[k], triangle[0]))

        inverse = self.numerics.invert(table, self.pivots)
        for i, row in _rows(triangle):
            p.copy(row[0], inverse[i, i])
            for k in p.loop(len(row) - 1):
                p.mul(row[k + 1], 2.0, inverse[i, i + k + 1])

        log_determinant = p.set(self.total, 0.0)
        for pivot in p.each(self.pivots):
            p.add(log_determinant, log_determinant, self.numerics.log(pivot))
        p.add(triangle[0], triangle[0], log_determinant)

    def predict(self) -> None:
        """Send the best label for `z`. Class 0 scores zero, and so costs nothing."""
        best = self.numerics.keep_best(self.p.constant(0.0), 0)
        for label, form in enumerate(self.forms, start=1):
            self.numerics.keep_best(self._evaluate(form), label)
        self.p.send(best)

    def _evaluate(self, form: View) -> View:
        """Horner's rule. The first row multiplies `z[0]`, which is 1: each sum starts from it."""
        p, t, z, inner = self.p, self.t, self.z, self.inner
        (_, first), *others = _rows(form)
        total = first[0]
        for i, row in others:
            p.add(inner, first[i], p.mul(t, row[0], z[i]))
            for k in p.loop(len(row) - 1):
                p.add(inner, inner, p.mul(t, row[k + 1], z[i + k + 1]))
            total = p.add(self.total, total, p.mul(t, z[i], inner))
        return total


def _rows(triangle: View) -> Iterator[tuple[int, View]]:
    """Each row of a packed upper triangle, from its diagonal on, with its number."""
    start = 0
    for i in range(SIZE):
        yield i, triangle[start : start + SIZE - i]
        start += SIZE - i
