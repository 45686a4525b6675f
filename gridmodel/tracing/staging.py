"""Copying words that are read often to near cells.

A word of a column is copied if that costs less than reading it where it lies. And a word that a
loop reads again and again, but that lives for longer, is copied for that loop. Then it holds a near
cell only while it is in use.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sutro_check.gridmodel.serial import placement
from sutro_check.gridmodel.tracing.fusion import Body, FusedLoop
from sutro_check.gridmodel.tracing.graph import PASSIVE, Node, Origin
from sutro_check.gridmodel.tracing.pruning import in_order

NEAR_HOPS = 38
"""An estimate of a copy's distance from the processor."""
BUSY_WORDS = 1000
"""An estimate of how many cells will be nearer than any column."""
MANY_READS = 400
"""A loop that reads a word this often gets a copy of its own."""

_Read = tuple[Node, Node, int]
"""A value, an instruction that reads it, and how often that runs."""


def insert_near_copies(body: Body) -> None:
    """Inserts the copies into the body, in place.

    No word has a cell yet, so a column's distance is estimated. The estimate assumes that all the
    columns of one length lie together, just past `BUSY_WORDS`.
    """
    words: Counter[int] = Counter()
    for node in every_node(body):
        if node.op == "column":
            words[node.number] += node.number
    hops = {}
    for length, total in words.items():
        ends = np.minimum([BUSY_WORDS, BUSY_WORDS + total], placement.MAX_WORDS)
        hops[length] = float(np.diff(placement.totals_below(ends)[0])[0]) / total
    _insert(body, 0, hops)


def every_node(body: Body) -> Iterator[Node]:
    for item in body:
        yield from every_node(item.body) if isinstance(item, FusedLoop) else item


def _reads(item: list[Node] | FusedLoop, depth: int, passes: int = 1) -> Iterator[_Read]:
    """The item's reads of values that belong to the body at that depth."""
    if isinstance(item, FusedLoop):
        for inner in item.body:
            yield from _reads(inner, depth, passes * item.count)
    else:
        for node in item:
            if node.op not in PASSIVE:
                yield from ((arg, node, passes) for arg in node.args if arg.scope.depth == depth)


def _insert(body: Body, depth: int, hops: dict[int, float]) -> None:
    """Inserts the copies at that depth and deeper. Each serves one loop or straight-line run."""
    reads = [list(_reads(item, depth)) for item in body]
    readers = Counter(value for own in reads for value in {value for value, _, _ in own})
    rewritten: Body = []
    for n, (item, own) in enumerate(zip(body, reads, strict=True)):
        counts: Counter[Node] = Counter()
        for value, _, passes in own:
            counts[value] += passes
        chosen = {get for get, count in counts.items() if _is_worth_copying(get, count, hops)}
        if isinstance(item, FusedLoop):
            just_made = set(before) if n and isinstance(before := body[n - 1], list) else set()
            busy = (value for value, count in counts.items() if count >= MANY_READS)
            chosen |= {value for value in busy if readers[value] > 1 or value not in just_made}
        origins = {value.origin: Origin(value.origin.line) for value in chosen}
        copies = {value: _copy(value, origins[value.origin]) for value in counts if value in chosen}
        if isinstance(item, FusedLoop):
            rewritten += [in_order(copies.values()), item]
        else:
            rewritten.append(list(_with_copies(item, dict(copies))))
        for value, user, _ in own:
            if value in copies:
                user.args = tuple(copies[value] if arg is value else arg for arg in user.args)
        if isinstance(item, FusedLoop):
            _insert(item.body, depth + 1, hops)
    body[:] = rewritten


def _copy(value: Node, origin: Origin) -> Node:
    if value.op == "set":
        return replace(value, origin=origin)
    return Node("copy", (value,), value.scope, origin, value.order)


def _is_worth_copying(node: Node, reads: int, hops: dict[int, float]) -> bool:
    far = hops[node.args[0].number] if node.op == "get" else 0
    return reads * (far - NEAR_HOPS) > far + NEAR_HOPS


def _with_copies(run: list[Node], copies: dict[Node, Node]) -> Iterator[Node]:
    """Each copy comes just before the first instruction that reads it."""
    for node in run:
        if node.op not in PASSIVE:
            yield from (copies.pop(arg) for arg in node.args if arg in copies)
        yield node
