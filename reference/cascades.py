"""Using a costly classifier only on close contests, in steps that `gridmodel.trace` can follow.

A grid program can't choose how much work to do, but it can choose which rows get it. A cheap
classifier, the *screen*, ranks the queries by doubt, and a fixed share gets a second opinion.
"""

from collections.abc import Callable

import numpy as np

from sutro_check.base.arrays import Array, Floats, Ints
from sutro_check.reference import gaussians
from sutro_check.reference.gaussians import Gaussians, least
from sutro_check.reference.loops import batched, each
from sutro_check.reference.ordered import predict
from sutro_check.reference.params import Slots
from sutro_check.reference.routing import pick, unpick

_BISECTIONS = 9


def closeness(classes: Gaussians, ridge: float, queries: Floats) -> Floats:
    """`(Q, 10)`: the best class's cost divided by each class's. It is 1 for the best, else less.

    Costs are first shifted so that the least possible is 1. A ratio ranks doubt better than a
    difference does: an odd query is far from every class, so all its differences are large. If the
    queries have more features than the Gaussians, the first are used.
    """
    forms, log_determinants = gaussians.forms(classes, ridge)
    forms[:, 0] += 1 - least(log_determinants)
    costs = gaussians.costs(forms, queries[:, : classes.mean.shape[1]])
    ratios: Floats = least(costs.T)[:, np.newaxis] / costs
    return ratios


def second_opinion(
    closeness: Floats, queries: Floats, forms: Floats, doubted: Slots, rescored: Slots
) -> Ints:
    """The labels of `(Q, D)` queries, from the screen's `closeness` and each class's mixture.

    The `doubted` queries are those whose runner-up is closest. Each class's mixture then scores the
    doubted queries that are closest for that class, as many as `rescored` has slots for. The class
    of least cost wins. The screen's answer stands where its own class was not rescored.
    """
    classes = closeness.shape[1]

    def decide(rows: Floats) -> Ints:
        closeness, queries = rows[:, :classes].T, rows[:, classes:]
        rival = closeness < 1
        # A rival can win only if the screen's choice is rescored too. So that choice gets a higher
        # key than any rival for the same query.
        keys = np.where(rival, closeness, (1 + _runner_up(closeness)) * 0.5)

        def rescore(forms: Floats, keys: Floats) -> Floats:
            def cost(some: Floats) -> Floats:
                return least(batched(lambda part: gaussians.costs(part, some).T, forms))

            return on_greatest(cost, keys, queries, rescored, np.full_like(keys, np.inf))

        costs = each(rescore, forms, keys)
        return predict(np.where(rival | (costs < np.inf), -costs, np.float32(np.inf)).T)

    rows = np.concatenate([closeness, queries], axis=1)
    return on_greatest(decide, _runner_up(closeness.T), rows, doubted, predict(closeness))


def on_greatest(
    function: Callable[[Floats], Array], keys: Floats, rows: Floats, slots: Slots, others: Array
) -> Array:
    """`function` of the `(N, W)` rows of greatest key in each block, and `others` for the rest.

    Keys are from 0 to 1. The function takes rows, and gives one value for each.
    """
    flags = greatest(keys, slots)
    values = function(pick(flags, rows, *slots).reshape(-1, rows.shape[1]))
    fill = others[:, np.newaxis]
    return unpick(flags, values.reshape(-1, slots.keep, 1), slots.block, fill)[:, 0]


def greatest(keys: Floats, slots: Slots) -> Array:
    """Flag the `keep` greatest of each `block` of keys from 0 to 1, by bisecting for a threshold.

    Keys too near the threshold to tell apart are all flagged, and keys of 0 never are.
    """

    def in_block(keys: Floats) -> Array:
        threshold = np.zeros_like(keys[:, 0])
        for step in range(1, _BISECTIONS + 1):
            higher, count = threshold + 0.5**step, np.zeros_like(threshold)
            for key in keys.T:
                count = np.where(key > higher, count + 1, count)
            threshold = np.where(count < slots.keep, threshold, higher)
        return keys > threshold[:, np.newaxis]

    flags: Array = batched(in_block, keys.reshape(-1, slots.block))
    return flags.reshape(-1)


def _runner_up(closeness: Floats) -> Floats:
    """The greatest value under 1 along the first axis."""
    return -least(np.where(closeness < 1, -closeness, np.float32(0)))
