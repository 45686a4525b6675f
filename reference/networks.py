"""Gaussian networks: sparse Gaussians, in which each feature depends only on a few earlier ones.

A Gaussian's *cost* for a query is minus twice the log-likelihood, less a constant. The functions
here take and return sequences of `Number`s, so the same code runs in NumPy, under
`gridmodel.trace`, and on a parallel builder.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from itertools import combinations, combinations_with_replacement
from operator import add
from typing import NamedTuple

from sutro_check.errors import InputError
from sutro_check.reference.choosing import Number
from sutro_check.reference.numerics import nearest
from sutro_check.reference.params import FLOOR

Term = tuple[int, ...]
"""The features in a product, in falling order. The empty product is 1."""

_ONE = -1
"""The constant 1, as a feature that comes before all the others."""
_LOG_KNOTS = 0.5, 8, 128


class Regression(NamedTuple):
    """A feature is Gaussian about `offset + Σ slope × parent`."""

    variance: Number
    offset: Number
    slopes: Sequence[Number]

    def misfit(self, feature: Number, parents: Sequence[Number]) -> Number:
        """This feature's part of a query's cost, without the logarithm of the variance."""
        for slope, parent in zip(self.slopes, parents, strict=True):
            feature = feature - slope * parent
        error = feature - self.offset
        return error * error / self.variance


@dataclass(frozen=True)
class Network:
    parents: tuple[tuple[int, ...], ...]
    """For each feature, earlier ones in rising order. Of any two, one is a parent of the other."""

    def __post_init__(self) -> None:
        for k, parents in enumerate(self.parents):
            if list(parents) != [j for j in range(k) if j in parents]:
                raise InputError(f"feature {k} needs earlier parents, in rising order: {parents}")
            for j, i in combinations(parents, 2):
                if j not in self.parents[i]:
                    raise InputError(f"feature {k} has parents {j} and {i}, so {i} needs {j} too")

    @cached_property
    def terms(self) -> list[Term]:
        """The monomials: training sums each over the rows, and a cost is linear in them."""
        terms: list[Term] = [()]
        for k, parents in enumerate(self.parents):
            terms += [(k,), *((k, j) for j in (*parents, k))]
        return terms

    def products(self, one: Number, x: Sequence[Number]) -> list[Number]:
        """Each term's value. For a slot that holds no row, `one` and `x` are all 0."""
        return [
            x[term[0]] * x[term[1]] if len(term) == 2 else x[term[0]] if term else one
            for term in self.terms
        ]

    def fit(self, sums: Sequence[Number], ridge: float) -> list[Regression]:
        """Least squares, from the sum of each term. `ridge` is added to each sum of squares."""
        total = dict(zip(self.terms, sums, strict=True))

        @cache
        def moment(i: int, j: int, given: Term) -> Number:
            """The sum over rows of the product of the residuals of features i and j <= i.

            Each is regressed on the `given` features.
            """
            if given:
                last, rest = given[-1], given[:-1]
                return moment(i, j, rest) - slopes(i, given)[-1] * moment(j, last, rest)
            plain = total[tuple(k for k in (i, j) if k != _ONE)]
            return plain + (FLOOR if i == _ONE else ridge) if i == j else plain

        @cache
        def slopes(k: int, given: Term) -> list[Number]:
            if not given:
                return []
            last, rest = given[-1], given[:-1]
            slope = moment(k, last, rest) / moment(last, last, rest)
            others = zip(slopes(k, rest), slopes(last, rest), strict=True)
            return [*(direct - slope * through for direct, through in others), slope]

        regressions = []
        for k, parents in enumerate(self.parents):
            offset, *others = slopes(k, (_ONE, *parents))
            variance = moment(k, k, (_ONE, *parents)) / moment(_ONE, _ONE, ())
            regressions.append(Regression(variance, offset, others))
        return regressions

    def weights(
        self, sums: Sequence[Number], ridge: float, grain: float, shift: float = 0
    ) -> list[Number]:
        """The fitted cost plus `shift`, as a weight for each term that is a multiple of `grain`.

        The weights of products are rounded first, and the others follow from them and the means.
        So the error grows with a query's distance from the mean, and is least where a class wins.
        """
        regressions = self.fit(sums, ridge)
        parts: dict[Term, list[Number]] = {term: [] for term in self.terms}
        for k, (variance, _, slopes) in enumerate(regressions):
            factors = [*zip(self.parents[k], slopes, strict=True), (k, -1.0)]
            for (j, left), (i, right) in combinations_with_replacement(factors, 2):
                parts[i, j].append((1.0 if i == j else 2.0) / variance * left * right)
        parts[()].append(log_determinant([fit.variance for fit in regressions]) + shift)

        total = dict(zip(self.terms, sums, strict=True))
        count = total[()] + FLOOR
        means = [total[k,] / count for k in range(len(self.parents))]
        weights = {}
        for i, j in (term for term in self.terms if len(term) == 2):
            weight = weights[i, j] = nearest(_sum(parts[i, j]), grain)
            parts[i,].append(-1.0 * weight * means[j])
            parts[j,].append(-1.0 * weight * means[i])
            parts[()].append(weight * means[i] * means[j])
        return [
            weights[term] if term in weights else nearest(_sum(parts[term]), grain)
            for term in self.terms
        ]

    def steepness(self, weights: Sequence[Number]) -> Number:
        """The sum of the squares' weights: how fast the cost grows, over all directions."""
        weight = dict(zip(self.terms, weights, strict=True))
        return _sum(weight[k, k] for k in range(len(self.parents)))

    def cost(self, weights: Sequence[Number], x: Sequence[Number]) -> Number:
        """The polynomial at `x`, by Horner's rule: two instructions for each weight."""
        weight = dict(zip(self.terms, weights, strict=True))
        total = weight[()]
        for k, parents in enumerate(self.parents):
            factor = _sum([weight[k,], *(weight[k, j] * x[j] for j in (*parents, k))])
            total = total + factor * x[k]
        return total


def log_determinant(variances: Sequence[Number]) -> Number:
    """The sum of the variances' logarithms, plus a constant, in few instructions.

    Each knot adds a smooth step of ln 16 as a variance passes it. Together they follow the
    logarithm to within 0.1 from 1 to 64, and level off outside that range.
    """
    steps = [
        -math.log(16) * knot / (variance + knot) for variance in variances for knot in _LOG_KNOTS
    ]
    while len(steps) > 1:  # in pairs, which processors can add side by side
        steps = [_sum(steps[n : n + 2]) for n in range(0, len(steps), 2)]
    return steps[0]


def _sum(terms: Iterable[Number]) -> Number:
    return reduce(add, terms)
