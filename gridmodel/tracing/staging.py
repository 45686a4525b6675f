"""Copying far words that are read often to near cells."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from sutro_check.gridmodel.serial import placement
from sutro_check.gridmodel.tracing.fusion import Body, Loop
from sutro_check.gridmodel.tracing.graph import PASSIVE, Node

NEAR_HOPS = 38
"""About how far a staged word will be."""
BUSY_WORDS = 1000
"""About how many cells will be nearer than any column."""


def stage(body: Body) -> None:
    """Nothing has a cell yet, so distances are guesses: columns of one length lie together."""
    words: Counter[int] = Counter()
    for node in every_node(body):
        if node.op == "column":
            words[node.number] += node.number
    hops = {}
    for length, total in words.items():
        ends = placement.totals_below(
            np.array([BUSY_WORDS, min(BUSY_WORDS + total, placement.MAX_WORDS)])
        )[0]
        hops[length] = float(ends[1] - ends[0]) / total
    _stage(body, 0, hops)


def every_node(body: Body) -> Iterator[Node]:
    for item in body:
        yield from every_node(item.body) if isinstance(item, Loop) else item


def _reads(body: Body, passes: int = 1) -> Iterator[tuple[Node, Node, int]]:
    """Each `get` that an instruction reads, the instruction, and how often it runs."""
    for item in body:
        if isinstance(item, Loop):
            yield from _reads(item.body, passes * item.count)
        else:
            for node in item:
                if node.op not in PASSIVE:
                    yield from ((arg, node, passes) for arg in node.args if arg.op == "get")


def _stage(body: Body, depth: int, hops: dict[int, float]) -> None:
    counts: Counter[Node] = Counter()
    users = defaultdict(list)
    for get, user, passes in _reads(body):
        if get.scope.depth == depth:
            counts[get] += passes
            users[get].append(user)
    copies = {}
    for get, count in counts.items():
        far = hops[get.args[0].number]
        if count * (far - NEAR_HOPS) > far + NEAR_HOPS:
            copies[get] = Node("copy", (get,), get.scope, get.step, get.order)
    rewired = dict(copies)

    staged: Body = []
    for item in body:
        if isinstance(item, Loop):
            wanted = [copies.pop(get) for get, _, _ in _reads(item.body) if get in copies]
            staged += [sorted(wanted, key=lambda copy: copy.order), item]
            _stage(item.body, depth + 1, hops)
        else:
            run = []
            for node in item:
                if node.op not in PASSIVE:
                    run += [copies.pop(arg) for arg in node.args if arg in copies]
                run.append(node)
            staged.append(run)
    body[:] = staged
    for get, copy in rewired.items():
        for user in users[get]:
            user.args = tuple(copy if arg is get else arg for arg in user.args)
