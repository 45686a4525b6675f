"""The emulator's rounding, against NumPy's conversions and against exact fractions."""

import math
from fractions import Fraction

import numpy as np
import pytest

from sutro_check.testing.ptx import THREADS, run

pytestmark = pytest.mark.fast

HALVES = np.arange(2**16, dtype=np.uint16).view(np.float16)
# Significant bits, and the exponents of the least subnormal and of the first overflow.
FORMATS = {
    "f16": (11, -24, 16),
    "bf16": (8, -133, 128),
    "f32": (24, -149, 128),
    "f64": (53, -1074, 1024),
}


def each(lines, *columns):
    """Run once for each row of the columns, whose words are in `%a`, `%b`, `%c` and `%w`."""
    rows = np.zeros((len(columns[0]), 4), np.uint32)
    rows[:, : len(columns)] = np.stack(columns, 1)
    load = "mad.wide.u32 %d, %id, 16, %data; ld.global.v4.u32 {%a, %b, %c, %w}, [%d]"
    return run(f"{load}; {lines}", len(rows) // THREADS, rows, check=False)


def assert_same_floats(found, wanted):
    np.testing.assert_array_equal(found, wanted)
    assert (np.signbit(found) == np.signbit(wanted))[~np.isnan(wanted)].all()


def test_every_float16_widens_as_in_numpy():
    found = each("cvt.f32.f16 %r, %a", HALVES.view(np.uint16))
    assert_same_floats(found.view(np.float32), HALVES.astype(np.float32))


@np.errstate(all="ignore")
@pytest.mark.parametrize("nudge", [0, 0xFFF, 0x1000, 0x1001, 0x400000, 0x400001])
def test_floats_at_and_between_all_float16s_narrow_as_in_numpy(nudge):
    words = HALVES.astype(np.float32).view(np.uint32) + nudge
    found = each("cvt.rn.f16.f32 %r, %a", words).astype(np.uint16)
    assert_same_floats(found.view(np.float16), words.view(np.float32).astype(np.float16))


def rounded(exact, kind, mode):
    digits, least, overflow = FORMATS[kind]
    exponent = abs(exact.numerator).bit_length() - exact.denominator.bit_length()
    exponent += abs(exact) >= Fraction(2) ** exponent
    unit = Fraction(2) ** max(exponent - digits, least)
    to_whole = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}[mode]
    result, sign = to_whole(exact / unit) * unit, 1 if exact > 0 else -1
    if abs(result) < 2**overflow:
        return float(result)
    goes_on = abs(to_whole(sign * 0.75)) == 1
    return sign * (math.inf if goes_on else float(2**overflow - 2 ** (overflow - digits)))


def numbers(words, kind):
    if kind == "f16":
        return words.astype(np.uint16).view(np.float16).tolist()
    return (words << 16 if kind == "bf16" else words).view(np.float32).tolist()


def finite_words(kind, seed):
    """Half are anywhere. The rest have few bits and are near 1, so that they tie and cancel."""
    bits, one = {"f16": (16, 0x3C00), "bf16": (16, 0x3F80), "f32": (32, 0x3F800000)}[kind]
    generator = np.random.default_rng(seed)
    words = generator.integers(0, 2**bits, 4 * THREADS, np.uint32)
    words[::2] = words[::2] & (0x8023 << bits - 16 | 3) | one
    return np.where(np.isfinite(numbers(words, kind)), words, one).astype(np.uint32)


EXACT = {
    "add": lambda a, b, c: a + b,
    "mul": lambda a, b, c: a * b,
    "div": lambda a, b, c: a / b,
    "fma": lambda a, b, c: a * b + c,
    "cvt": lambda a, b, c: a,
}


@pytest.mark.parametrize(
    "opcode",
    [
        *("add.rz.f32", "add.rm.f32", "mul.rp.f32", "div.rz.f32", "fma.rn.f32", "fma.rm.f32"),
        *("add.rn.f16", "mul.rn.f16", "fma.rn.f16", "fma.rn.bf16"),
        *("cvt.rz.f16.f32", "cvt.rp.f16.f32", "cvt.rn.bf16.f32", "cvt.rz.bf16.f32"),
    ],
)
def test_a_result_is_the_exact_one_rounded_once(opcode):
    name, mode, *kinds = opcode.split(".")
    columns = [finite_words(kinds[-1], seed) for seed in range(3)]
    sources = {"cvt": "%a", "fma": "%a, %b, %c"}.get(name, "%a, %b")
    rows = zip(*(map(Fraction, numbers(words, kinds[-1])) for words in columns), strict=True)
    wanted = [rounded(EXACT[name](*row), kinds[0], mode) for row in rows]
    assert numbers(each(f"{opcode} %r, {sources}", *columns), kinds[0]) == wanted


@pytest.mark.parametrize("mode", ["rz", "rp"])
def test_a_float64_sum_is_rounded_as_it_is_told(mode):
    terms = np.random.default_rng(0).standard_normal((THREADS, 2)) * [1, 1e-3]
    terms[0] = np.finfo(float).max
    add = f"mov.b64 %d, {{%a, %b}}; mov.b64 %e, {{%c, %w}}; add.{mode}.f64 %d, %d, %e"
    parts = ["{%r, %a}", "{%a, %r}"]
    halves = [each(f"{add}; mov.b64 {part}, %d", *terms.view(np.uint32).T) for part in parts]
    wanted = [rounded(Fraction(a) + Fraction(b), "f64", mode) for a, b in terms.tolist()]
    assert np.stack(halves, 1).view(float).ravel().tolist() == wanted


@np.errstate(all="ignore")
def test_the_approximate_power_of_two_is_within_two_ulps():
    x = np.linspace(-155, 130, 64 * THREADS, dtype=np.float32)
    x[:3] = -np.inf, np.inf, np.nan
    found = each("ex2.approx.f32 %r, %a", x.view(np.uint32)).view(np.float32)
    wanted = np.exp2(x.astype(float)).astype(np.float32)
    assert_same_floats(found[:3], wanted[:3])
    assert abs(found[3:].view(np.int32) - wanted[3:].view(np.int32)).max() <= 2
