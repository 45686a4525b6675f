"""Follow a launch's trace, and find races and reads of memory that nothing has written.

Two accesses to a word race if different threads make them, one of them writes, and nothing orders
them. For each word and each kind of access there is one record, which covers all such accesses
that are not yet known to be ordered: one thread, how widely the others are spread around it, and
the time of the latest. So the verdict does not depend on the order in which threads happen to run.

A logical clock ticks at each barrier. A thread has a *limit* for each source of accesses: the time
of its last synchronisation with that source. An access happens before the thread's own if it is
older than the limit. A word is as wide as the kernel's narrowest access, and at most 4 bytes.
"""

from typing import NamedTuple

import numpy as np

from sutro_check.base.arrays import Array
from sutro_check.base.jit import jit
from sutro_check.kernels.emulator.assembler import Assembly, round_up
from sutro_check.kernels.emulator.faults import Unsupported
from sutro_check.kernels.emulator.layout import (
    ACQUIRES,
    ATOMIC_READ,
    ATOMIC_WRITE,
    BLOCK_BARRIER,
    BLOCK_START,
    COMMIT,
    COPY,
    EVENT,
    EVENT_WORDS,
    PRODUCT,
    PROXY_FENCE,
    READ,
    RELEASES,
    REPLICAS,
    SHARED,
    WAIT,
    WARP_BARRIER,
    WRITE,
)
from sutro_check.kernels.emulator.memory import Memory
from sutro_check.kernels.plan import WARP

MAX_IN_FLIGHT = 1024
"""Asynchronous instructions of one warp that have not been waited for."""
_RELEASE_ROWS = 1021
"""The rows in the hash table of releases. A collision can hide a race, but never invents one."""

_KIND, _FLAGS, _WORD, _NUMBER, _SEAT, _WARP_NUMBER, _LANES, _AMOUNT = range(len(EVENT))
_ADDRESSES, _DATA = len(EVENT), len(EVENT) + WARP
_WHO, _SPREAD, _WHEN, _WHERE = range(4)
_ORDERED, _THREAD, _WARP, _BLOCK, _GRID = range(-1, 4)
_WRITTEN, _UNWRITTEN, _ARRIVING = range(3)
_PROBLEMS = (
    "race with an earlier read",
    "race with an earlier write",
    "race with an earlier atomic read",
    "race with an earlier atomic write",
    "read of a word that nothing has written",
    "race with an asynchronous copy that has not been waited for",
    "race with a write that has no fence between it and `wgmma`",
)
_NONE, _READ_UNWRITTEN, _NOT_ARRIVED, _NO_FENCE, _TOO_MANY = -1, 4, 5, 6, 7


class Access(NamedTuple):
    block: int
    thread: int
    word: int
    """Where its instruction starts in the code."""


class Finding(NamedTuple):
    problem: str
    access: Access
    earlier: Access | None


class _Shadow(NamedTuple):
    """Shadow memory: what the check knows of each byte and word of global memory."""

    states: Array
    """Each byte's state: `_WRITTEN`, `_UNWRITTEN` or `_ARRIVING`."""
    values: Array
    """The value that the last non-atomic write left in each byte."""
    records: Array
    """`(words, kinds of access, 4)`."""


class _Seats(NamedTuple):
    """The state of the running blocks. The first axis of each array is the seat."""

    states: Array
    values: Array
    records: Array
    started: Array
    barrier: Array
    """The limit for the block's own accesses."""
    warp_barrier: Array
    proxy_fence: Array
    limits: Array
    """The limit for each other block's accesses. It is empty if the kernel never acquires."""
    acquired: Array
    """The limits that some thread has acquired by an atomic. They become `limits` at a barrier."""
    in_flight: Array
    """For each warp, the asynchronous events. Their `_NUMBER` counts the commits since."""
    in_flight_count: Array


class _Grid(NamedTuple):
    clock: Array
    touched: Array
    """When each block last reached global memory, other than to acquire or release."""
    released: Array
    regions: Array
    threads: int
    word_shift: int


class RaceCheck:
    """The race check of one launch."""

    def __init__(
        self, assembly: Assembly, memory: Memory, blocks: int, warps: int, shared_bytes: int
    ) -> None:
        if blocks * warps * WARP >= 2**31:
            raise Unsupported("the race check takes grids of fewer than 2³¹ threads")
        shift, shared_bytes = (
            assembly.least_access_bytes.bit_length() - 1,
            round_up(shared_bytes, 16),
        )
        known_blocks, size_bytes = blocks if assembly.acquires else 0, len(memory.unwritten)
        records = np.zeros(((size_bytes >> shift) + 1, 4, 4), np.int32)
        self._global = _Shadow(memory.unwritten, np.zeros(size_bytes, np.uint8), records)
        released = np.zeros((_RELEASE_ROWS, known_blocks), np.int32)
        touched = np.zeros(known_blocks, np.int32)
        self._grid = _Grid(
            np.ones(1, np.int32), touched, released, memory.rows, WARP * warps, shift
        )
        waits = any(form.startswith(("cp.", "wgmma.")) for form in assembly.forms)
        self._seats = _Seats(
            states=np.zeros((0, shared_bytes), np.uint8),
            values=np.zeros((0, shared_bytes), np.uint8),
            records=np.zeros((0, shared_bytes >> shift, 4, 4), np.int32),
            started=np.zeros(0, np.int32),
            barrier=np.zeros(0, np.int32),
            warp_barrier=np.zeros((0, warps), np.int32),
            proxy_fence=np.zeros((0, warps), np.int32),
            limits=np.zeros((0, known_blocks), np.int32),
            acquired=np.zeros((0, known_blocks), np.int32),
            in_flight=np.zeros((0, warps, MAX_IN_FLIGHT if waits else 0, EVENT_WORDS), np.int64),
            in_flight_count=np.zeros((0, warps), np.int32),
        )

    def make_room(self, seats: int) -> None:
        grown = _Seats(*(np.zeros((seats, *old.shape[1:]), old.dtype) for old in self._seats))
        for new, old in zip(grown, self._seats, strict=True):
            new[: len(old)] = old
        self._seats = grown

    def follow(self, events: Array) -> Finding | None:
        """The first problem in the next part of the trace."""
        found = np.full(5, _NONE, np.int64)
        _follow(events, self._global, self._seats, self._grid, found)
        problem, thread, word, other, other_word = found.tolist()
        if problem == _NONE:
            return None
        if problem == _TOO_MANY:
            raise Unsupported(f"the race check follows {MAX_IN_FLIGHT:,} copies in flight a warp")
        threads = self._grid.threads
        earlier = Access(*divmod(other, threads), other_word) if other_word >= 0 else None
        return Finding(_PROBLEMS[problem], Access(*divmod(thread, threads), word), earlier)


def compile_now() -> None:
    """Compiles the race check into the cache. That takes seconds, which it spares each job."""
    check = RaceCheck(Assembly("", {}, []), Memory([]), blocks=1, warps=1, shared_bytes=0)
    check.follow(np.empty((0, EVENT_WORDS), np.int64))


@jit
def _follow(events: Array, memory: _Shadow, seats: _Seats, grid: _Grid, found: Array) -> None:
    for event in events:
        kind, seat, warp = event[_KIND], event[_SEAT], event[_WARP_NUMBER]
        if kind <= ATOMIC_WRITE:
            _access(event, False, memory, seats, grid, found)
            if event[_FLAGS] & (COPY | PRODUCT):
                count = seats.in_flight_count[seat, warp]
                if count == MAX_IN_FLIGHT:
                    found[0] = _TOO_MANY
                    return
                _copy(event, seats.in_flight[seat, warp, count])
                seats.in_flight[seat, warp, count, _NUMBER] = 0
                seats.in_flight_count[seat, warp] += 1
        elif kind in (COMMIT, WAIT):
            _advance_groups(event, memory, seats, grid, found)
        else:
            _synchronise(event, seats, grid)
        # A write may yet turn up that makes an unwritten read a race, which says more.
        if found[0] not in (_NONE, _READ_UNWRITTEN):
            return


@jit
def _copy(source: Array, target: Array) -> None:
    for index in range(len(source)):
        target[index] = source[index]


@jit
def _raise_limits(limits: Array, others: Array) -> None:
    for block in range(len(limits)):
        limits[block] = max(limits[block], others[block])


@jit
def _synchronise(event: Array, seats: _Seats, grid: _Grid) -> None:
    kind, seat = event[_KIND], event[_SEAT]
    grid.clock[0] += 1
    now = grid.clock[0]
    if kind == WARP_BARRIER:
        seats.warp_barrier[seat, event[_WARP_NUMBER]] = now
    elif kind == PROXY_FENCE:
        seats.proxy_fence[seat, event[_WARP_NUMBER]] = now
    elif kind == BLOCK_BARRIER:
        seats.barrier[seat] = now
        _raise_limits(seats.limits[seat], seats.acquired[seat])
    elif kind == BLOCK_START:
        seats.started[seat] = seats.barrier[seat] = now
        seats.states[seat].fill(_UNWRITTEN)
        seats.limits[seat].fill(1)
        seats.acquired[seat].fill(1)
        seats.in_flight_count[seat].fill(0)


@jit
def _advance_groups(
    event: Array, memory: _Shadow, seats: _Seats, grid: _Grid, found: Array
) -> None:
    """Handles a commit or a wait, and checks each asynchronous access that the wait finishes.

    Such an access may happen at any time until its wait, so it is checked at both ends.
    """
    seat, warp, kept = event[_SEAT], event[_WARP_NUMBER], 0
    in_flight = seats.in_flight[seat, warp]
    for index in range(seats.in_flight_count[seat, warp]):
        earlier = in_flight[index]
        if earlier[_FLAGS] & event[_FLAGS]:
            if event[_KIND] == COMMIT:
                earlier[_NUMBER] += 1
            elif earlier[_NUMBER] > event[_AMOUNT]:
                earlier[_NUMBER] = event[_NUMBER]
                _access(earlier, True, memory, seats, grid, found)
                continue
        if kept != index:
            _copy(earlier, in_flight[kept])
        kept += 1
    seats.in_flight_count[seat, warp] = kept


@jit
def _access(
    event: Array, finishes: bool, memory: _Shadow, seats: _Seats, grid: _Grid, found: Array
) -> None:
    """Check and record one warp's access. `finishes` marks the end of an asynchronous one."""
    kind, flags, block, seat = event[_KIND], event[_FLAGS], event[_NUMBER], event[_SEAT]
    states, values, records = memory
    oldest = 1
    if flags & SHARED:
        states, values, records = seats.states[seat], seats.values[seat], seats.records[seat]
        oldest = seats.started[seat]
    threads, shift, regions, touched = grid.threads, grid.word_shift, grid.regions, grid.touched
    now, barrier, limits = grid.clock[0], seats.barrier[seat], seats.limits[seat]
    warp, size = event[_WARP_NUMBER], event[_AMOUNT]
    warp_barrier, fences = seats.warp_barrier[seat, warp], seats.proxy_fence[seat]
    writes, data = kind in (WRITE, ATOMIC_WRITE), event[_DATA:].view(np.uint8)
    releases = flags & RELEASES != 0 and kind == ATOMIC_WRITE

    def spread_to(word: int, earlier: int, thread: int) -> int:
        """The level at which a record's accesses are unordered with this thread, or `_ORDERED`."""
        when, spread = records[word, earlier, _WHEN], records[word, earlier, _SPREAD]
        who = records[word, earlier, _WHO] - block * threads
        if when < oldest:
            return _ORDERED
        if spread == _GRID:
            for other in range(len(limits)):
                if min(when, touched[other]) >= (barrier if other == block else limits[other]):
                    return _GRID
            return _ORDERED if len(limits) else _GRID
        if not 0 <= who < threads:
            return _ORDERED if len(limits) and when < limits[block + who // threads] else _GRID
        if when < barrier:
            return _ORDERED
        if spread == _BLOCK or who // WARP != warp:
            return _BLOCK
        return _ORDERED if when < warp_barrier or (spread == _THREAD and who == thread) else _WARP

    def report(problem: int, thread: int, word: int, earlier: int) -> None:
        if found[0] == _NONE or (found[0] == _READ_UNWRITTEN and problem == READ):
            found[0], found[1], found[2] = problem, block * threads + thread, event[_WORD]
            if earlier >= 0:
                found[3], found[4] = records[word, earlier, _WHO], records[word, earlier, _WHERE]

    region = 0
    for lane in range(WARP):
        if not event[_LANES] >> lane & 1:
            continue
        thread, first = WARP * warp + lane, event[_ADDRESSES + lane]
        if kind == READ:
            readers = 0
            for other in range(lane):
                readers += (event[_ADDRESSES + other] == first) & event[_LANES] >> other
            if readers >= 2:
                continue  # two lanes have already shown all that a third could
        if not flags & SHARED:
            if not regions[region, 0] <= first < regions[region, 1]:
                region = _region(regions, first)
            if not region:
                continue  # one of the kernel's own global variables
            first += regions[region, 2] - regions[region, 0]
        for word in range(first >> shift, first + size >> shift):
            # Triton has several threads store one value where a tensor is smaller than the block.
            repeats, state = kind == WRITE, _WRITTEN
            for byte in range(word << shift, word + 1 << shift):
                state = max(state, states[byte])
                if kind == WRITE:
                    repeats &= values[byte] == data[lane * size + byte - first]
                    values[byte] = data[lane * size + byte - first]
                if writes:
                    states[byte] = _ARRIVING if flags & COPY and not finishes else _WRITTEN
            if flags & REPLICAS and records[word, WRITE, _WHERE] == event[_WORD]:
                repeats = True
            if state == _ARRIVING and not (flags & COPY and (repeats or finishes)):
                report(_NOT_ARRIVED, thread, word, WRITE)
            elif state == _UNWRITTEN and not writes:
                report(_READ_UNWRITTEN, thread, word, -1)
            elif flags & PRODUCT and not finishes:
                writer = records[word, WRITE, _WHO] % threads // WARP
                if records[word, WRITE, _WHEN] >= max(fences[writer], fences[warp]):
                    report(_NO_FENCE, thread, word, WRITE)
            for earlier in range(4):
                harmless = (
                    (not writes and earlier in (READ, ATOMIC_READ))
                    or (kind >= ATOMIC_READ and earlier >= ATOMIC_READ)
                    or (repeats and earlier == WRITE)
                )
                if not harmless and spread_to(word, earlier, thread) != _ORDERED:
                    report(earlier, thread, word, earlier)
            if not releases:
                records[word, kind, _SPREAD] = max(spread_to(word, kind, thread), _THREAD)
                records[word, kind, _WHO] = block * threads + thread
                records[word, kind, _WHEN], records[word, kind, _WHERE] = now, event[_WORD]
    if len(limits) and not flags & SHARED:
        _hand_over(event, seats, grid)


@jit
def _region(regions: Array, address: int) -> int:
    for index in range(len(regions)):
        if regions[index, 0] <= address < regions[index, 1]:
            return index
    return 0


@jit
def _hand_over(event: Array, seats: _Seats, grid: _Grid) -> None:
    """Passes limits from a release to an acquire.

    A release publishes its block's accesses up to its last barrier, and the limits it has acquired.
    """
    flags, block, seat = event[_FLAGS], event[_NUMBER], event[_SEAT]
    if not flags & (ACQUIRES | RELEASES):
        grid.touched[block] = grid.clock[0]
        return
    for lane in range(WARP):
        if event[_LANES] >> lane & 1:
            released = grid.released[event[_ADDRESSES + lane] % _RELEASE_ROWS]
            if flags & RELEASES and event[_KIND] == ATOMIC_WRITE:
                _raise_limits(released, seats.acquired[seat])
                released[block] = seats.barrier[seat]
            elif flags & ACQUIRES:
                _raise_limits(seats.acquired[seat], released)
