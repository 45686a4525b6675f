"""QDA as a serialized program, with the reference's bits."""

from sutro_check.gridmodel.builder import Builder
from sutro_check.gridmodel.instructions import Raw
from sutro_check.gridmodel.learners.numerics import Numerics
from sutro_check.gridmodel.serial.program import SerialProgram
from sutro_check.gridmodel.serial.tuning import tune
from sutro_check.gridmodel.views import Index, View
from sutro_check.tiers import CLASSES, Tier

KEPT = ("mean", "upper", "constant", "scores")
"""The regions that end as the reference's arrays of those names."""


def program(tier: Tier) -> SerialProgram:
    """Train and predict. `tune` puts the most read regions nearest."""
    p = Builder()
    qda = _Qda(p, tier)
    for pixel in p.each(qda.x):
        qda.receive_pixel(pixel)
    for row in p.loop(tier.train_rows):
        qda.add_row(qda.x[row])
    for label in p.loop(CLASSES):
        qda.fit(label)
    for query in p.loop(tier.test_rows):
        qda.predict(qda.scores[query])
    return tune(p.build(learner="qda", tier=tier.name), keep=KEPT)


class _Qda:
    def __init__(self, p: Builder, tier: Tier) -> None:
        size = tier.pixels
        self.p, self.numerics = p, Numerics(p)
        self.a = p.region("a")
        self.d = p.region("d", size)
        self.inner = p.region("inner", size)
        self.image = p.region("image", size)
        # These three hold each class's sums until `fit` turns them into its model.
        self.constant = p.fill(p.region("constant", CLASSES), 0.0)
        self.mean = p.fill(p.region("mean", CLASSES, size), 0.0)
        self.upper = p.fill(p.region("upper", CLASSES, size, size), 0.0)
        self.table, self.pivots = p.region("table", size, 2 * size), p.region("pivots", size)
        self.x = p.region("x", tier.train_rows, size)
        self.scores = p.region("scores", tier.test_rows, CLASSES)

    def receive_pixel(self, dst: View) -> None:
        p, t = self.p, self.numerics.t
        p.sub(dst, p.mul(t, p.recv(t), 4.0), 0.5)

    def add_row(self, row: View) -> None:
        """Receive the row's label, and add the row to that class's sums.

        No address can depend on data, so every class adds the row: the other nine as zeros, which
        leave a sum's bits as they are.
        """
        p, t, mine, x = self.p, self.numerics.t, self.numerics.flag, self.d
        row_label = p.recv(self.a)
        for i in p.loop(len(x)):
            p.copy(self.image[i], row[i])  # one far read in place of ten
        for label in range(CLASSES):
            count, sums, products = self.constant[label], self.mean[label], self.upper[label]
            p.cmp(mine, row_label, Raw(label), "eq")
            p.add(count, count, p.select(t, mine, 1.0, 0.0))
            for i in p.loop(len(x)):
                p.add(sums[i], sums[i], p.select(x[i], mine, self.image[i], 0.0))
            for i in range(len(x)):
                for j in p.loop(len(x) - i):
                    p.add(products[i, i + j], products[i, i + j], p.mul(t, x[i], x[i + j]))

    def fit(self, label: Index | int) -> None:
        """Turn one class's sums into its mean, its doubled inverse covariance and its constant."""
        p, t, a, table, log = self.p, self.numerics.t, self.a, self.table, self.numerics.log
        count, mean, upper = self.constant[label], self.mean[label], self.upper[label]
        size = len(mean)
        for word in p.each(mean):
            p.div(word, word, count)
        for i in range(size):
            for j in (i + k for k in p.loop(size - i)):
                p.sub(a, p.div(a, upper[i, j], count), p.mul(t, mean[i], mean[j]))
                p.copy(table[i, j], a)
                p.copy(table[j, i], a)

        inverse = self.numerics.invert(table, self.pivots)
        for i in range(size):
            p.copy(upper[i, i], inverse[i, i])
            for j in (i + 1 + k for k in p.loop(size - i - 1)):
                p.mul(upper[i, j], 2.0, inverse[i, j])

        p.set(a, 0.0)
        for pivot in p.each(self.pivots):
            p.add(a, a, log(pivot))
        p.sub(self.constant[label], log(p.div(t, count, len(self.x))), p.mul(a, 0.5, a))

    def predict(self, scores: View) -> None:
        """Receive one query, and send its label."""
        p, a, d, dot = self.p, self.a, self.d, self.numerics.dot
        for pixel in p.each(self.image):
            self.receive_pixel(pixel)
        for label in range(CLASSES):
            for i in p.loop(len(d)):
                p.sub(d[i], self.image[i], self.mean[label, i])
            # `dot` may give -0.0 for +0.0, which no score shows: a constant is never -0.0.
            for i in range(len(d)):
                dot(self.inner[i], self.upper[label, i, i:], d[i:])
            score = p.sub(a, self.constant[label], p.mul(a, 0.5, dot(a, d, self.inner)))
            p.copy(scores[label], score)
            best = self.numerics.keep_best(score, label)
        p.send(best)
