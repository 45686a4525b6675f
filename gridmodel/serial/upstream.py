"""Whether upstream's scorer accepts a valid program.

That scorer wants every key written out, and has no bit operations. It also limits its own proof
that words are written before they are read. It *walks* the program in order, one step for each
instruction and each loop that it meets, until every word has been written. It walks a loop just
once if the loop's variable moves no address. It refuses a program whose walk is too long.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from msgspec import UNSET, structs

from sutro_check.base.arrays import Array
from sutro_check.gridmodel.machine import UPSTREAM_OPS
from sutro_check.gridmodel.serial import nodes, proof
from sutro_check.gridmodel.serial.nodes import Instruction, Loop, Node
from sutro_check.gridmodel.serial.table import ProgramTable, tabulate

SPARE_STEPS = 100_000
"""The walk may take this many steps, and two more for each word."""
_MAX_COUNT = 2**62 - 1
_REMEDY = "`sutro-check grid tune` mends this"


def refusal(table: ProgramTable) -> str | None:
    """Why upstream's scorer refuses the program, or None if it accepts it."""
    return next(_refusals(table), None)


def _refusals(table: ProgramTable) -> Iterator[str]:
    listing = table.listing
    if (number := first_unknown_operation(table)) is not None:
        op = table.outline.instructions[number].op
        yield f"{table.place(number)}: it has no `{op}` instruction"
    if not listing.regions:
        yield "it needs at least one region"
    for region in listing.regions:
        if not region.name:
            yield "it needs every region to have a name"
        if not region.words:
            yield f"it takes no empty region, and {region.name!r:.80} is one; {_REMEDY}"
    for node in nodes.walk(listing.body):
        if isinstance(node, Loop) and (not node.loop or node.count > _MAX_COUNT):
            place = nodes.path(listing.body, node)
            yield f"{place}: it needs a named loop, of fewer than 2**62 passes"
        if not is_complete(node):
            yield f"{nodes.path(listing.body, node)}: it wants every key written out; {_REMEDY}"
    if "metadata" not in listing.notes:
        yield f'it needs the top-level key "metadata"; {_REMEDY}'
    if (walk := long_walk(table)) and (late := walk.late()).any():
        yield (
            f"its proof of initialisation gives up after {walk.limit:,} steps, when "
            f"{np.count_nonzero(late):,} of the {table.words:,} words are still unwritten, such as "
            f"{table.word_name(int(late.argmax()))}; {_REMEDY}"
        )


def first_unknown_operation(table: ProgramTable) -> int | None:
    """The number of the first instruction that upstream lacks, even in a loop that never runs."""
    instructions = enumerate(table.outline.instructions)
    return next((number for number, node in instructions if node.op not in UPSTREAM_OPS), None)


def is_complete(node: Node) -> bool:
    """Whether the node has just the keys that upstream's scorer wants."""
    if isinstance(node, Loop):
        return node.start is not UNSET
    for operand in node.operands:
        if operand.offset is UNSET or operand.coefficients is UNSET:
            return False
    return (node.src is UNSET) == (node.op == "set")


@dataclass(frozen=True, eq=False)
class Walk:
    """A walk that would pass its limit if it did not stop when every word is written."""

    limit: int
    steps: int
    """How far it was followed: a little past the limit."""
    first_writes: Array
    """For each word, the steps left when it is first written, that one included; 0 for never."""

    def late(self, delay: int = 0) -> Array:
        """Which words are unwritten at the limit, if `delay` steps are put before the program."""
        return self.first_writes <= self.steps - self.limit + delay


def long_walk(table: ProgramTable) -> Walk | None:
    """None if the whole program can be walked within the limit."""
    limit = 2 * table.words + SPARE_STEPS
    body, steps = _walked(table.listing.body, limit)
    if steps <= limit:
        return None
    walked = tabulate(replace(table.listing, body=body, lines=()), loop_time=1)
    return Walk(limit, steps, proof.first_writes(walked)[: table.words])


def _walked(body: tuple[Node, ...], limit: int) -> tuple[tuple[Node, ...], int]:
    """The part of a body that the walk covers until it has passed the limit, and its steps."""
    covered: list[Node] = []
    steps = 0
    for node in body:
        if steps > limit:
            break
        steps += 1
        if isinstance(node, Instruction):
            covered.append(node)
            continue
        inner, period = _walked(node.body if node.count else (), limit - steps)
        moves = period and _moves_an_address(node)
        passes = min(node.count, (limit - steps) // period + 1 if moves else 1)
        covered.append(structs.replace(node, count=passes, body=inner))
        steps += passes * period
    return tuple(covered), steps


def _moves_an_address(loop: Loop) -> bool:
    return any(
        operand.coefficients and operand.coefficients.get(loop.loop)
        for node in nodes.walk(loop.body)
        if isinstance(node, Instruction)
        for operand in node.operands
    )
