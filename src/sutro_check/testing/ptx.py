"""Run a few lines of PTX in the emulator."""

import numpy as np

from sutro_check.base.arrays import Array
from sutro_check.kernels import emulator
from sutro_check.kernels.emulator.memory import Memory, aligned_copy

THREADS = 64

_KERNEL = """
.entry snippet(.param .u64 data, .param .u64 out) {{
    .shared .align 16 .b8 cells[1024];
    .reg .pred %p, %q, %first_thread, %last_thread, %first_block;
    .reg .b16 %h;
    .reg .b32 %a, %b, %c, %r, %t, %w, %id, %row, %half, %cell, %other;
    .reg .b64 %d, %e, %data, %out, %place;
    ld.param.u64 %data, [data];
    ld.param.u64 %out, [out];
    mov.u32 %t, %tid.x;
    mov.u32 %r, 0;
    mad.lo.u32 %cell, %t, 4, cells;
    mad.lo.u32 %id, %ctaid.x, 64, %t;
    setp.eq.u32 %first_thread, %t, 0;
    setp.eq.u32 %first_block, %ctaid.x, 0;
    {};
    mad.wide.u32 %place, %id, 4, %out;
    st.global.u32 [%place], %r;
    ret;
}}
"""


def kernel_text(lines: str, declarations: str = "") -> str:
    """`%t` is the thread, `%id` its number in the grid, and `%cell` its word of shared memory."""
    return declarations + _KERNEL.format(lines)


def run(
    lines: str,
    blocks: int = 1,
    data: Array | None = None,
    declarations: str = "",
    check: bool = True,
) -> Array:
    """Each thread's `%r` at the end. `%data` points to `data`, or else to 32 bytes of zeros."""
    given = aligned_copy(np.zeros(8, np.uint32) if data is None else data)
    out = aligned_copy(np.zeros(blocks * THREADS, np.uint32))
    memory = Memory((array.ctypes.data, array.nbytes) for array in (given, out))
    memory.mark_unwritten(out.ctypes.data, out.nbytes)
    kernel = emulator.load(kernel_text(lines, declarations))
    kernel.launch((blocks,), THREADS, 0, [given.ctypes.data, out.ctypes.data], memory, check)
    return out
