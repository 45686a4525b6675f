"""Run a plan's compiled PTX with every check on."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sutro_check.base.arrays import Array, Outputs
from sutro_check.kernels.emulator.kernel import load
from sutro_check.kernels.emulator.memory import Memory, aligned_copy
from sutro_check.kernels.plan import WARP, Blank, Plan, contents


def emulate(
    plan: Plan,
    *draws: tuple[Array, Array, Array],
    architecture: int = 80,
    edit: Callable[[str], str] = str,
    check: bool = True,
) -> Outputs:
    """Set the task up once, call it on each draw's inputs in turn, and return the last outputs.

    Raises `Fault` on a race, a deadlock, or an access that is out of bounds, misaligned or of an
    unwritten word. With `check=False` it is faster, and looks for neither races nor unwritten
    words. `edit` changes the PTX first, to show that a check can fail.
    """
    from sutro_check.kernels.compiler import compile_launch  # here, because it imports Triton

    arrays = {
        name: aligned_copy(contents(each)) for name, each in {**plan.inputs, **plan.buffers}.items()
    }
    addresses = {name: array.ctypes.data for name, array in arrays.items()}
    memory = Memory((addresses[name], array.nbytes) for name, array in arrays.items())
    for name, buffer in plan.buffers.items():
        if isinstance(buffer, Blank):
            memory.mark_unwritten(addresses[name], arrays[name].nbytes)
    ready = {}
    for launch in plan.launches(most_repeats=1):
        compiled = compile_launch(plan, launch, architecture)
        keywords: dict[str, Any] = launch.keywords(addresses)
        arguments = [keywords[name] for name in compiled.parameters]
        ready[launch] = load(edit(compiled.ptx)), compiled.dynamic_shared_bytes, arguments
    for inputs in draws:
        for name, array in zip(plan.inputs, inputs, strict=True):
            arrays[name][...] = np.reshape(array, arrays[name].shape)
        for launch in plan.launches():
            kernel, shared_bytes, arguments = ready[launch]
            kernel.launch(
                launch.blocks, WARP * launch.warps, shared_bytes, arguments, memory, check
            )
    return {name: arrays[name] for name in plan.outputs}
