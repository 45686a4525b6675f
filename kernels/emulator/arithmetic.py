"""What each PTX instruction that touches only one thread's registers computes."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sutro_check.kernels.emulator import floats, integers
from sutro_check.kernels.emulator.floats import decode, encode, is_nan
from sutro_check.kernels.emulator.routine import Routine
from sutro_check.kernels.emulator.values import Value, where


class Operation(NamedTuple):
    compute: Callable[..., Value | Sequence[Value]]
    sources: Sequence[str]
    """The kind that each source operand is read as."""


def compute(r: Routine) -> None:
    target, *operands = r.operands
    function, kinds = operation(r.opcode)
    result = function(*(r.read(*each) for each in zip(operands, kinds, strict=True)))
    if isinstance(result, Value):
        r.write(target, result)
    else:
        r.write_each(target, result[: len(target.each())])


def operation(opcode: Sequence[str]) -> Operation:
    """Raises `KeyError` for an opcode, a modifier or a type that is not implemented."""
    name, *modifiers, kind = opcode
    if name == "cvt":
        return _conversion(set(modifiers[:-1]), modifiers[-1], kind)
    if name in ("setp", "set"):
        return _comparison(modifiers, kind, as_number=name == "set")
    if name in ("mov", "cvta", "selp"):
        _allow(modifiers, "to global const shared local" if name == "cvta" else "")
        if name == "selp":
            return Operation(lambda a, b, p: where(p, a, b), [_raw(kind), _raw(kind), "pred"])
        return Operation(lambda a: a, [_raw(kind)])
    if kind.endswith("x2"):
        return _in_halves(operation([name, *modifiers, kind.removesuffix("x2")]))
    if kind in floats.BITS:
        return _float_operation(name, set(modifiers), kind)
    function, sources = integers.operation(name, modifiers, _raw(kind))
    return Operation(function, sources)


def _raw(kind: str) -> str:
    """The kind of Value that holds a PTX type. A float is held as its bits."""
    if kind in ("f16x2", "bf16x2"):
        return "u32"
    return f"u{floats.BITS[kind]}" if kind in floats.BITS else integers.KINDS[kind]


def _allow(modifiers: Sequence[str] | set[str], known: str) -> None:
    if unknown := set(modifiers) - set(known.split()):
        raise KeyError(unknown)


def _in_halves(narrow: Operation) -> Operation:
    def on_pairs(*pairs: Value) -> Value:
        halves = [pair.view(narrow.sources[0], 2 * max(pair.lanes, 1)) for pair in pairs]
        result = narrow.compute(*halves)
        assert isinstance(result, Value)
        return result.view("u32", pairs[0].lanes)

    return Operation(on_pairs, ["u32"] * len(narrow.sources))


# Name: how many sources, and what it computes. The approximate ones are computed accurately.
_FLOAT_OPERATIONS: dict[str, tuple[int, Callable[..., Value]]] = {
    "add": (2, operator.add),
    "sub": (2, operator.sub),
    "mul": (2, operator.mul),
    "div": (2, operator.truediv),
    "fma": (3, lambda a, b, c: a.apply("fma", b, c)),
    "neg": (1, operator.neg),
    "abs": (1, abs),
    "min": (2, lambda a, b: floats.extreme(a, b, largest=False)),
    "max": (2, lambda a, b: floats.extreme(a, b, largest=True)),
    "min.NaN": (2, lambda a, b: floats.extreme(a, b, largest=False, keeps_nan=True)),
    "max.NaN": (2, lambda a, b: floats.extreme(a, b, largest=True, keeps_nan=True)),
    "copysign": (2, lambda sign, a: a.apply("copysign", sign)),
    "rcp": (1, lambda a: a.like(1) / a),
    "sqrt": (1, lambda a: a.apply("sqrt")),
    "rsqrt": (1, lambda a: a.like(1) / a.apply("sqrt")),
    "ex2": (1, floats.exp2),
    "lg2": (1, lambda a: a.apply("log2")),
    "sin": (1, lambda a: a.apply("sin")),
    "cos": (1, lambda a: a.apply("cos")),
    "tanh": (1, lambda a: a.apply("tanh")),
}
_TERMS: dict[str, Callable[..., tuple[Value, Value]]] = {
    "add": lambda a, b: (a, b),
    "sub": lambda a, b: (a, -b),
    "fma": lambda a, b, c: (a * b, c),  # the product of two narrower floats is exact in f64
}
_CLASSES: dict[str, Callable[[Value], Value]] = {
    "finite": lambda a: abs(a) < math.inf,
    "infinite": lambda a: abs(a) == math.inf,
    "number": lambda a: ~is_nan(a),
    "notanumber": is_nan,
}


def _float_operation(name: str, modifiers: set[str], kind: str) -> Operation:
    if name == "testp":
        (test,) = map(_CLASSES.__getitem__, modifiers)
        return Operation(lambda a: test(decode(a, kind)), [_raw(kind)])
    _allow(modifiers, "rn rz rm rp ftz sat relu approx full NaN xorsign abs")
    name = {"mad": "fma"}.get(name, name) + (".NaN" if "NaN" in modifiers else "")
    count, function = _FLOAT_OPERATIONS[name]
    rounding, flush = _rounding(modifiers), "ftz" in modifiers
    in_f64 = rounding != "rn" or (name == "fma" and floats.BITS[kind] == 16)
    if in_f64 and kind == "f64" and name not in ("add", "sub"):
        raise KeyError(rounding)

    def on_bits(*sources: Value) -> Value:
        numbers = [decode(source, kind, flush) for source in sources]
        if in_f64:
            numbers = [number.to("f64") for number in numbers]
        if in_f64 and name in _TERMS:
            result = floats.rounded_sum(*_TERMS[name](*numbers), kind, rounding)
        elif "xorsign" in modifiers:
            sign = (numbers[0].unsigned() ^ numbers[1].unsigned()).view("f32")
            result = function(*map(abs, numbers)).apply("copysign", sign)
        else:
            result = function(*numbers)
        return encode(_clamped(result, modifiers), kind, rounding, flush)

    return Operation(on_bits, [_raw(kind)] * count)


def _rounding(modifiers: set[str]) -> str:
    return min(modifiers & {"rz", "rm", "rp", "rna"}, default="rn")


def _clamped(number: Value, modifiers: set[str]) -> Value:
    if "sat" in modifiers:
        return where(number > 0, where(number < 1, number, 1), 0)
    return where(number <= 0, 0, number) if "relu" in modifiers else number


_RELATIONS: dict[str, Callable[[Value, Value], Value]] = {
    **{name: getattr(operator, name) for name in ("eq", "lt", "le", "gt", "ge")},
    "lo": operator.lt,
    "ls": operator.le,
    "hi": operator.gt,
    "hs": operator.ge,
    "ne": lambda a, b: (a < b) | (a > b),
    "nan": lambda a, b: is_nan(a) | is_nan(b),
    "num": lambda a, b: ~(is_nan(a) | is_nan(b)),
}
_TRUE = {"u32": -1, "s32": -1, "f32": 0x3F800000, "f16x2": 0x3C00, "f16": 0x3C00}


def _comparison(modifiers: list[str], kind: str, as_number: bool) -> Operation:
    """`setp` and `set`. A second result negates the first, or is for a pair's upper halves."""
    true = modifiers.pop() if as_number else ""
    relation, *rest = modifiers
    _allow(rest, "ftz and or xor")
    combine = [getattr(operator, f"__{name}__") for name in rest if name != "ftz"]
    element = kind.removesuffix("x2")

    def holds(a: Value, b: Value) -> Value:
        if element in floats.BITS:
            a, b = (decode(each.to(_raw(element)), element, "ftz" in rest) for each in (a, b))
        if relation in _RELATIONS:
            return _RELATIONS[relation](a, b)
        return _RELATIONS[relation.removesuffix("u")](a, b) | _RELATIONS["nan"](a, b)

    def compare(a: Value, b: Value, *third: Value) -> Value | list[Value]:
        first = holds(a, b)
        results = [first, ~first if element == kind else holds(a >> 16, b >> 16)]
        results = [combine[0](result, *third) for result in results] if combine else results
        if not as_number:
            return results
        low, high = (where(result, a.like(_TRUE[true]).to("u32"), 0) for result in results)
        return low if element == kind else low & 0xFFFF | high << 16

    return Operation(compare, [_raw(kind)] * 2 + ["pred"] * len(combine))


_TO_WHOLE = {"rzi": "trunc", "rni": "rint", "rmi": "floor", "rpi": "ceil"}


def _conversion(modifiers: set[str], target: str, source: str) -> Operation:
    _allow(modifiers, "rn rz rm rp rna rzi rni rmi rpi ftz sat relu")
    rounding = _rounding(modifiers)
    if target == "tf32":
        _allow(modifiers, "rn rz rna")
        return Operation(lambda a: floats.to_tf32(a, rounding), ["u32"])
    element = target.removesuffix("x2")
    if source in ("s64", "u64") and (rounding != "rn" or element == "bf16"):
        raise KeyError(source)

    def convert(a: Value) -> Value:
        if source in floats.BITS:
            a = decode(a, source, "ftz" in modifiers and source == "f32")
            for name in modifiers & _TO_WHOLE.keys():
                a = a.apply(_TO_WHOLE[name])
        elif element in floats.BITS:
            a = a.to("f32" if (element, rounding) == ("f32", "rn") else "f64")
        elif "sat" in modifiers:
            return integers.saturated(a, _raw(target))
        if element not in floats.BITS:
            return a.to(_raw(target))
        flush = "ftz" in modifiers and element == "f32"
        return encode(_clamped(a, modifiers), element, rounding, flush)

    def convert_two(high: Value, low: Value) -> Value:
        return convert(high).to("u32") << 16 | convert(low).to("u32")

    if element == target:
        return Operation(convert, [_raw(source)])
    return Operation(convert_two, [_raw(source)] * 2)
