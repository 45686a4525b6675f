"""The routines that Gaussian learners share, in serialized programs, with the reference's bits."""

from functools import cached_property

from sutro_check.gridmodel.builder import Builder
from sutro_check.gridmodel.instructions import Raw
from sutro_check.gridmodel.views import View
from sutro_check.reference.numerics import LN_2, LOG_HIGH, LOG_LOW, LOG_POWERS
from sutro_check.reference.qda.params import LOG_STEPS


class Numerics:
    """Any routine may overwrite the scratch words `t` and `flag`, and its own last result."""

    def __init__(self, p: Builder) -> None:
        self.p = p
        self.t, self.flag = p.region("t"), p.region("flag")

    def dot(self, dst: View, left: View, right: View) -> View:
        """An ordered sum of products, but started from the first product instead of from +0.0.

        That saves two instructions, and can only turn a result of +0.0 into -0.0.
        """
        p = self.p
        p.mul(dst, left[0], right[0])
        for k in p.loop(len(left) - 1):
            p.add(dst, dst, p.mul(self.t, left[k + 1], right[k + 1]))
        return dst

    def invert(self, table: View, pivots: View) -> View:
        """Gauss-Jordan on a `(D, 2D)` table whose left half holds the matrix.

        Returns the right half, which is then the inverse, and leaves the `(D,)` pivots.
        """
        p, size = self.p, len(table)
        inverse = p.fill(table[:, size:], 0.0)
        for i in p.loop(size):
            p.set(inverse[i, i], 1.0)
        for step in range(size):
            # The columns up to the pivot's are never read again, so they are left as they are.
            factors, rest = table[:, step], table[:, step + 1 :]
            p.copy(pivots[step], factors[step])
            for word in p.each(rest[step]):
                p.div(word, word, pivots[step])
            for others in (slice(step), slice(step + 1, size)):
                for r, j in p.loops(*rest[others].shape):
                    word = rest[others][r, j]
                    p.sub(word, word, p.mul(self.t, factors[others][r], rest[step, j]))
        return inverse

    def log(self, argument: View) -> View:
        """The natural logarithm, as `reference.qda.plain.log` defines it."""
        p, t, flag = self.p, self.t, self.flag
        v, k, square, term, total = self._log_words
        p.copy(v, argument)
        p.set(k, 0.0)
        for predicate, bound, factor, move in (("gt", LOG_HIGH, 0.5, 1), ("lt", LOG_LOW, 2, -1)):
            for _ in p.loop(LOG_STEPS):
                p.cmp(flag, v, bound, predicate)
                p.select(v, flag, p.mul(t, v, factor), v)
                p.select(k, flag, p.add(t, k, move), k)
        z = p.div(total, p.sub(t, v, 1.0), p.add(v, v, 1.0))
        p.mul(square, z, z)
        p.copy(term, z)
        for power in LOG_POWERS:
            p.add(total, total, p.div(t, p.mul(term, term, square), power))
        return p.add(total, p.mul(k, k, LN_2), p.mul(t, 2.0, total))

    def keep_best(self, score: View, label: int) -> View:
        """Offer each class's score in turn, from class 0. Returns the word with the best label."""
        p = self.p
        best, best_label = self._best_words
        if label == 0:
            p.copy(best, score)
            return p.set(best_label, Raw(0))
        better = p.cmp(self.flag, best, score)
        p.select(best, better, score, best)
        return p.select(best_label, better, Raw(label), best_label)

    @cached_property
    def _log_words(self) -> View:
        return self.p.region("log", 5)

    @cached_property
    def _best_words(self) -> View:
        return self.p.region("best", 2)
