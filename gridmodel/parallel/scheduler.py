"""Giving every access a start cycle, with the same results as running instructions one by one.

Instructions are booked in the order listed. Each starts at the earliest time when those that it
depends on have ended, and its processor, links and memories are free. An access waits at its
issuer until its whole route is free, so no word ever waits in the mesh. An instruction listed late
may fill a gap left by earlier ones, so the critical path should come first.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from sutro_check.base.arrays import Array, Ints, Uint32s
from sutro_check.base.jit import jit
from sutro_check.errors import InputError
from sutro_check.gridmodel.machine import COLUMNS, ROWS
from sutro_check.gridmodel.parallel.listing import DESTINATION, RECV, SEND, SLOTS, USES_SLOT

# Resource `_KINDS * tile + kind`. A link belongs to the tile that it leaves, so a port's way out
# is its bottom tile's link down. `kind ^ 1` is the opposite direction.
_RIGHT, _LEFT, _UP, _DOWN, _MEMORY, _PENDING_WRITE, _PROCESSOR, _PORT_IN = range(8)
_KINDS = 8
_LONGEST_ACCESS = 2 * (COLUMNS + ROWS)
"""A bound on the cycles that one access takes, and on the resources that it books."""
_LOOK_BACK_CYCLES = 2048
"""How far back the scheduler looks for a gap in a processor's time. This keeps its work linear."""

_Calendar: TypeAlias = Array
"""The cycles in which each resource is booked.

It is a hash table, since a long schedule on a large chip leaves nearly all resources idle. A row
holds a key, which names a resource and 64 cycles, and a bit for each of them. Key 0 marks a vacant
row.
"""
_FIRST_CALENDAR_ROWS = 2**14
"""The calendar's first size. Half of it must have room for any one instruction's bookings."""
MAX_CALENDAR_ROWS = 2**27
"""The calendar's largest size, 2 GiB.

At most half its rows are filled, and every 64 cycles take a row, so starts stay under 2**32.
"""


class _Clocks(NamedTuple):
    """When the instructions booked so far finish with each word, and with each processor."""

    written: Ints
    read: Ints
    processor: Ints
    port: Ints
    """For each column, in and out: the cycle after its last word crossed the port."""


def schedule(homes: Ints, processors: Ints, ops: Array, operands: Uint32s) -> Uint32s:
    """The start cycles. `homes` and `processors` are the words' and instructions' tile numbers."""
    sizes = len(homes), len(homes), ROWS * COLUMNS, (COLUMNS, 2)
    clocks = _Clocks(*(np.zeros(size, np.int64) for size in sizes))
    starts = np.zeros(operands.shape, np.uint32)
    done = _book_all(homes, processors, ops, operands, starts, clocks, MAX_CALENDAR_ROWS)
    if done < len(ops):
        raise InputError(
            f"the scheduler's calendar is full at instruction {done:,} of {len(ops):,}: "
            "keep words nearer to the processors that use them, or use fewer instructions"
        )
    return starts


@jit
def _key(resource: int, cycle: int) -> np.uint64:
    return np.uint64((1 + (cycle >> 6)) << 32 | resource)


@jit
def _find(calendar: _Calendar, key: np.uint64) -> int:
    """The key's row, or the vacant one that it would take.

    The 256 resources of 32 tiles in a row hash alike, so that they stay together in the cache.
    """
    mixed = np.int64((key >> np.uint64(8)) * np.uint64(0x9E37_79B9_7F4A_7C15) >> np.uint64(32))
    mask = len(calendar) - 1
    row = (mixed + np.int64(key & np.uint64(255))) & mask
    while calendar[row, 0] and calendar[row, 0] != key:
        row = (row + (mixed >> 8 | 1)) & mask  # an odd stride visits every row
    return int(row)


@jit
def _doubled(calendar: _Calendar) -> _Calendar:
    larger = np.zeros((2 * len(calendar), 2), np.uint64)
    for old in range(len(calendar)):
        if calendar[old, 0]:
            new = _find(larger, calendar[old, 0])
            larger[new, 0], larger[new, 1] = calendar[old, 0], calendar[old, 1]
    return larger


@jit
def _window(calendar: _Calendar, resource: int, cycle: int) -> np.uint64:
    """The resource's bookings for 64 cycles from this one, which is the lowest bit."""
    shift = np.uint64(cycle & 63)
    low = calendar[_find(calendar, _key(resource, cycle)), 1]
    high = calendar[_find(calendar, _key(resource, cycle + 64)), 1]
    return np.uint64(low >> shift | high << np.uint64(1) << (np.uint64(63) - shift))


@jit
def _book(calendar: _Calendar, resource: int, cycle: int) -> bool:
    """Books the resource for that cycle. Returns whether that took a new row."""
    key = _key(resource, cycle)
    row = _find(calendar, key)
    vacant = not calendar[row, 0]
    calendar[row, 0] = key
    calendar[row, 1] |= np.uint64(1) << np.uint64(cycle & 63)
    return vacant


@jit
def _plan(needs: Ints, op: int, writes: bool, issuer: int, home: int) -> tuple[int, int]:
    """Fill `needs` with an access's `(resource, cycles after its start)`.

    Returns how many there are, and how long the access takes.
    """
    memory = _KINDS * home + _MEMORY
    if op in (RECV, SEND):
        row, port = divmod(issuer, COLUMNS)
        for step in range(row + 1):
            if op == SEND:
                needs[step] = _KINDS * (issuer - COLUMNS * step) + _DOWN, step + 1
            elif step:
                needs[step] = _KINDS * (port + COLUMNS * (step - 1)) + _UP, step
            else:
                needs[step] = _KINDS * port + _PORT_IN, 0
        needs[row + 1] = memory, 0 if op == SEND else row + 1
        return row + 2, row + 2
    if issuer == home:
        needs[0] = memory, 0
        return 1, 1
    across, up = home % COLUMNS - issuer % COLUMNS, home // COLUMNS - issuer // COLUMNS
    links, here = abs(across) + abs(up), issuer
    for link in range(links):
        if link < abs(across):
            way, there = (_RIGHT, here + 1) if across > 0 else (_LEFT, here - 1)
        else:
            way, there = (_UP, here + COLUMNS) if up > 0 else (_DOWN, here - COLUMNS)
        needs[2 * link] = _KINDS * here + way, link
        if writes:
            needs[2 * link + 1] = _KINDS * here + way, link + 1
        else:
            needs[2 * link + 1] = _KINDS * there + (way ^ 1), 2 * links - link
        here = there
    if not writes:
        needs[2 * links] = memory, links
        return 2 * links + 1, 2 * links + 1
    needs[2 * links] = memory, links + 1
    needs[2 * links + 1] = _KINDS * home + _PENDING_WRITE, links
    needs[2 * links + 2] = _KINDS * home + _PENDING_WRITE, links + 1
    return 2 * links + 3, links + 2


@jit
def _first_free(calendar: _Calendar, needs: Ints, processor: int, cycle: int) -> int:
    """The first start from `cycle` on that meets every need. Tries 64 starts at once."""
    while True:
        blocked = _window(calendar, processor, cycle)
        for need in range(len(needs)):
            blocked |= _window(calendar, needs[need, 0], cycle + needs[need, 1])
        if ~blocked:
            while blocked & np.uint64(1):
                blocked >>= np.uint64(1)
                cycle += 1
            return cycle
        cycle += 64


@jit
def _book_all(
    homes: Ints,
    processors: Ints,
    ops: Array,
    operands: Uint32s,
    starts: Uint32s,
    clocks: _Clocks,
    most_rows: int,
) -> int:
    """Fill `starts`. Returns how many instructions were booked before the calendar was full."""
    calendar, filled = np.zeros((_FIRST_CALENDAR_ROWS, 2), np.uint64), 0
    needs = np.empty((SLOTS, _LONGEST_ACCESS, 2), np.int64)
    slots, counts, lengths, begins = np.empty((4, SLOTS), np.int64)
    for n in range(len(ops)):
        if 2 * filled > len(calendar):
            if len(calendar) >= most_rows:
                return n
            calendar = _doubled(calendar)
        op, issuer = ops[n], processors[n]
        processor, port = _KINDS * issuer + _PROCESSOR, issuer % COLUMNS
        to_port = issuer // COLUMNS + 1 if op == SEND else 0

        accesses = 0
        cycle = max(0, clocks.processor[issuer] - _LOOK_BACK_CYCLES)
        if op in (RECV, SEND):
            cycle = max(cycle, clocks.port[port, int(op == SEND)] - to_port)
        for slot in range(SLOTS):
            if USES_SLOT[op, slot]:
                k, word, writes = accesses, operands[n, slot], slot == DESTINATION
                slots[k] = slot
                counts[k], lengths[k] = _plan(needs[k], op, writes, issuer, homes[word])
                cycle = max(cycle, clocks.written[word], clocks.read[word] if writes else 0)
                accesses = k + 1

        # The processor is held from the first access to the last; if it can't be, try later.
        while True:
            for k in range(accesses):
                begins[k] = _first_free(calendar, needs[k, : counts[k]], processor, cycle)
                cycle = begins[k] + lengths[k]
            end = cycle
            while cycle > begins[0] and not _window(calendar, processor, cycle - 1) & np.uint64(1):
                cycle -= 1
            if cycle == begins[0]:
                break

        for cycle in range(begins[0], end):
            filled += _book(calendar, processor, cycle)
        for k in range(accesses):
            for need in range(counts[k]):
                filled += _book(calendar, needs[k, need, 0], begins[k] + needs[k, need, 1])
            starts[n, slots[k]], word = begins[k], operands[n, slots[k]]
            ends = clocks.written if slots[k] == DESTINATION else clocks.read
            ends[word] = max(ends[word], end)
        if op in (RECV, SEND):
            clocks.port[port, int(op == SEND)] = begins[0] + to_port + 1
        clocks.processor[issuer] = max(clocks.processor[issuer], end)
    return len(ops)
