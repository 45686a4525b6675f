"""The float formats and their rounding.

A register holds a float as its bits. The 16-bit formats are converted with integer operations, so
the results are the same on a processor that has no instructions for them.
"""

import math

from sutro_check.kernels.emulator.values import Value, where

BITS = {"f16": 16, "bf16": 16, "f32": 32, "f64": 64}
_EXPONENT_MASKS = {"f16": 0x7C00, "bf16": 0x7F80, "f32": 0x7F800000, "f64": 0x7FF << 52}
_F16_REBIAS = (127 - 15) << 23
_F16_LEAST_NORMAL = 2.0**-14


def decode(bits: Value, kind: str, flush: bool = False) -> Value:
    """The number that the bits stand for, as an `f32` unless it is an `f64`."""
    bits = _flushed(bits, kind) if flush else bits
    if kind == "bf16":
        return (bits.to("u32") << 16).view("f32")
    if kind != "f16":
        return bits.view(kind)
    word = bits.to("u32")
    magnitude = word & 0x7FFF
    normal = (magnitude << 13) + _F16_REBIAS
    subnormal = (magnitude.view("s32").to("f32") * 2.0**-24).unsigned()
    finite = where(magnitude < 0x400, subnormal, normal)
    unsigned = where(magnitude >= 0x7C00, normal + _F16_REBIAS, finite)
    return (unsigned | word << 16 & 0x80000000).view("f32")


def encode(number: Value, kind: str, rounding: str = "rn", flush: bool = False) -> Value:
    """The bits of a number, rounded as PTX's `rn`, `rz`, `rm` or `rp` says, or to `odd`."""
    if number.bits == 64 and BITS[kind] == 16:
        number = encode(number, "f32", "odd").view("f32")  # a second rounding now does no harm
    bits = _nearest(number, kind)
    if rounding != "rn" and number.bits > BITS[kind]:
        rounded = decode(bits, kind).to(number.kind)
        inexact = (rounded < number) | (rounded > number)
        bits = _directed(bits, inexact, abs(rounded) > abs(number), number, rounding)
    return _flushed(bits, kind) if flush else bits


def _directed(
    nearest: Value, inexact: Value, too_large: Value, sign: Value, rounding: str
) -> Value:
    """Round another way, given the nearest float's bits and whether its magnitude is too large."""
    toward_zero = where(inexact & too_large, nearest - 1, nearest)
    if rounding == "odd":
        return where(inexact, toward_zero | 1, nearest)
    away = {"rm": sign < 0, "rp": sign > 0, "rz": inexact.like(0)}[rounding]
    return where(inexact & away, toward_zero + 1, toward_zero)


def _nearest(number: Value, kind: str) -> Value:
    if BITS[kind] > 16:
        return number.to(kind).unsigned()
    word = number.unsigned()
    if kind == "bf16":
        rounded = _drop_bits(word, 16)
    else:
        size = abs(number)
        normal = _drop_bits(size.unsigned() - _F16_REBIAS, 13).apply("umin", 0x7C00)
        subnormal = (size + 0.5).unsigned() & 0x7FF  # 0.5 has the ulp of a subnormal f16
        rounded = where(size < _F16_LEAST_NORMAL, subnormal, normal) | word >> 16 & 0x8000
    return where(is_nan(number), 0x7FFF, rounded).to("u16")


def _drop_bits(word: Value, count: int) -> Value:
    """Shift right, and round to the nearest with ties to even."""
    return (word + ((1 << count - 1) - 1) + (word >> count & 1)) >> count


def _flushed(bits: Value, kind: str) -> Value:
    return where(bits & _EXPONENT_MASKS[kind] == 0, bits & 1 << BITS[kind] - 1, bits)


def to_tf32(word: Value, rounding: str) -> Value:
    """TF32 is a float32 whose last 13 bits are 0. `rna` rounds ties away from zero."""
    kept = {"rna": (word + 0x1000) >> 13, "rn": _drop_bits(word, 13), "rz": word >> 13}[rounding]
    return where(is_nan(word.view("f32")), 0x7FFFE000, kept << 13)


def is_nan(number: Value) -> Value:
    return number != number


def rounded_sum(a: Value, b: Value, kind: str, rounding: str) -> Value:
    """The `f64` sum, rounded so that `encode` gives the correctly rounded float of that kind."""
    total = -(-a - b) if rounding == "rm" else a + b  # rounding down, 1 - 1 is -0.0
    part = total - a
    lost = (a - (total - part)) + (b - part)
    overflows = (abs(total) == math.inf) & (abs(a) < math.inf) & (abs(b) < math.inf)
    lost = where(overflows, -total, lost)
    inexact, too_large = (lost < 0) | (lost > 0), (lost < 0) ^ (total < 0)
    first_rounding = rounding if kind == "f64" else "odd"
    return _directed(total.unsigned(), inexact, too_large, total, first_rounding).view("f64")


def extreme(a: Value, b: Value, largest: bool, keeps_nan: bool = False) -> Value:
    """PTX's `min` and `max`, which put -0.0 below +0.0, and prefer a number to NaN by default."""
    x, y = a.unsigned(), b.unsigned()
    tie = (x & y if largest else x | y).view(a.kind)
    takes_a = (a > b if largest else a < b) | is_nan(a if keeps_nan else b)
    return where(a == b, tie, where(takes_a, a, b))


def exp2(x: Value) -> Value:
    """`2**x` within 2 ulps, as on a card. The C library's would take one lane at a time."""
    bounded = where(x < -160, -160, where(x > 160, 160, x))
    shifted = bounded + 1.5 * 2**23  # its last bits are the nearest whole number
    whole, fraction = shifted.view("s32") - 0x4B400000, bounded - (shifted - 1.5 * 2**23)
    power = x.like(0)
    for degree in range(7, -1, -1):
        power = power * fraction + math.log(2) ** degree / math.factorial(degree)
    for part in (whole >> 1, whole - (whole >> 1)):  # each half has a normal power of two
        power *= ((part + 127) << 23).view("f32")
    return where(is_nan(x), x, power)
