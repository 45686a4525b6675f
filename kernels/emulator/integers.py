"""What PTX's integer, bit and predicate instructions compute.

LLVM leaves a long shift and a division by zero undefined, and the processor may trap on them. So
each function here is defined for all operands.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce

from sutro_check.kernels.emulator.values import Value, bits_of, where

KINDS = {"pred": "pred"} | {
    f"{letter}{bits}": f"{kind}{bits}"
    for letter, kind in ("bu", "uu", "ss")
    for bits in (8, 16, 32, 64)
}
"""The kind of Value for each PTX type."""


def saturated(a: Value, kind: str) -> Value:
    bits, wide = bits_of(kind), a.to("s128" if a.bits == 64 else "s64")
    least = -(2 ** (bits - 1)) if kind[0] == "s" else 0
    most = min(least + 2**bits, 2 ** (wide.bits - 1)) - 1
    return wide.apply("smax", least).apply("smin", most).to(kind)


def _shift_left(a: Value, by: Value) -> Value:
    return where(by < a.bits, a << (by % a.bits).to(a.kind), 0)


def _shift_right(a: Value, by: Value) -> Value:
    shifted = a >> by.apply("umin", a.bits - 1).to(a.kind)
    return shifted if a.kind[0] == "s" else where(by < a.bits, shifted, 0)


def _funnel_shift(low: Value, high: Value, by: Value, left: bool, clamp: bool) -> Value:
    both, by = high.to("u64") << 32 | low.to("u64"), by.apply("umin", 32) if clamp else by & 31
    return (both << by.to("u64") >> 32 if left else both >> by.to("u64")).to("u32")


def _divide(a: Value, b: Value) -> Value:
    """PTX leaves the quotient by zero unspecified. Here all its bits are set."""
    negates = (b == -1) & (b < 0)
    quotient = where(negates, -a, a / where(negates | (b == 0), 1, b))
    return where(b == 0, -1, quotient)


def _wide_product(a: Value, b: Value) -> Value:
    double = f"{a.kind[0]}{2 * a.bits}"
    return a.to(double) * b.to(double)


def _high_product(a: Value, b: Value) -> Value:
    return (_wide_product(a, b) >> a.bits).to(a.kind)


def _low_bits(like: Value, count: Value) -> Value:
    return ~_shift_left(like.like(-1), count)


def _extract_bits(a: Value, first: Value, count: Value) -> Value:
    first, count = first & 255, count & 255
    mask = _low_bits(a, count)
    field = _shift_right(a, first) & mask
    if a.kind[0] == "u":
        return field
    return where((count != 0) & (_shift_right(a, first + count - 1) & 1 != 0), field | ~mask, field)


def _insert_bits(field: Value, a: Value, first: Value, count: Value) -> Value:
    mask = _shift_left(_low_bits(a, count & 255), first & 255)
    return a & ~mask | _shift_left(field, first & 255) & mask


def _highest_bit(a: Value, as_shift: bool = False) -> Value:
    zeros = (where(a < 0, ~a, a)).leading_zeros().to("u32")
    return where(zeros == a.bits, -1, zeros if as_shift else zeros.like(a.bits - 1) - zeros)


def _permute_bytes(a: Value, b: Value, selectors: Value) -> Value:
    result = a.like(0)
    for index in range(4):
        selector = selectors >> 4 * index
        byte = where(selector & 4 == 0, a, b) >> (selector & 3) * 8 & 255
        result |= where(selector & 8 == 0, byte, (byte >> 7) * 255) << 8 * index
    return result


def _look_up_bits(a: Value, b: Value, c: Value, table: Value) -> Value:
    rows = (
        (a if row & 4 else ~a)
        & (b if row & 2 else ~b)
        & (c if row & 1 else ~c)
        & -(table >> row & 1)
        for row in range(8)
    )
    return reduce(operator.or_, rows)


def _dot_bytes(a: Value, b: Value, c: Value) -> Value:
    for shift in (24, 16, 8, 0):
        c += (a << shift >> 24) * (b << shift >> 24)
    return c


# Opcode without its type: what it computes, and its sources' kinds. T is the instruction's own
# type, and W is twice as wide.
_OPERATIONS: dict[str, tuple[Callable[..., Value], str]] = {
    "add": (operator.add, "T T"),
    "sub": (operator.sub, "T T"),
    "mul.lo": (operator.mul, "T T"),
    "mul.hi": (_high_product, "T T"),
    "mul.wide": (_wide_product, "T T"),
    "mad.lo": (lambda a, b, c: a * b + c, "T T T"),
    "mad.hi": (lambda a, b, c: _high_product(a, b) + c, "T T T"),
    "mad.wide": (lambda a, b, c: _wide_product(a, b) + c, "T T W"),
    "mul24.lo": (lambda a, b: (a << 8 >> 8) * (b << 8 >> 8), "T T"),
    "dp4a.s32": (_dot_bytes, "s32 T T"),
    "dp4a.u32": (_dot_bytes, "u32 T T"),
    "sad": (lambda a, b, c: where(a < b, b - a, a - b) + c, "T T T"),
    "div": (_divide, "T T"),
    "rem": (lambda a, b: a - _divide(a, b) * b, "T T"),
    "neg": (operator.neg, "T"),
    "abs": (abs, "T"),
    "min": (lambda a, b: where(a < b, a, b), "T T"),
    "max": (lambda a, b: where(a > b, a, b), "T T"),
    "and": (operator.and_, "T T"),
    "or": (operator.or_, "T T"),
    "xor": (operator.xor, "T T"),
    "not": (operator.invert, "T"),
    "lop3": (_look_up_bits, "T T T T"),
    "shl": (_shift_left, "T u32"),
    "shr": (_shift_right, "T u32"),
    **{
        f"shf.{side}.{mode}": (partial(_funnel_shift, left=left, clamp=mode == "clamp"), "T T T")
        for side, left in (("l", True), ("r", False))
        for mode in ("clamp", "wrap")
    },
    "bfe": (_extract_bits, "T u32 u32"),
    "bfi": (_insert_bits, "T T u32 u32"),
    "bfind": (_highest_bit, "T"),
    "bfind.shiftamt": (partial(_highest_bit, as_shift=True), "T"),
    "brev": (lambda a: a.apply("bitreverse"), "T"),
    "clz": (lambda a: a.leading_zeros().to("u32"), "T"),
    "popc": (lambda a: a.apply("ctpop").to("u32"), "T"),
    "prmt": (_permute_bytes, "T T T"),
    # Only atomics have these.
    "exch": (lambda old, new: new, "T T"),
    "cas": (lambda old, expected, new: where(old == expected, new, old), "T T T"),
    "inc": (lambda old, most: where(old >= most, 0, old + 1), "T T"),
    "dec": (lambda old, most: where((old == 0) | (old > most), most, old - 1), "T T"),
}


def _with_carry(name: str, half: Sequence[str], *sources: Value) -> list[Value]:
    """The result and the carry of `add`, `sub` or `mad`. The last source is the carry in."""
    *terms, carry = sources
    if name == "mad":
        terms = [_OPERATIONS[".".join(["mul", *half])][0](*terms[:2]), terms[2]]
    a, b = (term.unsigned() for term in terms)
    one = carry.to(a.kind)
    if name == "sub":
        return [a - b - one, (a < b) | (a - b < one)]
    return [a + b + one, (a + b < a) | (a + b + one < one)]


def operation(
    name: str, modifiers: Sequence[str], kind: str
) -> tuple[Callable[..., Value | Sequence[Value]], list[str]]:
    if "cc" in modifiers:  # lowering has made the carry an operand
        half = [each for each in modifiers if each != "cc"]
        count = {"add": 2, "sub": 2, "mad": 3}[name]
        return partial(_with_carry, name, half), [kind] * count + ["pred"]
    function, sources = _OPERATIONS[".".join([name, *modifiers])]
    return function, sources.replace("T", kind).replace("W", f"u{2 * bits_of(kind)}").split()
