"""Run compiled PTX on the CPU, and check every access to memory.

This sees what Triton's interpreter cannot: the compiler's own output, fused operations, inline PTX
and missing barriers. An instruction that is not implemented raises `Unsupported`.

`ptx` parses a kernel, `lowering` simplifies it, and `assembler` assembles it. `meanings` says what
each instruction does to a warp, and `native` compiles that with LLVM. `kernel` links the result,
`dispatch` runs its blocks, and `races` follows their trace. Only `emulate` imports Triton, and
nothing here imports torch.
"""

from sutro_check.kernels.emulator.faults import Fault, Unsupported
from sutro_check.kernels.emulator.kernel import Kernel, load
from sutro_check.kernels.emulator.plans import emulate

__all__ = ["Fault", "Kernel", "Unsupported", "emulate", "load"]
