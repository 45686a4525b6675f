"""Turning repeated instructions back into loops, and writing them as a listing.

This changes no instruction and no address: it only makes the file small. A piece of code is split
into its *form*, which is all but its addresses, and those. Pieces that repeat a form, with each
address moving by a fixed step, become a loop. Whole statements are rolled first, as their repeats
are the longest, and then the instructions inside them.
"""

import operator
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from msgspec import UNSET

from sutro_check.gridmodel.serial import nodes
from sutro_check.gridmodel.tracing import cells

SCRATCH = "(scratch)"
PERIODS_TRIED = 24
"""How many later pieces of the same form are tried as the start of a loop's second pass."""

_MACHINE_OPS = {"put": "copy", "skip": "recv", "lt": "cmp", "eq": "cmp", "not": "cmp"}


class _Instruction(NamedTuple):
    op: str
    bits: int | None
    line: str
    regions: tuple[str, ...]
    strides: tuple[tuple[int, ...], ...]
    """For each operand, a stride for each loop around it, from the outermost."""


class _Repeat(NamedTuple):
    passes: int | None
    """None for a statement, which is no loop."""
    body: "tuple[_Form, ...]"
    operands: int


_Form: TypeAlias = _Instruction | _Repeat


class _Code(NamedTuple):
    form: _Form
    addresses: list[int]


def listed(body: cells.Body) -> tuple[tuple[nodes.Node, ...], tuple[str, ...]]:
    """The listing's body, and each instruction's source line."""
    lines: list[str] = []
    pieces = _rolled_inside(_statements(body, 0), 0)
    addresses = (address for piece in pieces for address in piece.addresses)
    return tuple(_written(piece.form, addresses, 0, lines) for piece in pieces), tuple(lines)


def _statements(body: cells.Body, depth: int) -> list[_Code]:
    pieces = [
        _repeat(item.passes, _statements(item.body, depth + 1))
        if isinstance(item, cells.Loop)
        else _repeat(None, [_piece(instruction, depth) for instruction in item])
        for item in body
    ]
    return _rolled(pieces, depth, least=3)


def _piece(instruction: cells.Instruction, depth: int) -> _Code:
    node, words = instruction
    form = _Instruction(
        node.op,
        node.number if node.op == "set" else None,
        node.origin.line,
        tuple(word.block.region or SCRATCH for word in words),
        tuple((word.place.strides + (0,) * depth)[:depth] for word in words),
    )
    return _Code(form, [word.block.address + word.place.offset for word in words])


def _repeat(passes: int | None, pieces: list[_Code]) -> _Code:
    addresses = [address for piece in pieces for address in piece.addresses]
    return _Code(_Repeat(passes, tuple(piece.form for piece in pieces), len(addresses)), addresses)


def _parts(piece: _Code) -> list[_Code]:
    assert isinstance(piece.form, _Repeat)
    parts, at = [], 0
    for form in piece.form.body:
        size = form.operands if isinstance(form, _Repeat) else len(form.regions)
        parts.append(_Code(form, piece.addresses[at : at + size]))
        at += size
    return parts


def _rolled_inside(pieces: list[_Code], depth: int) -> list[_Code]:
    """With every statement opened into its instructions, and those rolled."""
    opened = []
    for piece in _rolled(pieces, depth, least=2):
        if isinstance(piece.form, _Repeat) and piece.form.passes:
            opened.append(_repeat(piece.form.passes, _rolled_inside(_parts(piece), depth + 1)))
        else:
            opened += _parts(piece)
    return _rolled(opened, depth, least=3)


def _rolled(pieces: list[_Code], depth: int, least: int) -> list[_Code]:
    """Loops of at least `least` passes, then loops of those loops, and so on."""
    while len(shorter := list(_roll_once(pieces, depth, least))) < len(pieces):
        pieces = shorter
    return pieces


def _roll_once(pieces: list[_Code], depth: int, least: int) -> Iterator[_Code]:
    """From left to right, take the loop that covers the most pieces."""
    numbers: dict[_Form, int] = {}
    forms = [numbers.setdefault(piece.form, len(numbers)) for piece in pieces]
    places, ranks = defaultdict(list), []
    for at, form in enumerate(forms):
        places[form].append(at)
        ranks.append(len(places[form]))

    at = 0
    while at < len(pieces):
        period, passes = 1, 1
        for again in places[forms[at]][ranks[at] : ranks[at] + PERIODS_TRIED]:
            gap = again - at
            if gap < period * passes and gap % period == 0:
                continue  # a multiple of the best period, inside its loop, reaches no further
            count = _passes(pieces, forms, at, gap)
            if count >= least and count * gap > passes * period:
                period, passes = gap, count
        if passes == 1:
            yield pieces[at]
        else:
            first, second = (_repeat(None, pieces[n : n + period]) for n in (at, at + period))
            strides = map(operator.sub, second.addresses, first.addresses)
            body = tuple(_moving(piece.form, strides, depth) for piece in pieces[at : at + period])
            yield _Code(_Repeat(passes, body, len(first.addresses)), first.addresses)
        at += period * passes


def _passes(pieces: list[_Code], forms: list[int], start: int, period: int) -> int:
    """How many times the pieces from `start` repeat with that period."""
    at, third_pass = start + period, start + 2 * period
    while at < len(forms) and forms[at] == forms[at - period]:
        if at >= third_pass:
            last = pieces[at - period].addresses
            step = map(operator.sub, last, pieces[at - 2 * period].addresses)
            if list(map(operator.add, last, step)) != pieces[at].addresses:
                break
        at += 1
    return (at - start) // period


def _moving(form: _Form, strides: Iterator[int], depth: int) -> _Form:
    """The form inside one more loop, at that depth, which moves its operands by the strides."""
    if isinstance(form, _Repeat):
        return form._replace(body=tuple(_moving(inner, strides, depth) for inner in form.body))
    return form._replace(
        strides=tuple((*own[:depth], next(strides), *own[depth:]) for own in form.strides)
    )


def _written(form: _Form, addresses: Iterator[int], depth: int, lines: list[str]) -> nodes.Node:
    if isinstance(form, _Repeat):
        body = tuple(_written(inner, addresses, depth + 1, lines) for inner in form.body)
        return nodes.Loop(f"i{depth}", form.passes or 1, body, start=0)
    lines.append(form.line)
    operands = tuple(
        nodes.Operand(
            region, next(addresses), {f"i{n}": step for n, step in enumerate(own) if step}
        )
        for region, own in zip(form.regions, form.strides, strict=True)
    )
    if form.op == "send":
        return nodes.Instruction("send", src=operands)
    if form.bits is not None:
        return nodes.Instruction("set", operands[0], imm=form.bits)
    predicate = "eq" if form.op in ("eq", "not") else UNSET
    op = _MACHINE_OPS.get(form.op, form.op)
    return nodes.Instruction(op, operands[0], operands[1:], predicate=predicate)
