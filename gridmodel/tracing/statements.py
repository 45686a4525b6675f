"""Computing each short-lived value just before it is used.

NumPy finishes one operation on a whole array before it starts the next, which needs a cell for
every word in between. A *statement* is one lasting value together with all that only it needs. Its
inner values take the same few cells, the nearest, again and again.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import TypeAlias

from sutro_check.gridmodel.tracing import fusion
from sutro_check.gridmodel.tracing.graph import PASSIVE, Node
from sutro_check.gridmodel.tracing.staging import every_node

Statement: TypeAlias = list[Node]
"""Instructions in order. Only the last one's value is used outside it."""


@dataclass(eq=False)
class Loop:
    count: int
    body: "Body"
    carries: list[Node]


Body: TypeAlias = list[Statement | Loop]


def statements(body: fusion.Body) -> Body:
    users = defaultdict(list)
    for node in every_node(body):
        for arg in dict.fromkeys(node.args):
            users[arg].append(node)
    return _converted(body, users)


def _converted(body: fusion.Body, users: dict[Node, list[Node]]) -> Body:
    found: Body = []
    for item in body:
        if isinstance(item, fusion.FusedLoop):
            own = (node for run in item.body if isinstance(run, list) for node in run)
            carries = [node for node in own if node.op == "carry"]
            found.append(Loop(item.count, _converted(item.body, users), carries))
        else:
            found += _grouped([node for node in item if node.op not in PASSIVE], users)
    return found


def _grouped(run: list[Node], users: dict[Node, list[Node]]) -> list[Statement]:
    """Groups straight-line code into statements. A node joins the one that holds all its users.

    But one that a single array operation uses twice, as in a broadcast, is a statement by itself.
    That keeps the statements of an array's words alike, so that they can be rolled into a loop.
    """
    owners: dict[Node, Node] = {}
    for node in reversed(run):
        own = users[node]
        if not own and node.op == "set":
            continue
        if not own and node.op == "recv":
            node.op = "skip"
        owner = owners.get(own[0]) if own and node.op not in ("recv", "put") else None
        if owner and len(own) > 1:
            shared = len({user.origin for user in own}) < len(own)
            if shared or any(owners.get(user) is not owner for user in own):
                owner = None
        owners[node] = owner or node
    cells: dict[Node, int] = {}
    for node in run:
        if node in owners:
            inner = (cells[arg] for arg in node.args if owners.get(arg) is owners[node])
            cells[node] = max(
                (n + need for n, need in enumerate(sorted(inner, reverse=True))), default=1
            )
    return [_ordered(node, owners, cells) for node in run if owners.get(node) is node]


def _ordered(last: Node, owners: dict[Node, Node], cells: dict[Node, int]) -> Statement:
    """Depth first, starting with the argument that needs the most cells (Sethi and Ullman)."""
    done: dict[Node, None] = {}
    pending = [last]
    while pending:
        args = [arg for arg in pending[-1].args if owners.get(arg) is last and arg not in done]
        if args:
            pending.append(max(args, key=cells.__getitem__))
        else:
            done[pending.pop()] = None
    return list(done)
