"""Load a kernel's PTX and launch it."""

import bisect
import ctypes
import functools
import hashlib
import itertools
import json
import math
import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from sutro_check.base.arrays import Array
from sutro_check.kernels.emulator import layout, native
from sutro_check.kernels.emulator.faults import Fault, Unsupported
from sutro_check.kernels.emulator.layout import Status
from sutro_check.kernels.emulator.meanings import SCHEDULER
from sutro_check.kernels.emulator.memory import Memory, aligned_bytes, aligned_copy
from sutro_check.kernels.emulator.program import (
    BLOCK_SIZE,
    GRID_SIZES,
    Program,
    assemble,
    float_bits,
    round_up,
)
from sutro_check.kernels.plan import WARP

if TYPE_CHECKING:
    from sutro_check.kernels.emulator.races import RaceCheck

MAX_THREADS = 1024
MAX_GRID = (2**31 - 1, 65_535, 65_535)
MAX_SHARED_BYTES = 227 * 1024
MAX_RESIDENT_WARPS = 132 * 64
"""These limits are an H100's. Blocks that wait for more blocks than fit at once are deadlocked."""

_FUEL = 4096
_LAUNCH = np.dtype([(name, np.int64) for name in layout.LAUNCH])
_RUN = ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_uint64, ctypes.c_uint64)
_PROBLEMS = {
    Status.OUT_OF_BOUNDS: "out of bounds",
    Status.MISALIGNED: "misaligned",
    Status.MISSING_LANES: "part of a warp is missing from an instruction that needs it",
    Status.DIFFERENT_BARRIERS: "threads wait at different barriers",
    Status.TRAPPED: "trap",
    Status.ASSERTION_FAILED: "a device assertion failed",
    Status.PRODUCT_NOT_READY: "use of a product that has not been waited for",
}


@functools.lru_cache(maxsize=256)
def load(ptx: str) -> "Kernel":
    """Raises `Unsupported` if the kernel has an instruction that the emulator cannot run."""
    stored = native.cached(ptx, lambda: json.dumps(vars(assemble(ptx))).encode())
    return Kernel(Program(**json.loads(stored)), native.this_processor())


class Kernel:
    """A kernel whose machine code is loaded."""

    def __init__(self, program: Program, processor: native.Processor) -> None:
        self.name = program.name
        self.inexact = tuple(program.inexact)
        """The opcodes whose bits a card may not match. With none, the run is bit for bit."""
        self.program = program
        self.run_block = _RUN(processor.routine(SCHEDULER))
        self.code = np.array(program.words, np.uint64)
        for form, words in program.forms.items():
            try:
                self.code[words] = processor.routine(form)
            except (LookupError, ValueError, TypeError, AssertionError, RuntimeError) as error:
                raise Unsupported(f"the emulator does not know {self.origin(words[0])}") from error
        self.tables = []
        for name, digits in program.tables.items():
            self.tables.append(
                table := aligned_copy(np.frombuffer(bytes.fromhex(digits), np.uint8))
            )
            self.code[program.symbols.get(name, [])] = table.ctypes.data

    def origin(self, word: int) -> str:
        """The instruction that a word of code belongs to, and its line of Python."""
        return self.program.origins[bisect.bisect(self.program.starts, word) - 1]

    def launch(
        self,
        blocks: Sequence[int],
        threads: int,
        shared_bytes: int,
        arguments: Sequence[float],
        buffers: Iterable[tuple[int, int]] | Memory,
        check: bool = False,
    ) -> None:
        """Run a grid of blocks to its end, or raise `Fault`.

        `arguments` has a number for each of the PTX's parameters, and missing ones are 0. Pointers
        are host addresses, and `buffers` lists the `(address, size_bytes)` that the kernel may
        touch. `check` adds the search for races and for reads of unwritten memory.
        """
        grid = (*map(operator.index, blocks), 1, 1, 1)[:3]
        if len(blocks) > 3 or not all(
            0 <= n <= most for n, most in zip(grid, MAX_GRID, strict=True)
        ):
            raise Fault(f"{self.name}: a card cannot launch a grid of {tuple(blocks)} blocks")
        if not 0 < threads <= MAX_THREADS or not 0 <= shared_bytes <= MAX_SHARED_BYTES:
            raise Fault(
                f"{self.name}: a card cannot launch a block with {threads:,} threads "
                f"and {shared_bytes:,} bytes of shared memory"
            )
        if threads % WARP:
            raise Unsupported(f"the emulator runs only whole warps, not {threads} threads")
        if len(arguments) > len(self.program.parameters):
            raise ValueError(f"{self.name} takes {len(self.program.parameters)} arguments")
        values = dict(zip(GRID_SIZES, grid, strict=True)) | {BLOCK_SIZE: threads}
        for (name, kind), argument in zip(self.program.parameters.items(), arguments, strict=False):
            is_float = isinstance(argument, float | np.floating) or kind in ("f32", "f64")
            values[name] = float_bits(argument, kind) if is_float else int(argument) % 2**64
        code = self.code.copy()
        for name, value in values.items():
            for word in self.program.symbols.get(name, ()):
                code[word] = value
        memory = buffers if isinstance(buffers, Memory) else Memory(buffers)
        _Launch(self, code, grid, threads // WARP, shared_bytes, memory, check).run()


class _Launch:
    """Gives turns to the blocks that have a seat, and adds seats while blocks wait for others."""

    def __init__(
        self,
        kernel: Kernel,
        code: Array,
        grid: Sequence[int],
        warps: int,
        shared_bytes: int,
        memory: Memory,
        check: bool,
    ) -> None:
        program = kernel.program
        self._kernel, self._memory, self._grid, self._blocks = kernel, memory, grid, math.prod(grid)
        self._max_seats = min(MAX_RESIDENT_WARPS // max(warps, 2), self._blocks)
        warp_bytes = round_up(program.register_bytes + WARP * program.local_bytes, 64)
        shared_end = program.dynamic_shared_start + shared_bytes
        self._block_bytes = layout.BLOCK_HEADER_BYTES + warps * warp_bytes + shared_end
        self._regions = {
            "global": [*memory.regions, *([each.ctypes.data, len(each)] for each in kernel.tables)],
            "shared": [*program.shared_arrays, [program.dynamic_shared_start, shared_bytes]],
            "local": [[0, program.local_bytes]],
        }
        # The first two rows are the zeros and the sink. An empty region ends the array.
        rows = np.array(
            [[0, 0], [0, 0], *itertools.chain(*self._regions.values()), [0, 0]], np.int64
        )
        self._keep_alive, row = (code, rows), rows.ctypes.data
        fields = {
            "code": code.ctypes.data,
            "warps": warps,
            "warp_bytes": warp_bytes,
            "local_start": program.register_bytes,
            "local_bytes": program.local_bytes,
            "grid_x": grid[0],
            "grid_y": grid[1],
            "blocks": self._blocks,
            "zeros": row,
            "sink": row + rows.strides[0],
        }
        row += 2 * rows.strides[0]
        for space, regions in self._regions.items():
            fields |= {f"{space}_regions": row, f"{space}_count": len(regions)}
            row += len(regions) * rows.strides[0]
        self._state = np.array(tuple(fields.get(name, 0) for name in layout.LAUNCH), _LAUNCH)
        self._address = self._state.ctypes.data
        self._races: RaceCheck | None = None
        if check:
            from sutro_check.kernels.emulator import races  # here, because numba is slow to load

            self._races = races.RaceCheck(program, memory, self._blocks, warps, shared_end)
            # Fuel is looked at only between stretches of code, whose events must fit too.
            events = _FUEL + 2 * len(program.starts) + 4
            self._trace = np.empty((events, layout.EVENT_WORDS), np.int64)

    def run(self) -> None:
        seats: dict[int, Array] = {}
        self._add_seats(seats, min(1, self._blocks))
        rounds, seen = 0, set[bytes]()
        while seats:
            started = int(self._state["blocks_started"])
            statuses = {address: self._turn(address, seats[address]) for address in seats}
            seats = {each: seats[each] for each in seats if statuses[each] != Status.ENDED}
            if not seats or started != self._state["blocks_started"]:
                rounds = 0
                continue
            rounds += 1
            # Looking for a repeat is slow, so look only in the first rounds after each power of 2.
            looks = rounds >= 64 and rounds - (1 << rounds.bit_length() - 1) < 16
            stuck = looks and self._has_repeated(seats, seen)
            room = min(self._max_seats - len(seats), self._blocks - started)
            if room and (stuck or Status.WAITING in statuses.values()):
                self._add_seats(seats, min(len(seats), room))
            elif stuck:
                raise self._deadlock(next(iter(seats.values())))

    def _add_seats(self, seats: dict[int, Array], count: int) -> None:
        """In a new seat all lanes have exited, and whatever is unwritten reads as NaN or -1."""
        for _ in range(count):
            block = aligned_bytes(self._block_bytes, 0xFF)
            block[: layout.BLOCK_HEADER_BYTES].view(np.int64)[layout.BLOCK.index("seat")] = len(
                seats
            )
            seats[block.ctypes.data] = block
        if self._races:
            self._races.make_room(len(seats))

    def _turn(self, address: int, block: Array) -> int:
        state = self._state
        state["fuel"] = _FUEL
        if self._races:
            state["trace"] = self._trace.ctypes.data
        status: int = self._kernel.run_block(self._address, address)
        if self._races:
            count = (int(state["trace"]) - self._trace.ctypes.data) // self._trace.strides[0]
            if found := self._races.follow(self._trace[:count]):
                earlier = ""
                if found.other_word >= 0:
                    other = self._thread(found.other_thread, found.other_block)
                    earlier = f"; the earlier one was by {other}, at "
                    earlier += self._kernel.origin(found.other_word)
                raise self._fault(found.problem, found.thread, found.block, found.word, earlier)
        if status > Status.ENDED:
            raise self._failure(Status(status), block)
        return status

    def _has_repeated(self, seats: dict[int, Array], seen: set[bytes]) -> bool:
        """The emulator is deterministic, so a launch that comes back to a state will never end."""
        digest = hashlib.sha256(self._state["blocks_started"].tobytes())
        for block in seats.values():
            digest.update(block.data)
        if digest.digest() in seen:  # only now is it worth reading global memory
            for start, size_bytes in self._regions["global"]:
                digest.update((ctypes.c_char * size_bytes).from_address(start))
        repeated = digest.digest() in seen
        seen.add(digest.digest())
        return repeated

    def _deadlock(self, block: Array) -> Fault:
        warps = block[layout.BLOCK_HEADER_BYTES :][
            : self._state["warps"] * self._state["warp_bytes"]
        ]
        places = warps.reshape(self._state["warps"], -1)[:, layout.PLACES_START :][:, : 4 * WARP]
        word = int(places.copy().view(np.uint32).min()) % layout.CONVERGING
        return Fault(
            f"{self._kernel.name}: deadlock: every running block is in a loop that will never end, "
            f"near {self._kernel.origin(word)}"
        )

    def _failure(self, status: Status, block: Array) -> Exception:
        word, lanes = int(self._state["fault_word"]), int(self._state["fault_lanes"])
        if status is Status.UNSUPPORTED:
            return Unsupported(
                f"the emulator cannot run {self._kernel.origin(word)} on these values"
            )
        thread = WARP * int(self._state["fault_warp"]) + (lanes & -lanes).bit_length() - 1
        number = int(
            block[: layout.BLOCK_HEADER_BYTES].view(np.int64)[layout.BLOCK.index("number")]
        )
        detail = self._nearest_region() if status is Status.OUT_OF_BOUNDS else ""
        return self._fault(_PROBLEMS[status], thread, number, word, detail)

    def _nearest_region(self) -> str:
        address = int(self._state["fault_address"])
        regions = [region for region in itertools.chain(*self._regions.values()) if region[1]]
        if not regions:
            return ""
        start, size = min(regions, key=lambda each: max(each[0] - address, address - sum(each)))
        return f"; the address is byte {address - start:,} of the nearest array, which has {size:,}"

    def _fault(self, problem: str, thread: int, block: int, word: int, detail: str) -> Fault:
        where = f"by {self._thread(thread, block)}, at {self._kernel.origin(word)}"
        return Fault(f"{self._kernel.name}: {problem}, {where}{detail}")

    def _thread(self, thread: int, block: int) -> str:
        position = tuple(map(int, np.unravel_index(block, self._grid, order="F")))
        return f"thread {thread} of block {position if self._blocks > self._grid[0] else block}"
