"""Dropping the work that no result needs."""

from collections.abc import Iterable

from sutro_check.gridmodel.tracing.graph import MINUS_ZERO, ZERO, Node

_VALUE, _BITS = 1, 2
"""How much of a node matters: all but the sign of a zero, or that too."""


def pruned(results: list[Node]) -> list[Node]:
    """The nodes that the results need, in order.

    An ordered sum starts from +0.0, and adding that only turns -0.0 into +0.0. So the addition is
    dropped wherever the sign of a zero can reach neither a result nor a divisor.
    """
    needs = _needs(results)
    nodes = in_order(needs)
    same: dict[Node, Node] = {}
    for node in nodes:
        if node.op == "add" and needs[node] == _VALUE:
            for zero, other in (node.args, node.args[::-1]):
                if zero.op == "set" and zero.number == ZERO:
                    same[node] = same.get(other, other)
    for node in nodes:
        if not same.keys().isdisjoint(node.args):
            node.args = tuple(same.get(arg, arg) for arg in node.args)
    nodes = [node for node in nodes if node not in same]
    return in_order([*nodes, *_guards(nodes)])


def in_order(nodes: Iterable[Node]) -> list[Node]:
    return sorted(nodes, key=lambda node: node.order)


def _needs(results: list[Node]) -> dict[Node, int]:
    needs = dict.fromkeys(results, _BITS)
    pending = list(results)
    while pending:
        node = pending.pop()
        for place, arg in enumerate(node.args):
            need = _need_of(node, place, needs[node])
            if needs.get(arg, 0) < need:
                needs[arg] = need
                pending.append(arg)
    return needs


def _need_of(node: Node, place: int, own: int) -> int:
    if node.op in ("lt", "eq"):
        return _VALUE
    if node.op == "div" and place == 1:
        return _BITS
    if node.op in ("add", "sub") and (other := node.args[1 - place]).op == "set":
        hides = other.number not in (ZERO, MINUS_ZERO) or (node.op, other.number) == ("add", ZERO)
        return _VALUE if hides else own
    return own


def _guards(nodes: list[Node]) -> list[Node]:
    """A carry whose next value is another carry takes a copy, as that one is about to change."""
    copies = []
    for node in nodes:
        if node.op == "carry" and (value := node.args[1]).op == "carry" and value is not node:
            order = max(node.order, value.order) + 0.5
            copies.append(Node("copy", (value,), node.scope, node.step, order))
            node.args = node.args[0], copies[-1]
    return copies
