"""Run one launch: give turns to its blocks, and turn what the machine code reports into errors.

A seat is the memory of one running block. When a block ends, the next starts in its seat, so most
launches need one seat. More are added while blocks wait for others that have not started.
"""

import ctypes
import hashlib
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sutro_check.base.arrays import Array
from sutro_check.kernels.emulator import layout
from sutro_check.kernels.emulator.assembler import Assembly, round_up
from sutro_check.kernels.emulator.faults import Fault, Unsupported
from sutro_check.kernels.emulator.layout import Status
from sutro_check.kernels.emulator.memory import Memory, aligned_bytes
from sutro_check.kernels.plan import WARP

if TYPE_CHECKING:
    from sutro_check.kernels.emulator.races import RaceCheck

MAX_RESIDENT_WARPS = 132 * 64
"""The most warps that run at once, as on an H100. Blocks that wait for more are deadlocked."""

WATCHED_EVENTS, WATCHED_BLOCKS, WATCHED_BYTES = 200_000, 2**16, 2**28
"""`Watcher` checks this many events, in about 0.2 s, and no launch with more blocks or bytes."""

_FUEL = 4096
"""The most labels that a block passes before it returns, so that Python can handle a signal."""
_LAUNCH = np.dtype([(name, np.int64) for name in layout.LAUNCH])
_BLOCK = np.dtype([(name, np.int64) for name in layout.BLOCK])
_SCHEDULER = ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_uint64, ctypes.c_uint64)
_PROBLEMS = {
    Status.OUT_OF_BOUNDS: "out of bounds",
    Status.MISALIGNED: "misaligned",
    Status.MISSING_LANES: "part of a warp is missing from an instruction that needs it",
    Status.DIFFERENT_BARRIERS: "threads wait at different barriers",
    Status.TRAPPED: "trap",
    Status.ASSERTION_FAILED: "a device assertion failed",
    Status.PRODUCT_NOT_READY: "use of a product that has not been waited for",
}


class Linked(NamedTuple):
    """An assembly whose words hold real addresses."""

    assembly: Assembly
    code: Array
    scheduler_address: int
    global_variables: Sequence[Array]


class Shape(NamedTuple):
    grid: tuple[int, ...]
    warps: int
    dynamic_shared_bytes: int


class _Seat:
    """One running block's memory. At first all lanes have exited, and all words are NaN or -1."""

    def __init__(self, index: int, size_bytes: int) -> None:
        self.bytes = aligned_bytes(size_bytes, 0xFF)
        self.address: int = self.bytes.ctypes.data
        self.header = self.bytes[: _BLOCK.itemsize].view(_BLOCK)[0]
        self.header["seat"] = index


class Dispatcher:
    def __init__(self, kernel: Linked, shape: Shape, memory: Memory, check: bool) -> None:
        assembly = kernel.assembly
        self._kernel, self._shape, self._blocks = kernel, shape, math.prod(shape.grid)
        self._run_block = _SCHEDULER(kernel.scheduler_address)
        self._warp_bytes = round_up(assembly.register_bytes + WARP * assembly.local_bytes, 64)
        self._shared_end = assembly.dynamic_shared_start + shape.dynamic_shared_bytes
        variables = [[each.ctypes.data, len(each)] for each in kernel.global_variables]
        dynamic = [assembly.dynamic_shared_start, shape.dynamic_shared_bytes]
        self._regions = {
            "global": memory.regions + variables,
            "shared": [*assembly.shared_arrays, dynamic],
            "local": [[0, assembly.local_bytes]],
        }
        self._state = self._first_state()
        self._address: int = self._state.ctypes.data
        self._seats: list[_Seat] = []
        self._seen: set[bytes] = set()
        self._races: RaceCheck | None = None
        if check:
            from sutro_check.kernels.emulator import races  # here, because numba is slow to load

            sizes = self._blocks, shape.warps, self._shared_end
            self._races = races.RaceCheck(assembly, memory, *sizes)
            # Fuel is checked only between straight-line stretches of code, so the trace needs room
            # for a stretch's events beyond it.
            events = _FUEL + 2 * len(assembly.starts) + 4
            self._trace = np.empty((events, layout.EVENT_WORDS), np.int64)

    def _first_state(self) -> Array:
        rows, starts = [[0, 0], [0, 0]], {"zeros": 0, "sink": 1}
        fields = {
            "code": self._kernel.code.ctypes.data,
            "warps": self._shape.warps,
            "warp_bytes": self._warp_bytes,
            "local_start": self._kernel.assembly.register_bytes,
            "local_bytes": self._kernel.assembly.local_bytes,
            "grid_x": self._shape.grid[0],
            "grid_y": self._shape.grid[1],
            "blocks": self._blocks,
        }
        for space, regions in self._regions.items():
            # An instruction tries region 0 first, so there must be one.
            starts[f"{space}_regions"], fields[f"{space}_count"] = len(rows), len(regions)
            rows += regions or [[0, 0]]
        self._rows = np.array(rows, np.int64)
        address, row_bytes = self._rows.ctypes.data, self._rows.strides[0]
        fields |= {name: address + row * row_bytes for name, row in starts.items()}
        return np.array(tuple(fields.get(name, 0) for name in layout.LAUNCH), _LAUNCH)

    def run(self) -> None:
        self._add_seats(min(1, self._blocks))
        max_seats, rounds = MAX_RESIDENT_WARPS // max(self._shape.warps, 2), 0
        while self._seats:
            started = int(self._state["blocks_started"])
            statuses = {seat: self._turn(seat) for seat in self._seats}
            self._seats = [seat for seat in self._seats if statuses[seat] != Status.ENDED]
            if not self._seats or started != self._state["blocks_started"]:
                rounds = 0
                continue
            rounds += 1
            # Looking for a repeat is slow, so look only in the first rounds after each power of 2.
            looks = rounds >= 64 and rounds - (1 << rounds.bit_length() - 1) < 16
            stuck = looks and self._has_repeated()
            room = min(max_seats - len(self._seats), self._blocks - started)
            if room and (stuck or Status.WAITING in statuses.values()):
                self._add_seats(min(len(self._seats), room))
            elif stuck:
                raise self._deadlock()

    def _add_seats(self, count: int) -> None:
        warps_bytes = self._shape.warps * self._warp_bytes
        size_bytes = layout.BLOCK_HEADER_BYTES + warps_bytes + self._shared_end
        self._seats += [_Seat(len(self._seats) + index, size_bytes) for index in range(count)]
        if self._races:
            self._races.make_room(len(self._seats))

    def _turn(self, seat: _Seat) -> int:
        self._state["fuel"] = _FUEL
        if self._races:
            self._state["trace"] = self._trace.ctypes.data
        status: int = self._run_block(self._address, seat.address)
        if self._races:
            self._check_trace(self._races)
        if status > Status.ENDED:
            raise self._failure(Status(status), seat)
        return status

    def _events(self) -> Array:
        """The trace of the latest turn."""
        size_bytes = int(self._state["trace"]) - self._trace.ctypes.data
        return self._trace[: size_bytes // self._trace.strides[0]]

    def _check_trace(self, races: "RaceCheck") -> None:
        if found := races.follow(self._events()):
            detail = f"; the earlier one was {self._by(*found.earlier)}" if found.earlier else ""
            raise self._fault(f"{found.problem}, {self._by(*found.access)}{detail}")

    def _has_repeated(self) -> bool:
        """Whether this state has occurred before. If so, the launch will repeat it for ever."""
        digest = hashlib.sha256(self._state["blocks_started"].tobytes())
        for seat in self._seats:
            digest.update(seat.bytes.data)
        if digest.digest() in self._seen:  # only now is it worth reading global memory
            for start, size_bytes in self._regions["global"]:
                digest.update((ctypes.c_char * size_bytes).from_address(start))
        repeated = digest.digest() in self._seen
        self._seen.add(digest.digest())
        return repeated

    def _deadlock(self) -> Fault:
        first, strides = layout.BLOCK_HEADER_BYTES + layout.PLACES_START, (self._warp_bytes, 4)
        shape, memory = (self._shape.warps, WARP), self._seats[0].bytes.data
        word = int(np.ndarray(shape, np.uint32, memory, first, strides).min()) % layout.CONVERGING
        origin = self._kernel.assembly.origin(word)
        return self._fault(f"deadlock: every running block is in an endless loop, near {origin}")

    def _failure(self, status: Status, seat: _Seat) -> Exception:
        word, lanes = int(self._state["fault_word"]), int(self._state["fault_lanes"])
        if status is Status.UNSUPPORTED:
            origin = self._kernel.assembly.origin(word)
            return Unsupported(f"the emulator cannot run {origin} on these values")
        thread = WARP * int(self._state["fault_warp"]) + (lanes & -lanes).bit_length() - 1
        by = self._by(int(seat.header["number"]), thread, word)
        detail = self._nearest_region() if status is Status.OUT_OF_BOUNDS else ""
        return self._fault(f"{_PROBLEMS[status]}, {by}{detail}")

    def _nearest_region(self) -> str:
        address, space = int(self._state["fault_address"]), self._state["fault_space"]
        if not (regions := [each for each in self._regions[layout.SPACES[space]] if each[1]]):
            return ""
        start, size = min(regions, key=lambda each: max(each[0] - address, address - sum(each)))
        return f"; the address is byte {address - start:,} of the nearest array, which has {size:,}"

    def _by(self, block: int, thread: int, word: int) -> str:
        grid = self._shape.grid
        position = tuple(map(int, np.unravel_index(block, grid, order="F")))
        name = position if self._blocks > grid[0] else block
        return f"by thread {thread} of block {name}, at {self._kernel.assembly.origin(word)}"

    def _fault(self, message: str) -> Fault:
        return Fault(f"{self._kernel.assembly.name}: {message}")


class Watcher(Dispatcher):
    """Checks only the start of a launch for races, and runs on to the end whatever it finds."""

    def __init__(self, kernel: Linked, shape: Shape, memory: Memory) -> None:
        blocks, size_bytes = math.prod(shape.grid), sum(size for _, size in memory.regions)
        fits = blocks <= WATCHED_BLOCKS and size_bytes <= WATCHED_BYTES
        super().__init__(kernel, shape, memory, check=fits)
        self.race: str | None = None
        # Checking an acquire takes time in proportion to the blocks, so such a kernel gets fewer
        # events.
        self._events_left = WATCHED_EVENTS // (1 + kernel.assembly.acquires * blocks // 64)

    def _check_trace(self, races: "RaceCheck") -> None:
        self._events_left -= len(self._events())
        try:
            super()._check_trace(races)
        except Fault as fault:
            self.race = str(fault)
        except Unsupported:
            self._events_left = 0
        if self.race or self._events_left <= 0:
            self._races, self._state["trace"] = None, 0
