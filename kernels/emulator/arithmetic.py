"""What each PTX instruction that touches only registers computes, for all threads at once."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sutro_check.base.arrays import Array

TYPES: dict[str, np.dtype[Any]] = {
    "pred": np.dtype(bool),
    **{f"f{bits}": np.dtype(f"f{bits // 8}") for bits in (16, 32, 64)},
    **{
        f"{letter}{bits}": np.dtype(f"{kind}{bits // 8}")
        for letter, kind in ("bu", "uu", "si")
        for bits in (8, 16, 32, 64)
    },
}


class Operation(NamedTuple):
    compute: Callable[..., Array]
    sources: Sequence[str]
    """The type that each source operand is read as."""


def _divide(a: Array, b: Array) -> Array:
    quotient: Array = a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b
    return quotient


def _fused(a: Array, b: Array, c: Array) -> Array:
    """Exact for float32: the float64 sum is rounded to odd, so rounding it again does no harm."""
    product = a.astype(np.float64) * b
    total = product + c
    part = total - product
    lost = (product - (total - part)) + (c - part)
    nudge = np.isfinite(total) & (lost != 0) & (total.view(np.uint64) & 1 == 0)
    return np.where(nudge, np.nextafter(total, lost * np.inf), total).astype(np.float32)


def _extreme(pick: np.ufunc, merge_signs: np.ufunc) -> Callable[[Array, Array], Array]:
    """PTX puts -0.0 below +0.0, where NumPy returns either."""

    def compute(a: Array, b: Array) -> Array:
        raw = f"u{a.itemsize}"
        return _select(merge_signs(a.view(raw), b.view(raw)).view(a.dtype), pick(a, b), a == b)

    return compute


def _select(a: Array, b: Array, chosen: Array) -> Array:
    return np.where(chosen, a, b)


def _extract_bits(a: Array, first: Array, count: Array) -> Array:
    bits = 8 * a.itemsize
    count = np.minimum(count, bits - first)
    field = (a << (bits - first - count).astype(a.dtype)) >> (bits - count).astype(a.dtype)
    return np.where(count > 0, field, 0)


def _insert_bits(field: Array, a: Array, first: Array, count: Array) -> Array:
    mask = ((np.ones_like(a) << count) - 1) << first
    merged: Array = a & ~mask | (field << first) & mask
    return merged


def _permute_bytes(a: Array, b: Array, selectors: Array) -> Array:
    pool = np.stack([a, b], axis=1).view(np.int8)
    nibbles = selectors[:, np.newaxis] >> np.arange(0, 16, 4, dtype=np.uint32)
    picked = np.take_along_axis(pool, nibbles & 7, axis=1)
    return np.where(nibbles & 8, picked >> 7, picked).view(np.uint32).ravel()


# Opcode: what it computes, and its sources' types, where "T" is the instruction's own.
_OPERATIONS: dict[str, tuple[Callable[..., Array], str]] = {
    "mov": (lambda a: a, "T"),
    "cvta": (lambda a: a, "T"),
    "add": (np.add, "T T"),
    "sub": (np.subtract, "T T"),
    "mul": (np.multiply, "T T"),
    "mad": (lambda a, b, c: a * b + c, "T T T"),
    "fma": (_fused, "T T T"),
    "div": (_divide, "T T"),
    "rem": (np.fmod, "T T"),
    "neg": (np.negative, "T"),
    "abs": (np.abs, "T"),
    "min": (_extreme(np.fmin, np.bitwise_or), "T T"),
    "max": (_extreme(np.fmax, np.bitwise_and), "T T"),
    "copysign": (lambda sign, a: np.copysign(a, sign), "T T"),
    # A card's approximate versions of these are within a few ulps of them.
    "rcp": (np.reciprocal, "T"),
    "sqrt": (np.sqrt, "T"),
    "rsqrt": (lambda a: 1 / np.sqrt(a), "T"),
    "lg2": (np.log2, "T"),
    "ex2": (np.exp2, "T"),
    "and": (np.bitwise_and, "T T"),
    "or": (np.bitwise_or, "T T"),
    "xor": (np.bitwise_xor, "T T"),
    "not": (np.invert, "T"),
    "shl": (lambda a, by: a << by.astype(a.dtype), "T u32"),
    "shr": (lambda a, by: a >> by.astype(a.dtype), "T u32"),
    "bfe": (_extract_bits, "T u32 u32"),
    "bfi": (_insert_bits, "T T u32 u32"),
    "prmt": (_permute_bytes, "T T T"),
    "popc": (lambda a: np.bitwise_count(a).astype(np.uint32), "T"),
    "selp": (_select, "T T pred"),
}
_UNDERSTOOD = {"rn", "lo", "hi", "wide", "approx", "full", "ftz", "to", "global"}

_COMPARISONS: dict[str, Callable[[Array, Array], Array]] = {
    **{name: getattr(operator, name) for name in ("eq", "lt", "le", "gt", "ge")},
    "ne": lambda a, b: (a < b) | (a > b),
    "nan": lambda a, b: np.isnan(a) | np.isnan(b),
    "num": lambda a, b: ~(np.isnan(a) | np.isnan(b)),
}
_ROUNDINGS = {"rzi": np.trunc, "rni": np.rint, "rmi": np.floor, "rpi": np.ceil}


def operation(opcode: Sequence[str]) -> Operation:
    """Raises `KeyError` for an opcode or a modifier that is not implemented."""
    name, modifiers, kind = opcode[0], opcode[1:-1], opcode[-1]
    if name == "setp":
        return _comparison(*modifiers, kind=kind)
    if name == "cvt":
        return _conversion(*modifiers, source=kind)
    if kind in ("s16x2", "u16x2", "f16x2"):
        return _in_halves(operation((*opcode[:-1], kind.removesuffix("x2"))))
    if kind not in TYPES or not _UNDERSTOOD.issuperset(modifiers):
        raise KeyError(opcode)
    if (name == "mad" and kind.startswith("f")) or (name == "fma" and kind != "f32"):
        raise KeyError(opcode)
    if "wide" in modifiers or "hi" in modifiers:
        return _long_product(name, kind, high="hi" in modifiers)
    compute, sources = _OPERATIONS[name]
    if "ftz" in modifiers:
        compute = _flushing(compute)
    return Operation(compute, sources.replace("T", kind).split())


def _comparison(relation: str, *modifiers: str, kind: str) -> Operation:
    if modifiers:
        raise KeyError(modifiers)
    if relation in _COMPARISONS:
        return Operation(_COMPARISONS[relation], (kind, kind))
    ordered, unordered = _COMPARISONS[relation.removesuffix("u")], _COMPARISONS["nan"]
    return Operation(lambda a, b: ordered(a, b) | unordered(a, b), (kind, kind))


def _conversion(*modifiers: str, source: str) -> Operation:
    target = TYPES[modifiers[-1]]
    if modifiers[:-1] in ((), ("rn",)):
        return Operation(lambda a: a.astype(target), (source,))
    to_whole = _ROUNDINGS[".".join(modifiers[:-1])]
    if target.kind == "f":
        return Operation(to_whole, (source,))
    limits = np.iinfo(target)

    def saturate(a: Array) -> Array:
        whole = np.nan_to_num(to_whole(a).astype(np.longdouble))
        return np.asarray(whole.clip(limits.min, limits.max), target)

    return Operation(saturate, (source,))


def _long_product(name: str, kind: str, high: bool) -> Operation:
    bits = int(kind[1:])
    double = f"{kind[0]}{2 * bits}"
    exact = TYPES.get(double, np.dtype(object))

    def compute(a: Array, b: Array, c: Array | int = 0) -> Array:
        product = a.astype(exact) * b.astype(exact)
        result: Array = ((product >> bits).astype(a.dtype) if high else product) + c
        return result

    return Operation(compute, (kind, kind, kind if high else double)[: {"mul": 2, "mad": 3}[name]])


def _in_halves(narrow: Operation) -> Operation:
    half = TYPES[narrow.sources[0]]
    return Operation(
        lambda *pairs: narrow.compute(*(pair.view(half) for pair in pairs)).view(np.uint32),
        ["b32"] * len(narrow.sources),
    )


def _flushing(compute: Callable[..., Array]) -> Callable[..., Array]:
    def flush(a: Array) -> Array:
        return np.where(np.abs(a) < np.finfo(a.dtype).tiny, a * 0, a)

    return lambda *sources: flush(compute(*map(flush, sources)))
