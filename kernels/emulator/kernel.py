"""Load a kernel's PTX and launch it."""

import functools
import json
import operator
from collections.abc import Iterable, Sequence

import numpy as np

from sutro_check.kernels.emulator import native
from sutro_check.kernels.emulator.assembler import (
    BLOCK_SIZE,
    GRID_SIZES,
    Assembly,
    assemble,
    float_bits,
)
from sutro_check.kernels.emulator.dispatch import Dispatcher, Linked, Shape, Watcher
from sutro_check.kernels.emulator.faults import Fault, Unsupported
from sutro_check.kernels.emulator.meanings import SCHEDULER
from sutro_check.kernels.emulator.memory import Memory, aligned_copy
from sutro_check.kernels.plan import WARP

# These limits are an H100's.
MAX_THREADS = 1024
MAX_GRID = (2**31 - 1, 65_535, 65_535)
MAX_SHARED_BYTES = 227 * 1024

_NO_MEANING = (LookupError, ValueError, TypeError, AssertionError, RuntimeError)
"""What a function in `MEANINGS`, or LLVM's verifier, raises for an unknown opcode or operand."""


@functools.lru_cache(maxsize=256)
def load(ptx: str) -> "Kernel":
    """Raises `Unsupported` if the kernel has an instruction that the emulator cannot run."""
    stored = native.cached(ptx, lambda: json.dumps(vars(assemble(ptx))).encode())
    return Kernel(Assembly(**json.loads(stored)), native.this_processor())


class Kernel:
    """A kernel whose machine code is loaded."""

    def __init__(self, assembly: Assembly, processor: native.Processor) -> None:
        self.name = assembly.name
        self.inexact = tuple(assembly.inexact)
        """The opcodes whose bits a card may not match. With none, the run is bit for bit."""
        code = np.array(assembly.words, np.uint64)
        for form, words in assembly.forms.items():
            try:
                code[words] = processor.routine(form)
            except _NO_MEANING as error:
                origin = assembly.origin(words[0])
                raise Unsupported(f"the emulator does not know {origin}") from error
        variables = []
        for name, digits in assembly.global_variables.items():
            variables.append(aligned_copy(np.frombuffer(bytes.fromhex(digits), np.uint8)))
            code[assembly.symbols.get(name, [])] = variables[-1].ctypes.data
        self._linked = Linked(assembly, code, processor.routine(SCHEDULER), variables)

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
        Dispatcher(*self._bound(blocks, threads, shared_bytes, arguments, buffers), check).run()

    def watch(
        self,
        blocks: Sequence[int],
        threads: int,
        shared_bytes: int,
        arguments: Sequence[float],
        buffers: Iterable[tuple[int, int]],
    ) -> str | None:
        """As `launch`, and return the first race in the start of the run, if there is one."""
        watcher = Watcher(*self._bound(blocks, threads, shared_bytes, arguments, buffers))
        watcher.run()
        return watcher.race

    def _bound(
        self,
        blocks: Sequence[int],
        threads: int,
        shared_bytes: int,
        arguments: Sequence[float],
        buffers: Iterable[tuple[int, int]] | Memory,
    ) -> tuple[Linked, Shape, Memory]:
        """The code with the launch's values written into it, and what it runs on."""
        shape, assembly = self._shape(blocks, threads, shared_bytes), self._linked.assembly
        if len(arguments) > len(assembly.parameters):
            raise ValueError(f"{self.name} takes {len(assembly.parameters)} arguments")
        values = dict(zip(GRID_SIZES, shape.grid, strict=True)) | {BLOCK_SIZE: threads}
        for (name, kind), argument in zip(assembly.parameters.items(), arguments, strict=False):
            is_float = isinstance(argument, float | np.floating) or kind in ("f32", "f64")
            values[name] = float_bits(argument, kind) if is_float else int(argument) % 2**64
        code = self._linked.code.copy()
        for name, value in values.items():
            for word in assembly.symbols.get(name, ()):
                code[word] = value
        memory = buffers if isinstance(buffers, Memory) else Memory(buffers)
        return self._linked._replace(code=code), shape, memory

    def _shape(self, blocks: Sequence[int], threads: int, shared_bytes: int) -> Shape:
        grid = (*map(operator.index, blocks), 1, 1, 1)[:3]
        if len(blocks) > 3 or min(grid) < 0 or any(map(operator.gt, grid, MAX_GRID)):
            raise Fault(f"{self.name}: a card cannot launch a grid of {tuple(blocks)} blocks")
        if not 0 < threads <= MAX_THREADS or not 0 <= shared_bytes <= MAX_SHARED_BYTES:
            raise Fault(
                f"{self.name}: a card cannot launch a block with {threads:,} threads "
                f"and {shared_bytes:,} bytes of shared memory"
            )
        if threads % WARP:
            raise Unsupported(f"the emulator runs only whole warps, not {threads} threads")
        return Shape(grid, threads // WARP, shared_bytes)
