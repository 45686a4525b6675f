"""Run a plan's compiled PTX on the CPU, checking every access to memory.

This sees what the interpreter cannot: the compiler's own output, fused operations, inline PTX and
missing barriers. `ptx` parses; `decode` gives each instruction its meaning, from `arithmetic`,
`accesses`, `warps` and `tensor_cores`; `block` runs threads; and `memory` checks. An instruction
that is not implemented raises; none is skipped.
"""

import functools
import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from sutro_check.base.arrays import Array, Outputs
from sutro_check.kernels.compiler import Compiled, compile_launch
from sutro_check.kernels.emulator.block import Block, Device, Step, run
from sutro_check.kernels.emulator.decode import decode
from sutro_check.kernels.emulator.memory import Fault, Memory, Order
from sutro_check.kernels.emulator.ptx import Kernel, parse
from sutro_check.kernels.plan import WARP, Blank, Launch, Plan, contents

__all__ = ["Fault", "emulate"]

MAX_IDLE_TURNS = 1_000
"""Blocks that all poll this often while memory stays the same are deadlocked."""


@np.errstate(all="ignore")
def emulate(
    plan: Plan,
    *draws: tuple[Array, Array, Array],
    architecture: int = 80,
    edit: Callable[[str], str] = str,
) -> Outputs:
    """Set the task up once, call it on each draw's inputs in turn, and return the last outputs.

    Raises `Fault` on a race, a deadlock, or an access that is out of bounds, misaligned or of an
    unwritten word. `edit` changes the PTX first, to show that a check can fail.
    """
    arrays = {name: contents(buffer) for name, buffer in {**plan.inputs, **plan.buffers}.items()}
    index = {name: place for place, name in enumerate(arrays)}
    device = Device(Memory([array.nbytes for array in arrays.values()], address_bits=40))
    addresses = {name: np.uint64(device.memory.address(index[name])) for name in arrays}
    for name, buffer in plan.buffers.items():
        device.memory.fill(index[name], arrays[name], written=not isinstance(buffer, Blank))
    for inputs in draws:
        for name, array in zip(plan.inputs, inputs, strict=True):
            device.memory.fill(index[name], array, written=True)
        for launch in plan.launches():
            compiled = compile_launch(plan, launch, architecture)
            try:
                _take_turns(device, _blocks(device, launch, compiled, edit, addresses))
            except Fault as fault:
                raise Fault(f"{compiled.name}: {fault}") from None
    return {
        name: device.memory.view(index[name]).view(arrays[name].dtype).reshape(arrays[name].shape)
        for name in plan.outputs
    }


def _take_turns(device: Device, blocks: Iterator[Iterator[None]]) -> None:
    idle_turns = 0
    while idle_turns < MAX_IDLE_TURNS:
        changes = device.memory.changes
        paused = [block for block in blocks if next(block, "ended") != "ended"]
        if not paused:
            return
        blocks = iter(paused)
        idle_turns = idle_turns + 1 if device.memory.changes == changes else 0
    raise Fault("deadlock: every block is waiting for another")


def _blocks(
    device: Device,
    launch: Launch,
    compiled: Compiled,
    edit: Callable[[str], str],
    addresses: Mapping[str, np.uint64],
) -> Iterator[Iterator[None]]:
    threads, grid = WARP * launch.warps, (*launch.blocks, 1, 1)[:3]
    kernel, steps = _decoded(edit(compiled.ptx), threads)
    keywords = launch.keywords(addresses)
    # Triton appends parameters of its own, for scratch space that these kernels do not use.
    arguments = zip(kernel.parameters, compiled.parameters, strict=False)
    uniform = {parameter: _scalar(keywords[name]) for parameter, name in arguments}
    sizes = [size or compiled.dynamic_shared_bytes for size in kernel.shared_bytes.values()]
    thread = np.arange(threads, dtype=np.uint32)
    touched, now = np.zeros(math.prod(grid), np.int64), next(device.clock)
    for number in range(len(touched)):
        shared = Memory(sizes, address_bits=24)
        for place, name in enumerate(kernel.shared_bytes):
            uniform[name] = np.uint32(shared.address(place))
        position = np.unravel_index(number, grid, order="F")
        for axis, at, size in zip("xyz", position, grid, strict=True):
            uniform |= {f"%ctaid.{axis}": np.uint32(at), f"%nctaid.{axis}": np.uint32(size)}
        registers = {name: np.full(threads, value) for name, value in uniform.items()}
        registers |= {"%tid.x": thread, "%laneid": thread % WARP}
        order = Order(number, threads, touched, now)
        yield run(Block(device, shared, order, registers, np.ones(threads, bool)), steps)


def _scalar(value: object) -> np.generic:
    return np.float32(value) if isinstance(value, float) else np.array(value).flat[0]


@functools.lru_cache(maxsize=32)
def _decoded(ptx: str, threads: int) -> tuple[Kernel, list[Step]]:
    kernel = parse(ptx)
    return kernel, decode(kernel, threads)
