"""Deciding when each piece of a body's work is done.

A body's *units* are its own nodes, each node of its work on rows, and each of the author's loops as
a whole. A unit's *time* counts the loops that must end before it. A value that one loop makes and a
later one uses has to wait in memory, so times are chosen to leave the fewest such values.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from sutro_check.gridmodel.tracing.graph import Node, Scope

_TAPE_TIME = 2**32
"""The time between stretches of the tape.

It is so large that all the work that needs only earlier stretches is done before the next one.
"""


@dataclass(eq=False, slots=True)
class Unit:
    loop: Scope | None
    """None for a node of the body itself."""
    nodes: list[Node] = field(default_factory=list)
    inputs: dict[Node, "Unit"] = field(default_factory=dict)
    """The nodes of other units that it uses."""
    users: list["Unit"] = field(default_factory=list)
    earliest: int = 0
    time: int = -1

    @property
    def is_get(self) -> bool:
        """Whether it only names a word that is in memory already, which any loop can read."""
        return self.nodes[0].op == "get" and not (self.loop and self.loop.authored)


def timed_units(nodes: list[Node], depth: int) -> list[Unit]:
    """The units of the body at that depth, each after those that it uses."""
    units = _units(nodes, depth)
    _set_times(units)
    return units


def needs_of(node: Node, depth: int) -> tuple[Node, ...]:
    """The nodes that must come before this one. A carry needs none inside its own loop's body."""
    return () if node.op == "carry" and node.scope.depth == depth else node.args


def _units(nodes: list[Node], depth: int) -> list[Unit]:
    unit_of: dict[Node, Unit] = {}
    whole: dict[Scope, Unit] = {}
    for node in nodes:
        loop = node.scope.ancestor(depth + 1) if node.scope.depth > depth else None
        if loop and loop.authored:
            unit_of[node] = whole.get(loop) or whole.setdefault(loop, Unit(loop))
        else:
            unit_of[node] = Unit(loop)
        unit_of[node].nodes.append(node)
    for node, unit in unit_of.items():
        for arg in needs_of(node, depth):
            if (source := unit_of.get(arg, unit)) is not unit and arg not in unit.inputs:
                unit.inputs[arg] = source
                source.users.append(unit)
    return list(dict.fromkeys(reversed(unit_of.values())))[::-1]  # a loop ranks by its last node


def _set_times(units: list[Unit]) -> None:
    """Sets each looped unit's time.

    A `recv`, or a unit whose value is used outside the loops, runs as early as it can. Any other
    runs with its first user, unless `_bring_forward` moves it.
    """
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


def _bring_forward(movable: list[Unit], time: int) -> None:
    """Moves some of `movable`, in order, into the loops at `time`.

    It stops where the fewest values must be stored for later loops. `change` is the change in that
    number so far. Moving a unit adds its outputs, and removes each input that no other later unit
    uses.
    """
    taken: dict[Unit, None] = {}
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


def _outputs(unit: Unit) -> set[Node]:
    return {node for user in set(unit.users) for node, each in user.inputs.items() if each is unit}
