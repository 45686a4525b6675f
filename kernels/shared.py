"""Shared memory by hand, for kernels in which every tensor holds one value for each thread.

Triton places data in shared memory only where it sees fit. These functions reach it through
inline PTX, so a kernel chooses its own layout and barriers. Sizes and offsets count float32 words.
An offset is a constant, which costs no instruction; `at` makes an address for each thread.

Call them as `shared.load(…)`: the interpreter puts stand-ins in their place.
"""

import triton
import triton.language as tl

MAX_WORDS = 12_288
"""What a block may declare, on any card: 48 KiB."""


@triton.constexpr_function
def _in_bytes(ptx, words):
    return ptx.replace("#", str(4 * words))


@triton.jit
def allocate(thread, WORDS: tl.constexpr):
    """The address of WORDS unwritten words. `thread` is `tl.arange(0, 32 * warps)`. Call once."""
    ptx: tl.constexpr = _in_bytes("{ .shared .align 16 .b8 words[#]; mov.u32 $0, words; }", WORDS)
    return tl.inline_asm_elementwise(ptx, "=r,r", [thread], tl.int32, False, 1)


@triton.jit
def at(address, words):
    return address + 4 * words


@triton.jit
def load(address, OFFSET: tl.constexpr):
    ptx: tl.constexpr = _in_bytes("ld.shared.f32 $0, [$1+#];", OFFSET)
    return tl.inline_asm_elementwise(ptx, "=f,r", [address], tl.float32, False, 1)


@triton.jit
def load_run(address, OFFSET: tl.constexpr, COUNT: tl.constexpr):
    """A tuple of COUNT adjacent words, read four at a time. The first is at a multiple of 4."""
    run = ()
    for first in tl.static_range(0, COUNT, 4):
        run += _load_vector(address, OFFSET + first, min(COUNT - first, 4))
    return run


@triton.jit
def _load_vector(address, OFFSET: tl.constexpr, COUNT: tl.constexpr):
    if COUNT == 1:
        words = (load(address, OFFSET),)
    elif COUNT == 2:
        two: tl.constexpr = _in_bytes("ld.shared.v2.f32 {$0, $1}, [$2+#];", OFFSET)
        a, b = tl.inline_asm_elementwise(
            two, "=f,=f,r", [address], (tl.float32, tl.float32), False, 1
        )
        words = (a, b)
    else:
        four: tl.constexpr = _in_bytes("ld.shared.v4.f32 {$0, $1, $2, $3}, [$4+#];", OFFSET)
        a, b, c, d = tl.inline_asm_elementwise(
            four,
            "=f,=f,=f,=f,r",
            [address],
            (tl.float32, tl.float32, tl.float32, tl.float32),
            False,
            1,
        )
        # One four-word load is cheaper than loads of two words and one. So with COUNT 3 this reads
        # a fourth word, which the kernel must have written.
        words = (a, b, c) if COUNT == 3 else (a, b, c, d)
    return words


@triton.jit
def store(address, OFFSET: tl.constexpr, value, mask=None):
    if mask is None:
        always: tl.constexpr = _in_bytes("st.shared.f32 [$1+#], $2;", OFFSET)
        tl.inline_asm_elementwise(always, "=r,r,f", [address, value], tl.int32, False, 1)
    else:
        masked: tl.constexpr = _in_bytes("@$3 st.shared.f32 [$1+#], $2;", OFFSET)
        tl.inline_asm_elementwise(masked, "=r,r,f,b", [address, value, mask], tl.int32, False, 1)


@triton.jit
def store_four(address, OFFSET: tl.constexpr, a, b, c, d):
    """Four adjacent words in one instruction. The first is at a multiple of 4."""
    ptx: tl.constexpr = _in_bytes("st.shared.v4.f32 [$1+#], {$2, $3, $4, $5};", OFFSET)
    tl.inline_asm_elementwise(ptx, "=r,r,f,f,f,f", [address, a, b, c, d], tl.int32, False, 1)


@triton.jit
def sync_block():
    """Order the accesses of all threads in the block."""
    tl.debug_barrier()


@triton.jit
def sync_warp():
    """Order the accesses of the 32 threads in each warp. It waits for no other warp."""
    tl.inline_asm_elementwise("bar.warp.sync 0xffffffff;", "=r", [], tl.int32, False, 1)
