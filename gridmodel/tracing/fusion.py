"""Putting the nodes in order, in as few loops as their dependencies allow.

This works on one body at a time. Units that `timing` gives the same time, and that share a value,
are fused into one loop. A value that a later loop needs is passed to it through a column.
"""

import heapq
import itertools
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import TypeAlias

from sutro_check.gridmodel.tracing.graph import Node, Origin
from sutro_check.gridmodel.tracing.pruning import in_order
from sutro_check.gridmodel.tracing.timing import Unit, needs_of, timed_units


@dataclass(eq=False)
class FusedLoop:
    count: int
    nodes: list[Node]
    """All the nodes in the loop, including those of its inner loops."""
    body: "Body" = field(default_factory=list)


Body: TypeAlias = list[list[Node] | FusedLoop]
"""Runs of straight-line code, and the loops between them."""
_Item: TypeAlias = Node | FusedLoop


def fused(nodes: list[Node], depth: int = 0) -> Body:
    """Orders the nodes of the body at that depth, and of its inner loops, into code and loops."""
    if all(node.scope.depth == depth for node in nodes):
        return [nodes]
    loops = _loops(timed_units(nodes, depth))
    own = [node for node in nodes if node.scope.depth == depth] + _store_for_later(loops)
    body = _in_sequence(_dependencies(own, list(dict.fromkeys(loops.values())), depth))
    for item in body:
        if isinstance(item, FusedLoop):
            item.body = fused(item.nodes, depth + 1)
    return body


def _loops(units: list[Unit]) -> dict[Unit, FusedLoop]:
    """Each looped unit's loop, by union-find. A `get` is in every loop that reads it."""
    leaders: dict[object, object] = {}

    def leader(member: object) -> object:
        while (next_up := leaders.get(member, member)) != member:
            leaders[member] = member = leaders.get(next_up, next_up)
        return member

    inside = [unit for unit in units if unit.loop and not unit.is_get]
    for unit in inside:
        shared: list[object] = ["the tape"] if unit.nodes[0].op == "recv" else []
        for node, source in unit.inputs.items():
            if source.loop:
                made_here = source.time == unit.time and not source.is_get
                shared.append(source if made_here else node)
        for member in shared:
            leaders[leader((member, unit.time))] = leader((unit, unit.time))
    loops: dict[object, FusedLoop] = {}
    loop_of = {}
    for unit in inside:
        assert unit.loop is not None
        gets = [node for node, source in unit.inputs.items() if source.loop and source.is_get]
        loop_of[unit] = loops.setdefault(leader((unit, unit.time)), FusedLoop(unit.loop.count, []))
        loop_of[unit].nodes += [*unit.nodes, *gets]
    return loop_of


def _store_for_later(loops: dict[Unit, FusedLoop]) -> list[Node]:
    """Passes each value that one loop makes and another uses through a column.

    Returns the new columns.
    """
    gets: dict[Node, Node] = {}
    origins: dict[FusedLoop, Origin] = {}
    for unit, loop in loops.items():
        far = [node for node, each in unit.inputs.items() if loops.get(each, loop) is not loop]
        for node in far:
            if node not in gets:
                source = loops[unit.inputs[node]]
                gets[node] = _stored(node, origins.setdefault(source, Origin(node.origin.line)))
                source.nodes += gets[node].args[0].args
            loop.nodes.append(gets[node])
        if moved := {node: gets[node] for node in far}:
            for node in unit.nodes:
                node.args = tuple(moved.get(arg, arg) for arg in node.args)
    return [get.args[0] for get in gets.values()]


def _stored(node: Node, origin: Origin) -> Node:
    """A `get` of the node's value, from a new column that it is put in as soon as it is made."""
    scope, order = node.scope, node.order + 0.5
    outside = scope.ancestor(scope.depth - 1)
    column = Node("column", (), outside, origin, order, number=scope.count)
    column.args = (Node("put", (node,), scope, origin, order, index=scope.counter, target=column),)
    return Node("get", (column,), outside.child(scope.count), origin, order, index=scope.counter)


def _dependencies(own: list[Node], loops: list[FusedLoop], depth: int) -> dict[_Item, list[_Item]]:
    """What each node or loop of a body must come after."""
    item_of: dict[Node, _Item] = {node: node for node in own}
    for loop in loops:
        loop.nodes = in_order(dict.fromkeys(loop.nodes))
        item_of.update((node, loop) for node in loop.nodes if node.op != "get")
    needs: dict[_Item, list[_Item]] = {}
    for node in own:
        needs[node] = [item_of[arg] for arg in needs_of(node, depth) if arg in item_of]
    for loop in loops:
        args = (arg for node in loop.nodes for arg in node.args)
        needs[loop] = list({item_of[arg] for arg in args if arg in item_of} - {loop})
    tapes = {node.number: loop for loop in loops for node in loop.nodes if node.op == "recv"}
    for before, after in itertools.pairwise(sorted(tapes)):
        needs[tapes[after]].append(tapes[before])
    return needs


def _in_sequence(needs: dict[_Item, list[_Item]]) -> Body:
    """A topological sort of the nodes and loops, which keeps the order of tracing where it can."""
    items = sorted(
        needs, key=lambda item: (item.nodes[-1] if isinstance(item, FusedLoop) else item).order
    )
    users = defaultdict(list)
    for n, item in enumerate(items):
        for needed in needs[item]:
            users[needed].append(n)
    waiting = Counter({n: len(needs[item]) for n, item in enumerate(items)})
    ready = [n for n, count in waiting.items() if not count]
    body: Body = []
    while ready:
        item = items[heapq.heappop(ready)]
        if isinstance(item, FusedLoop):
            body.append(item)
        elif body and isinstance(body[-1], list):
            body[-1].append(item)
        else:
            body.append([item])
        for n in users[item]:
            waiting[n] -= 1
            if not waiting[n]:
                heapq.heappush(ready, n)
    assert not waiting.total(), "the loops depend on each other in a circle"
    return body
