"""The rules of a parallel schedule, enforced by playing it cycle by cycle.

This shares nothing with the scheduler, and uses no formula for an access's length: each access
in flight takes one step a cycle, and claims what that step needs.
"""

from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np

from sutro_check.base.arrays import Array, Uint32s
from sutro_check.base.jit import jit
from sutro_check.errors import InputError
from sutro_check.gridmodel.machine import COLUMNS, ROWS
from sutro_check.gridmodel.parallel.listing import (
    DESTINATION,
    OP_NAMES,
    RECV,
    SEND,
    SLOTS,
    USES_SLOT,
    Listing,
)


class _Rule(IntEnum):
    """The rules. The first eight also name a tile's resources, which serve one access a cycle."""

    LINK_LEFT = 0
    LINK_RIGHT = 1
    LINK_DOWN = 2
    LINK_UP = 3
    PORT_IN = 4
    PORT_OUT = 5
    MEMORY = 6
    PENDING_WRITE = 7
    OUTSTANDING = 8
    ONE_INSTRUCTION = 9
    SLOT_ORDER = 10
    RACE = 11
    UNWRITTEN = 12
    TAPE_ORDER = 13


_CLASH = ", and both {other} and {one} need it"
_MESSAGES = {
    _Rule.LINK_LEFT: "the link left from tile {tile} carries one word a cycle" + _CLASH,
    _Rule.LINK_RIGHT: "the link right from tile {tile} carries one word a cycle" + _CLASH,
    _Rule.LINK_DOWN: "the link down from tile {tile} carries one word a cycle" + _CLASH,
    _Rule.LINK_UP: "the link up from tile {tile} carries one word a cycle" + _CLASH,
    _Rule.PORT_IN: "port {port} lets in one word a cycle" + _CLASH,
    _Rule.PORT_OUT: "port {port} lets out one word a cycle" + _CLASH,
    _Rule.MEMORY: "the memory of tile {tile} serves one access a cycle" + _CLASH,
    _Rule.PENDING_WRITE: "tile {tile} has room for one pending write" + _CLASH,
    _Rule.OUTSTANDING: "processor {tile} starts {one} while {other} is outstanding",
    _Rule.ONE_INSTRUCTION: "processor {tile} starts {one} when {other} should come next",
    _Rule.SLOT_ORDER: "processor {tile} starts {one} before {other}",
    _Rule.RACE: "a race on {word}: {one} overlaps {other}",
    _Rule.UNWRITTEN: "{word} is unwritten when {one} starts",
    _Rule.TAPE_ORDER: "port {port}'s words are out of order: {one} crosses it after {other}",
}

_NONE = -1
_READ, _WRITE, _RECV, _SEND = range(4)
_FLIGHT = np.dtype(
    [(name, np.int64) for name in ("access", "word", "kind", "age", "i", "j", "to_i", "to_j")]
)
# The state is in NumPy records, because numba would count references to arrays in every call.
_Record: TypeAlias = Any
_WORD = np.dtype([("readers", np.int16), ("writing", np.bool_), ("written", np.bool_)])
_CHIP = np.dtype(
    [
        # By row, column and resource: the last cycle in which it was used, and by which access.
        ("claims", np.int64, (ROWS, COLUMNS, int(_Rule.OUTSTANDING), 2)),
        # By processor: its access in flight, and the next access of the instruction it has begun.
        ("outstanding", np.int64, (ROWS, COLUMNS)),
        ("due", np.int64, (ROWS, COLUMNS)),
        # By port, in and out: the last access to cross it.
        ("last_on_tape", np.int64, (COLUMNS, 2)),
        # The first broken rule: which, the cycle, the column, the row and the two accesses.
        ("fault", np.int64, (6,)),
    ]
)


def replay(listing: Listing, order: Uint32s) -> int:
    """The cycle at which the last access ends. Raises if the schedule breaks a rule.

    The listing must be well formed, and `order` its accesses by start cycle.
    """
    chip = np.full(1, _NONE, _CHIP)[0]
    words = np.zeros(len(listing.tiles), _WORD)
    flights = np.empty(ROWS * COLUMNS + 1, _FLIGHT)  # one for each processor, and one refused
    operands, starts = listing.operands.ravel(), listing.starts.ravel()
    program = starts, operands, listing.ops, listing.processors, listing.tiles
    cycles = _play(chip, words, flights, order, *program)
    rule, cycle, i, j, one, other = chip["fault"].tolist()
    if rule == _NONE:
        return cycles
    word = operands[one]
    cell, home = (tuple(pairs[word].tolist()) for pairs in (listing.cells, listing.tiles))
    message = _MESSAGES[_Rule(rule)].format(
        tile=(i, j),
        port=i,
        word=f"word {word} (cell {cell} of tile {home})",
        one=_describe(listing, one),
        other=_describe(listing, other),
    )
    raise InputError(f"cycle {cycle}: {message}")


def _describe(listing: Listing, access: int) -> str:
    n, slot = divmod(access, SLOTS)
    operand = "dst" if slot == DESTINATION else f"src[{slot}]"
    processor = tuple(listing.processors[n].tolist())
    return f"{operand} of instruction {n} ({OP_NAMES[listing.ops[n]]} on {processor})"


@jit
def _refuse(chip: _Record, rule: _Rule, cycle: int, i: int, j: int, one: int, other: int) -> None:
    if chip["fault"][0] == _NONE:
        for place, value in enumerate((rule.value, cycle, i, j, one, other)):
            chip["fault"][place] = value


@jit
def _claim(chip: _Record, resource: _Rule, cycle: int, i: int, j: int, access: int) -> None:
    if chip["claims"][j, i, resource.value, 0] == cycle:
        _refuse(chip, resource, cycle, i, j, access, chip["claims"][j, i, resource.value, 1])
    chip["claims"][j, i, resource.value, 0] = cycle
    chip["claims"][j, i, resource.value, 1] = access


@jit
def _stop(flight: _Record, links: int) -> tuple[int, int]:
    """The tile that many links along the route: along the row first, and then the column."""
    across, up = flight["to_i"] - flight["i"], flight["to_j"] - flight["j"]
    sideways = min(links, abs(across))
    return flight["i"] + np.sign(across) * sideways, flight["j"] + np.sign(up) * (links - sideways)


@jit
def _cross(
    chip: _Record, cycle: int, source: tuple[int, int], target: tuple[int, int], access: int
) -> None:
    if source[1] == target[1]:
        link = _Rule.LINK_RIGHT if source[0] < target[0] else _Rule.LINK_LEFT
    else:
        link = _Rule.LINK_UP if source[1] < target[1] else _Rule.LINK_DOWN
    _claim(chip, link, cycle, source[0], source[1], access)


@jit
def _cross_port(chip: _Record, cycle: int, i: int, way: int, access: int) -> None:
    _claim(chip, _Rule.PORT_OUT if way else _Rule.PORT_IN, cycle, i, 0, access)
    if access < chip["last_on_tape"][i, way]:
        _refuse(chip, _Rule.TAPE_ORDER, cycle, i, 0, access, chip["last_on_tape"][i, way])
    chip["last_on_tape"][i, way] = access


@jit
def _step(chip: _Record, flight: _Record, cycle: int) -> bool:
    """Claim what the access needs in this cycle. Returns whether that was its last."""
    access, kind, age = flight["access"], flight["kind"], flight["age"]
    i, j = flight["to_i"], flight["to_j"]
    links = abs(i - flight["i"]) + abs(j - flight["j"])
    if kind == _RECV:
        at_memory = last = j + 1
        if age == 0:
            _cross_port(chip, cycle, i, 0, access)
        elif age < last:
            _cross(chip, cycle, (i, age - 1), (i, age), access)
    elif kind == _SEND:
        at_memory, last = 0, j + 1
        if age == last:
            _cross_port(chip, cycle, i, 1, access)
        elif age > 0:
            _cross(chip, cycle, (i, j - age + 1), (i, j - age), access)
    elif kind == _READ or links == 0:
        at_memory, last = links, 2 * links
        if age < links:
            _cross(chip, cycle, _stop(flight, age), _stop(flight, age + 1), access)
        elif age > links:
            _cross(chip, cycle, _stop(flight, last - age + 1), _stop(flight, last - age), access)
    else:
        at_memory = last = links + 1
        for link in (age - 1, age):  # the data follows the address, one link behind
            if 0 <= link < links:
                _cross(chip, cycle, _stop(flight, link), _stop(flight, link + 1), access)
        if age >= links:
            _claim(chip, _Rule.PENDING_WRITE, cycle, i, j, access)
    if age == at_memory:
        _claim(chip, _Rule.MEMORY, cycle, i, j, access)
    flight["age"] += 1
    return bool(age == last)


@jit
def _next_access(op: int, access: int, slot: int) -> int:
    """The instruction's first access from that slot on."""
    for later in range(slot, SLOTS):
        if USES_SLOT[op, later]:
            return access - access % SLOTS + later
    return _NONE


@jit
def _issue(chip: _Record, flight: _Record, op: int, cycle: int) -> None:
    """Starts an access. Checks that the processor is idle, and that this access is its next."""
    access, i, j = flight["access"], flight["i"], flight["j"]
    if chip["outstanding"][j, i] != _NONE:
        _refuse(chip, _Rule.OUTSTANDING, cycle, i, j, access, chip["outstanding"][j, i])
    due = chip["due"][j, i]
    if due == _NONE:
        due = _next_access(op, access, 0)
    if access != due:
        rule = _Rule.SLOT_ORDER if access // SLOTS == due // SLOTS else _Rule.ONE_INSTRUCTION
        _refuse(chip, rule, cycle, i, j, access, due)
    chip["outstanding"][j, i] = access
    chip["due"][j, i] = _next_access(op, access, access % SLOTS + 1)


@jit
def _land(chip: _Record, flight: _Record, word: _Record) -> None:
    chip["outstanding"][flight["j"], flight["i"]] = _NONE
    if flight["access"] % SLOTS == DESTINATION:
        word["writing"], word["written"] = False, True
    else:
        word["readers"] -= 1


@jit
def _play(
    chip: _Record,
    words: Array,
    flights: Array,
    order: Uint32s,
    starts: Uint32s,
    operands: Uint32s,
    ops: Array,
    processors: Array,
    tiles: Array,
) -> int:
    cycle = flying = issued = 0
    while (issued < len(order) or flying) and chip["fault"][0] == _NONE:
        if not flying:
            cycle = starts[order[issued]]
        while issued < len(order) and starts[order[issued]] == cycle:
            flight = flights[flying]
            flight["access"], flight["word"] = order[issued], operands[order[issued]]
            access, word = flight["access"], flight["word"]
            n, flight["age"] = access // SLOTS, 0
            flight["i"], flight["j"] = processors[n, 0], processors[n, 1]
            flight["to_i"], flight["to_j"] = tiles[word, 0], tiles[word, 1]
            if ops[n] in (RECV, SEND):
                flight["kind"] = _RECV if ops[n] == RECV else _SEND
            else:
                flight["kind"] = _WRITE if access % SLOTS == DESTINATION else _READ
            _issue(chip, flight, ops[n], cycle)
            state, writes = words[word], access % SLOTS == DESTINATION
            if state["writing"] or (writes and state["readers"]):
                rival = 0
                while flights[rival]["word"] != word:
                    rival += 1
                _refuse(chip, _Rule.RACE, cycle, _NONE, _NONE, access, flights[rival]["access"])
            if not (writes or state["written"]):
                _refuse(chip, _Rule.UNWRITTEN, cycle, _NONE, _NONE, access, access)
            state["writing"] = writes
            state["readers"] += not writes
            if chip["fault"][0] != _NONE:
                return cycle
            flying, issued = flying + 1, issued + 1
        kept = 0
        for index in range(flying):
            if _step(chip, flights[index], cycle):
                _land(chip, flights[index], words[flights[index]["word"]])
            else:
                flights[kept] = flights[index]
                kept += 1
        cycle, flying = cycle + 1, kept
    return cycle
