"""Matrix products: a warp's `mma`, and the parts that lowering makes an H100's `wgmma` from.

Each product is exact, and the products are added in order of depth. A card adds them in another
order and with other rounding, so its last bits may differ.
"""

import re

from sutro_check.kernels.emulator import floats, layout
from sutro_check.kernels.emulator.layout import Status
from sutro_check.kernels.emulator.routine import Field, Routine
from sutro_check.kernels.emulator.values import Value, where
from sutro_check.kernels.plan import WARP

_OPCODE = re.compile(r"mma\.sync\.aligned\.m(8|16)n8k(\d+)\.row\.col(\.satfinite|\.rn)?(\.\w+){4}")


def product(r: Routine) -> None:
    """`D = A @ B + C`. Lane `4g + t` holds parts of rows g and g + 8 of A, C and D, and of column g
    of B. In C and D those are columns 2t and 2t + 1. In A and B they are every fourth register's
    worth of the depth, starting at the t-th.
    """
    shape = _OPCODE.fullmatch(".".join(r.opcode))
    if not shape:
        raise KeyError(r.opcode)
    halves, depth = int(shape[1]) // 8, int(shape[2])
    result_kind, *kinds = r.opcode[-4:]
    target, *operands = r.operands
    a, b, c = (_elements(r, *each) for each in zip(operands, kinds, strict=True))
    r.require()
    start = [element for register in c for element in register]
    saturates = shape[3] == ".satfinite"
    sums = [each.like(0) for each in start] if saturates else start
    for k in range(depth):
        register, place = divmod(k, 4 * len(b[0]))
        t, element = divmod(place, len(b[0]))
        for half in range(halves):
            left = a[halves * register + half][element].pick(n // 4 * 4 + t for n in range(WARP))
            for odd in range(2):
                right = b[register][element].pick(n % 4 * 8 + 4 * odd + t for n in range(WARP))
                sums[2 * half + odd] = _multiply_add(left, right, sums[2 * half + odd])
    if saturates:
        sums = [each.apply("sadd.sat", total) for each, total in zip(start, sums, strict=True)]
    if result_kind == "f16":
        bits = [floats.encode(total, "f16").to("u32") for total in sums]
        sums = [low | high << 16 for low, high in zip(bits[::2], bits[1::2], strict=True)]
    r.write_each(target, sums)


def _multiply_add(a: Value, b: Value, c: Value) -> Value:
    """`a * b + c`. A product of narrow floats is exact in `f32`, so it need not be fused."""
    intrinsic = {"f32": "fmuladd", "f64": "fma"}.get(c.kind)
    return a.apply(intrinsic, b, c) if intrinsic else a * b + c


def _elements(r: Routine, operand: Field, kind: str) -> list[list[Value]]:
    """The numbers that each of an operand's registers holds."""

    def unpack(part: Field) -> list[Value]:
        if kind in ("f32", "f64", "s32"):
            return [r.read(part, kind)]
        word = r.read(part, "u32")
        if kind == "tf32":
            return [(word >> 13 << 13).view("f32")]  # a card ignores the last bits
        if kind in ("s8", "u8"):
            return [(word >> shift).to(kind).to("s32") for shift in range(0, 32, 8)]
        if floats.BITS[kind] != 16:
            raise KeyError(kind)
        return [floats.decode(half, kind) for half in (word, word >> 16)]

    return list(map(unpack, operand.each()))


def group_operation(r: Routine) -> None:
    """What is left of `wgmma` once lowering has replaced its products."""
    match r.opcode[1]:
        case "commit_group":
            r.trace(layout.COMMIT, layout.PRODUCT)
        case "wait_group":
            r.trace(layout.WAIT, layout.PRODUCT, r.operands[0].compiled_in())
        case "rows_of_a" | "rows_of_b":
            _row_addresses(r)
        case name if name != "fence":
            raise KeyError(name)


def _row_addresses(r: Routine) -> None:
    """The addresses with which `ldmatrix` loads a warp's part of the matrix that a descriptor
    gives: 16 rows of A, or 8 rows of B. Rows come in eights, and higher bits permute their halves.
    """
    target, source, first_row = r.operands
    descriptor = r.read(source, "u64")
    if r.opcode[1] == "rows_of_a":
        row, half = r.lane % 16 + r.warp["number"].to("u32") % 4 * 16, r.lane / 16
    else:
        row, half = r.lane % 8 + r.read(first_row, "u32"), r.lane / 8 % 2
    start, stride = ((descriptor >> at).to("u32") % 0x4000 * 16 for at in (0, 32))
    swizzle = (descriptor >> 62).to("u32")
    r.fail(((swizzle == 0) | (descriptor >> 49 & 7 != 0)).mask(), Status.UNSUPPORTED)
    row_bytes = where(swizzle == 0, 16, swizzle.like(256) >> swizzle)
    address = start + row / 8 * stride + row % 8 * row_bytes + 16 * half
    r.write(target, address ^ address >> 3 & row_bytes - 16)


def proxy_fence(r: Routine) -> None:
    """`fence.proxy.async`, which makes earlier writes to shared memory visible to `wgmma`."""
    if r.opcode[1:3] != ("proxy", "async"):
        raise KeyError(r.opcode)
    r.trace(layout.PROXY_FENCE)
