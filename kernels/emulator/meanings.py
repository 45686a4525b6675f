"""The function that writes each opcode's machine code. Runs with and without checks share them."""

from collections.abc import Callable

from sutro_check.kernels.emulator import accesses, arithmetic, control, tensor_cores, warps
from sutro_check.kernels.emulator.routine import Routine
from sutro_check.kernels.emulator.values import Code

SCHEDULER = "scheduler"

MEANINGS: dict[str, Callable[[Routine], None]] = {
    "ld": accesses.load,
    "st": accesses.store,
    "atom": accesses.atomic,
    "cp": accesses.copy,
    "ldmatrix": accesses.matrices,
    "stmatrix": accesses.matrices,
    "shfl": warps.shuffle,
    "vote": warps.vote,
    "redux": warps.reduce,
    "activemask": warps.active_mask,
    "movmatrix": warps.transpose,
    "mma": tensor_cores.product,
    "wgmma": tensor_cores.group_operation,
    "fence": tensor_cores.proxy_fence,
    "bra": control.branch,
    "exit": control.exit_thread,
    "bar": control.barrier,
    "barrier": control.barrier,
    # Lowering adds these, which are not PTX.
    "label": control.label,
    "guard": control.guard,
    "converge": control.converge,
    "poll": control.poll,
    "fail": control.fail,
}
"""Any other opcode is looked up in `arithmetic`."""


def write_routine(name: str, form: str) -> Code:
    """The LLVM function for a form of instruction, or for `SCHEDULER`."""
    if form == SCHEDULER:
        return control.scheduler(name)
    routine = Routine(name, form)
    MEANINGS.get(routine.opcode[0], arithmetic.compute)(routine)
    if not routine.code.builder.block.is_terminated:
        routine.go_to(routine.following)
    return routine.code
