"""One walk over a program's tree, which checks the form of each node and lays the nodes flat."""

from array import array
from dataclasses import dataclass, field

from msgspec import UNSET

from sutro_check.errors import InputError
from sutro_check.gridmodel.machine import OPCODES, OPS, PREDICATES
from sutro_check.gridmodel.serial.nodes import Instruction, Loop, Node, Operand

MAX_DEPTH = 64
MAX_NODES = 4_000_000
MAX_DURATION = 2**60
"""A run must execute fewer instructions, as upstream requires too. Every count then fits int64."""
_TOO_LONG = "a run would execute 2**60 instructions or more, which is the limit"

_FORMS = {
    (name, not op.writes, op.sources, name != "set", predicate): OPCODES[
        str(predicate or "lt") if name == "cmp" else name
    ]
    for name, op in OPS.items()
    for predicate in ((UNSET, *PREDICATES) if name == "cmp" else (UNSET,))
}
"""The opcode for each legal (op, no dst, sources, no imm, predicate): one look-up checks all."""


@dataclass(slots=True)
class Scope:
    """A loop, or the program's own body."""

    parent: int
    variables: tuple[str, ...]
    """The enclosing loops' variables, and last its own."""
    start: int
    passes: int
    executions: int
    """How often an instruction directly inside it runs, in the whole program."""
    first: int
    end: int = 0
    """It holds the instructions from `first` up to `end`."""
    period: int = 0
    """The instructions that one pass executes."""


@dataclass
class Outline:
    """The instructions in the order written. A time is a number of instructions executed."""

    loop_time: int
    scopes: list[Scope] = field(default_factory=lambda: [Scope(0, (), 0, 1, 1, 0)])
    instructions: list[Instruction] = field(default_factory=list)
    operands: list[Operand] = field(default_factory=list)
    """Each instruction's sources, and then its destination."""
    opcodes: "array[int]" = field(default_factory=lambda: array("q"))
    scope_of: "array[int]" = field(default_factory=lambda: array("q"))
    """The innermost scope of each instruction."""
    times: "array[int]" = field(default_factory=lambda: array("q"))
    """When each instruction first runs."""


def outline(body: tuple[Node, ...], loop_time: int = 0) -> Outline:
    """Flattens a body. An instruction takes one unit of time, and entering a loop `loop_time`."""
    result = Outline(loop_time)
    _walk(result, body, 0, 0, "")
    if result.scopes[0].period >= MAX_DURATION:
        raise InputError(f"body: {_TOO_LONG}")
    require_nodes(len(result.instructions) + len(result.scopes) - 1)
    return result


def require_nodes(nodes: int) -> None:
    if nodes > MAX_NODES:
        raise InputError(
            f"the program has {nodes:,} instructions and loops, and the limit is {MAX_NODES:,}; "
            "write repeated code as a loop"
        )


def _walk(result: Outline, body: tuple[Node, ...], number: int, began: int, prefix: str) -> None:
    scope, now = result.scopes[number], began
    instructions, opcodes, times = result.instructions, result.opcodes, result.times
    operands, scope_of = result.operands, result.scope_of
    for position, node in enumerate(body):
        if isinstance(node, Instruction):
            sources, dst = node.src or (), node.dst
            form = (node.op, dst is UNSET, len(sources), node.imm is UNSET, node.predicate)
            try:
                opcodes.append(_FORMS[form])
            except KeyError:
                raise InputError(f"{prefix}body[{position}].{_fault(node)}") from None
            instructions.append(node)
            operands += sources
            if dst is not UNSET:
                operands.append(dst)
            scope_of.append(number)
            times.append(now)
            now += 1
        else:
            inside = f"{prefix}body[{position}]."
            _check_loop(node, scope, inside)
            # Only a loop with nothing to execute can be legal and have more passes than the limit.
            passes = min(node.count, MAX_DURATION) if scope.executions else 0
            executions = min(scope.executions * passes, MAX_DURATION)
            variables = (*scope.variables, node.loop)
            inner = Scope(number, variables, node.start or 0, passes, executions, len(times))
            result.scopes.append(inner)
            now += result.loop_time
            _walk(result, node.body, len(result.scopes) - 1, now, inside)
            now += inner.passes * inner.period
            if now >= MAX_DURATION:
                raise InputError(f"{inside}count: {_TOO_LONG}")
    scope.end, scope.period = len(times), now - began


def _check_loop(loop: Loop, around: Scope, prefix: str) -> None:
    if len(around.variables) == MAX_DEPTH:
        raise InputError(f"{prefix}loop: loops nest more than {MAX_DEPTH} deep")
    if loop.loop in around.variables:
        raise InputError(f"{prefix}loop: {loop.loop!r:.80} is already an enclosing loop's variable")
    if loop.count < 0:
        raise InputError(f"{prefix}count: a count can't be negative")


def _fault(node: Instruction) -> str:
    """The key that makes an instruction's form illegal, and why."""
    if (op := OPS.get(node.op)) is None:
        return f"op: there is no instruction {node.op!r:.80}; the instructions are {', '.join(OPS)}"
    if op.writes == (node.dst is UNSET):
        return f"dst: {node.op} {'needs a' if op.writes else 'has no'} destination"
    if len(node.src or ()) != op.sources:
        return f"src: {node.op} takes {op.sources} source(s), not {len(node.src or ())}"
    if (node.op == "set") == (node.imm is UNSET):
        return "imm: set needs a literal, and no other instruction has one"
    if node.op != "cmp":
        return "predicate: only cmp has a predicate"
    return f"predicate: {node.predicate!r:.80} is not one of {', '.join(PREDICATES)}"
