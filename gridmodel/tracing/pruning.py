"""Dropping the work that no result needs.

That includes most additions of +0.0, with which every ordered sum starts. Such an addition only
turns -0.0 into +0.0. It can go if its other operand is never -0.0, or if the sign of a zero there
can reach neither a result nor a divisor.
"""

from collections.abc import Iterable

from sutro_check.gridmodel.machine import OPS
from sutro_check.gridmodel.tracing.graph import MINUS_ZERO, ZERO, Node

_VALUE, _BITS = 1, 2
"""What is needed of a node: its value, where a zero may have either sign, or its exact bits."""
_NEED_BITS = OPS.keys() - {"add", "sub", "mul", "div", "select", "copy", "send", "not"}
"""Operations that are not known to give the same value for a zero of either sign."""


def pruned(nodes: list[Node], results: list[Node]) -> list[Node]:
    """The nodes that the results need, in order."""
    unsigned = _never_minus_zero(nodes)
    needs = _needs(results, unsigned)
    nodes = in_order(needs)
    same: dict[Node, Node] = {}
    for node in nodes:
        if (other := _added_to_zero(node)) and (needs[node] == _VALUE or other in unsigned):
            same[node] = same.get(other, other)
    for node in nodes:
        if not same.keys().isdisjoint(node.args):
            node.args = tuple(same.get(arg, arg) for arg in node.args)
    nodes = [node for node in nodes if node not in same]
    return in_order([*nodes, *_handovers(nodes)])


def in_order(nodes: Iterable[Node]) -> list[Node]:
    return sorted(nodes, key=lambda node: node.order)


def _added_to_zero(node: Node) -> Node | None:
    if node.op == "add":
        for zero, other in (node.args, node.args[::-1]):
            if zero.op == "set" and zero.number == ZERO:
                return other
    return None


def _never_minus_zero(nodes: list[Node]) -> set[Node]:
    """The nodes that can't be -0.0.

    A sum is -0.0 only if both its terms are, and a difference only if its first term is.
    """
    found: set[Node] = set()
    for node in nodes:
        op, args = node.op, node.args
        if (
            (op == "add" and (args[0] in found or args[1] in found))
            or (op == "mul" and args[0] is args[1])
            or (op == "sub" and args[0] in found)
            or (op == "select" and args[1] in found and args[2] in found)
            or (op == "set" and node.number != MINUS_ZERO)
        ):
            found.add(node)
    return found


def _needs(results: list[Node], unsigned: set[Node]) -> dict[Node, int]:
    needs = dict.fromkeys(results, _BITS)
    pending = list(results)
    while pending:
        node = pending.pop()
        for arg, need in zip(node.args, _of_arguments(node, needs[node], unsigned), strict=True):
            if needs.get(arg, 0) < need:
                needs[arg] = need
                pending.append(arg)
    return needs


def _of_arguments(node: Node, own: int, unsigned: set[Node]) -> tuple[int, ...]:
    """`_VALUE` or `_BITS` for each argument, given that `own` is needed of the node.

    If one term of a sum is never -0.0, the sign of a zero in the other can't change the sum.
    """
    if node.op in ("lt", "eq"):
        return _VALUE, _VALUE
    if node.op in _NEED_BITS:
        return (_BITS,) * len(node.args)
    if node.op == "div":
        return own, _BITS
    if node.op in ("add", "sub") and _added_to_zero(node) not in unsigned:
        left, right = node.args
        if right.op == "set" and right.number not in (ZERO, MINUS_ZERO):
            return _VALUE, own
        if left in unsigned:
            return own, _VALUE
        if right in unsigned and node.op == "add":
            return _VALUE, own
    return (own,) * len(node.args)


def _handovers(nodes: list[Node]) -> list[Node]:
    """Inserts a copy of each carry's next value that the loop doesn't compute. Returns the copies.

    Such a value is another carry, which is about to be overwritten, or comes from outside the loop.
    """
    copies = []
    for carry in (node for node in nodes if node.op == "carry"):
        put, value = carry.args
        if value is not carry and (value.op == "carry" or value.scope is not carry.scope):
            order = max(carry.order, value.order) + 0.5
            copies.append(Node("copy", (value,), carry.scope, carry.origin, order))
            carry.args = put, copies[-1]
    return copies
