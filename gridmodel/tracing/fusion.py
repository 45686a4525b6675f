"""Putting the nodes in order, in as few loops as their dependencies allow.

This works on one body at a time. Its *units* are its own nodes, each node of its work on rows, and
each of the author's loops as a whole. A unit's *time* counts the loops that must end before it.
Units with one time and one count that share a value are fused into a loop. A value that a later
loop needs waits in a column, so work is moved between loops to leave the fewest such values.
"""

import heapq
import itertools
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import TypeAlias

from sutro_check.gridmodel.tracing.graph import Node, Scope, Step
from sutro_check.gridmodel.tracing.pruning import in_order

_TAPE_TIME = 2**32
"""Each stretch of the tape arrives this much later: after all that can be done without it."""


@dataclass(eq=False)
class Loop:
    count: int
    nodes: list[Node]
    """All of them, at any depth."""
    body: "Body" = field(default_factory=list)


Body: TypeAlias = list[list[Node] | Loop]
"""Runs of straight-line code, and the loops between them."""


@dataclass(eq=False, slots=True)
class _Unit:
    loop: Scope | None
    nodes: list[Node] = field(default_factory=list)
    inputs: dict[Node, "_Unit"] = field(default_factory=dict)
    """The nodes of other units that it uses."""
    users: list["_Unit"] = field(default_factory=list)
    earliest: int = 0
    time: int = -1

    @property
    def is_get(self) -> bool:
        """A word that is in memory already, so that any loop can read it."""
        return self.nodes[0].op == "get" and not (self.loop and self.loop.authored)


def fused(nodes: list[Node], depth: int = 0) -> Body:
    """The body at that depth, from its nodes and those of the loops inside it, in order."""
    if all(node.scope.depth == depth for node in nodes):
        return [nodes]
    units = _units(nodes, depth)
    _set_times(units)
    loops = _loops(units)
    own = [node for node in nodes if node.scope.depth == depth]
    body = _sequence(
        [*own, *_store_for_later(loops, depth)], list(dict.fromkeys(loops.values())), depth
    )
    for item in body:
        if isinstance(item, Loop):
            item.body = fused(item.nodes, depth + 1)
    return body


def _needs(node: Node, depth: int) -> tuple[Node, ...]:
    """Within its own loop's body, a carry is there from the start."""
    return () if node.op == "carry" and node.scope.depth == depth else node.args


def _units(nodes: list[Node], depth: int) -> list[_Unit]:
    """Each comes after those that it uses."""
    homes: dict[Node, _Unit] = {}
    whole: dict[Scope, _Unit] = {}
    for node in nodes:
        loop = node.scope.ancestor(depth + 1) if node.scope.depth > depth else None
        if loop and loop.authored:
            homes[node] = whole.get(loop) or whole.setdefault(loop, _Unit(loop))
        else:
            homes[node] = _Unit(loop)
        homes[node].nodes.append(node)
    for node, unit in homes.items():
        for arg in _needs(node, depth):
            if (source := homes.get(arg, unit)) is not unit and arg not in unit.inputs:
                unit.inputs[arg] = source
                source.users.append(unit)
    return list(dict.fromkeys(reversed(homes.values())))[::-1]


def _set_times(units: list[_Unit]) -> None:
    """What leaves its loop is done as early as it can be, and the rest no later than it must be."""
    for unit in units:
        waits = (each.earliest + bool(each.loop and not unit.loop) for each in unit.inputs.values())
        arrives = unit.nodes[0].number * _TAPE_TIME if unit.nodes[0].op == "recv" else 0
        unit.earliest = max([arrives, *waits])
    by_count = defaultdict(list)
    for unit in reversed(units):
        if unit.loop:
            leaves = unit.nodes[0].op == "recv" or not all(user.loop for user in unit.users)
            later = (user.time for user in unit.users)
            unit.time = unit.earliest if leaves else min(later, default=unit.earliest)
            by_count[unit.loop.count].append(unit)
    for backward in by_count.values():
        computed = [unit for unit in reversed(backward) if not unit.is_get]
        for time in sorted({unit.time for unit in computed}):
            _bring_forward([unit for unit in computed if unit.earliest <= time < unit.time], time)


def _bring_forward(movable: list[_Unit], time: int) -> None:
    """Go on with the work of the loops at `time`, up to where it leaves the fewest values."""
    taken: dict[_Unit, None] = {}
    awaited: dict[Node, int] = {}
    change, least, best = 0, 0, 0
    for unit in movable:
        inputs = {node: each for node, each in unit.inputs.items() if each.loop and not each.is_get}
        here = [node for node, each in inputs.items() if each.time == time or each in taken]
        if not here or any(each.time > time and each not in taken for each in inputs.values()):
            continue
        taken[unit] = None
        change += len(_outputs(unit))
        for node in here:
            if node not in awaited:
                later = {user for user in inputs[node].users if user.time > time}
                awaited[node] = sum(node in user.inputs for user in later)
            awaited[node] -= 1
            change -= not awaited[node]
        if change <= least:
            least, best = change, len(taken)
    for unit in list(taken)[:best]:
        unit.time = time


def _outputs(unit: _Unit) -> set[Node]:
    return {node for user in set(unit.users) for node, each in user.inputs.items() if each is unit}


def _loops(units: list[_Unit]) -> dict[_Unit, Loop]:
    """The loop of each unit that is in one. All the `recv`s at one time share a loop."""
    leaders: dict[object, object] = {}

    def leader(member: object) -> object:
        while (next_up := leaders.get(member, member)) != member:
            leaders[member] = member = leaders.get(next_up, next_up)
        return member

    inside = [unit for unit in units if unit.loop and not unit.is_get]
    for unit in inside:
        shared: list[object] = [node for node, each in unit.inputs.items() if each.loop]
        shared += [
            each
            for each in unit.inputs.values()
            if each.loop and each.time == unit.time and not each.is_get
        ]
        for member in [*shared, "tape"] if unit.nodes[0].op == "recv" else shared:
            leaders[leader((member, unit.time))] = leader((unit, unit.time))
    loops: dict[object, Loop] = {}
    homes = {}
    for unit in inside:
        assert unit.loop is not None
        homes[unit] = loops.setdefault(leader((unit, unit.time)), Loop(unit.loop.count, []))
        homes[unit].nodes += unit.nodes
        homes[unit].nodes += (
            node for node, each in unit.inputs.items() if each.loop and each.is_get
        )
    return homes


def _store_for_later(loops: dict[_Unit, Loop], depth: int) -> list[Node]:
    """Pass each value that one loop makes and another uses through a column. Returns those."""
    gets: dict[Node, Node] = {}
    steps: dict[Loop, Step] = {}
    for unit, loop in loops.items():
        far = [node for node, each in unit.inputs.items() if loops.get(each, loop) is not loop]
        for node in far:
            if node not in gets:
                source, scope, order = loops[unit.inputs[node]], node.scope, node.order + 0.5
                step = steps.setdefault(source, Step(node.step.line))
                column = Node("column", (), scope.ancestor(depth), step, order, source.count)
                column.args = (Node("put", (node,), scope, step, order, 0, scope.counter, column),)
                source.nodes += column.args
                rows = scope.ancestor(depth).child(source.count)
                gets[node] = Node("get", (column,), rows, step, order, 0, scope.counter)
            loop.nodes.append(gets[node])
        if moved := {node: gets[node] for node in far}:
            for node in unit.nodes:
                node.args = tuple(moved.get(arg, arg) for arg in node.args)
    return [get.args[0] for get in gets.values()]


def _sequence(own: list[Node], loops: list[Loop], depth: int) -> Body:
    """In the order of tracing, but with each node or loop after all that it needs."""
    homes: dict[Node, Node | Loop] = {node: node for node in own}
    for loop in loops:
        loop.nodes = in_order(dict.fromkeys(loop.nodes))
        homes.update((node, loop) for node in loop.nodes if node.op != "get")
    needs: dict[Node | Loop, list[Node | Loop]] = {}
    for node in own:
        needs[node] = [homes[arg] for arg in _needs(node, depth) if arg in homes]
    for loop in loops:
        args = (arg for node in loop.nodes for arg in node.args)
        needs[loop] = [*{homes[arg]: 0 for arg in args if arg in homes}.keys() - {loop}]
    tapes = {node.number: loop for loop in loops for node in loop.nodes if node.op == "recv"}
    for before, after in itertools.pairwise(sorted(tapes)):
        needs[tapes[after]].append(tapes[before])

    items = sorted(
        needs, key=lambda item: (item.nodes[-1] if isinstance(item, Loop) else item).order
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
        if isinstance(item, Loop):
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
