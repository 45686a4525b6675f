"""From sums to weights, and from weights to a label, with `reference.lean_qda.plain`'s bits."""

from collections.abc import Mapping, Sequence

from sutro_check.gridmodel.instructions import Instructions, Raw, Word
from sutro_check.gridmodel.learners.lean_qda.training import Table
from sutro_check.gridmodel.learners.lean_qda.tree import Scratch, add_log, fit_feature, round_to
from sutro_check.reference.lean_qda.params import (
    COST_SHIFT,
    FEATURES,
    GRAIN,
    LANE_SPAN,
    PAIRS,
    PRODUCTS,
    SCALE,
    Term,
)


def fit(
    p: Instructions[Word],
    word: Scratch[Word],
    sums: Table[Word],
    weights: Table[Word],
    paired: Table[Word],
) -> None:
    """Fill `weights` for the ten classes, and from them `paired` for the five pairs."""
    for totals, polynomial in zip(sums, weights, strict=True):
        _fit_class(p, word, totals, polynomial)
    t = word("t")
    for both, high, low in zip(paired, weights[:PAIRS], weights[PAIRS:], strict=True):
        for term, dst in both.items():
            p.add(t, high[term], p.mul(t, low[term], GRAIN / LANE_SPAN))
            p.mul(dst, t, SCALE ** len(term))  # late scaling: features come divided by SCALE


def classify(
    p: Instructions[Word], word: Scratch[Word], dst: Word, paired: Table[Word], x: Sequence[Word]
) -> Word:
    """Two lanes: each polynomial gives the costs of two classes. The least of the ten wins."""
    t, high, low = word("t"), word("least high"), word("least low")
    labels: list[Word | Raw] = [Raw(0), Raw(PAIRS)]
    _split(p, _polynomial(p, word, paired[0], x), high, low)
    for pair in range(1, PAIRS):
        costs = _split(p, _polynomial(p, word, paired[pair], x), word("u"), word("total"))
        for lane, (cost, least) in enumerate(zip(costs, (high, low), strict=True)):
            wins = p.cmp(t, cost, least)
            p.select(least, wins, cost, least)
            label = Raw(pair + lane * PAIRS)
            labels[lane] = p.select(word(f"label {lane}"), wins, label, labels[lane])
    low_wins = p.cmp(t, p.mul(t, low, LANE_SPAN / GRAIN), high)
    return p.select(dst, low_wins, labels[1], labels[0])


def _split(p: Instructions[Word], both: Word, high: Word, low: Word) -> tuple[Word, Word]:
    """The high lane is a multiple of the grain, and the low lane is what is left."""
    return round_to(p, high, both, GRAIN), p.sub(low, both, high)


def _fit_class(
    p: Instructions[Word], word: Scratch[Word], sums: Mapping[Term, Word], w: Mapping[Term, Word]
) -> None:
    t = word("t")
    for term, weight in w.items():
        p.set(weight, 0.0 if term else -COST_SHIFT)

    means = []
    for k, feature in enumerate(FEATURES):
        fitted = fit_feature(p, word, k, sums)
        means.append(fitted.mean)
        add_log(p, w[()], fitted.variance, t)
        p.add(w[k, k], w[k, k], p.div(t, 1.0, fitted.variance))
        if (parent := feature.parent) is not None and fitted.slope is not None:
            pull = p.div(t, fitted.slope, fitted.variance)
            p.mul(w[k, parent], pull, -2.0)
            p.add(w[parent, parent], w[parent, parent], p.mul(t, pull, fitted.slope))

    # Round, then move: from the mean to the origin.
    for i, j in PRODUCTS:
        weight = round_to(p, w[i, j], w[i, j], GRAIN)
        p.sub(w[i,], w[i,], p.mul(t, weight, means[j]))
        p.sub(w[j,], w[j,], p.mul(t, weight, means[i]))
        p.add(w[()], w[()], p.mul(t, t, means[j]))
    for term, weight in w.items():
        if term not in PRODUCTS:
            round_to(p, weight, weight, GRAIN)


def _polynomial(
    p: Instructions[Word], word: Scratch[Word], w: Mapping[Term, Word], x: Sequence[Word]
) -> Word:
    """Horner's rule: two instructions for each weight, and no product of features is formed."""
    t, total = word("t"), w[()]
    for k, feature in enumerate(FEATURES):
        p.add(t, p.mul(t, w[k, k], x[k]), w[k,])
        if feature.parent is not None:
            p.add(t, t, p.mul(word("u"), w[k, feature.parent], x[feature.parent]))
        total = p.add(word("total"), total, p.mul(t, t, x[k]))
    return total
