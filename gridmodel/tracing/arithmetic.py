"""NumPy's arithmetic, comparisons and choices, for traced arrays.

They come down to the four operations, `select`, and comparisons by `lt` and `eq`, which are all
that upstream's tools know. Booleans and integers are raw words.
"""

from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike

from sutro_check.gridmodel.lines import fault
from sutro_check.gridmodel.tracing import advice
from sutro_check.gridmodel.tracing.arrays import (
    INTEGERS,
    Traced,
    common_dtype,
    implements,
    lift,
    longest_loop,
    mapped,
    supported,
)
from sutro_check.gridmodel.tracing.recording import graph
from sutro_check.reference import loops

F = np.float32


def elementwise(op: str, dtype: DTypeLike, *operands: Traced) -> Traced:
    g, ndim = graph(), len(np.broadcast_shapes(*(x.shape for x in operands)))
    arrays = [x if x.ndim == ndim else x[(np.newaxis,) * (ndim - x.ndim)] for x in operands]
    axis = longest_loop(arrays)
    arrays = [x.looped(axis) for x in arrays]
    nodes = [x.nodes for x in arrays]
    g.begin_origin(np.broadcast(*nodes).size)
    rows = next((x.rows for x in arrays if x.rows), None)
    return Traced(mapped(partial(g.apply, op), *nodes), np.dtype(dtype), axis, rows)


def _arithmetic(op: str, a: Any, b: Any) -> Traced:
    if common_dtype(a, b) != F:
        raise fault(advice.INTEGER_ARITHMETIC)
    return elementwise(op, F, lift(a, F), lift(b, F))


def _compare(op: str, a: Any, b: Any) -> Traced:
    dtype = common_dtype(a, b)
    return elementwise(op, bool, lift(a, dtype), lift(b, dtype))


@implements(np.where)
def where(condition: Any, a: Any = None, b: Any = None) -> Traced:
    if a is None or b is None:
        raise fault(advice.MASK)
    dtype = common_dtype(a, b)
    return elementwise("select", dtype, lift(condition, bool), lift(a, dtype), lift(b, dtype))


@implements(np.astype, np.ndarray.astype)
def astype(x: Traced, dtype: DTypeLike, copy: bool = True) -> Traced:
    x, dtype = lift(x), supported(dtype)
    if dtype == x.dtype and not copy:
        return x
    if dtype.kind == "b" and x.dtype.kind != "b":
        return _not(x == 0)
    if dtype.kind == "f" and x.dtype.kind == "b":
        return where(x, F(1), F(0))
    if dtype.kind != "f" and x.dtype.kind == "f":
        raise fault(advice.TO_INTEGER)
    same_words = Traced(x.nodes.copy(), dtype, x.axis, x.rows)
    if dtype.kind == "f" and x.dtype.kind != "f":  # the raw word n is the float n / 2**149
        return _arithmetic("mul", same_words * F(2.0**100), F(2.0**49))
    return same_words


@implements(np.logical_not)
def _not(x: Any) -> Traced:
    return elementwise("not", bool, lift(x, bool), lift(False))


@implements(np.less_equal)
def _less_equal(a: Any, b: Any) -> Any:
    """`a <= b`. If one side is a finite constant, this is one `<` against the adjacent float."""
    if common_dtype(a, b) == F:
        if _is_finite_constant(b):
            return a < np.nextafter(np.asarray(b, F), F(np.inf))
        if _is_finite_constant(a):
            return np.nextafter(np.asarray(a, F), F(-np.inf)) < b
        return _compare("lt", a, b) | _compare("eq", a, b)
    return _not(_compare("lt", b, a))


def _is_finite_constant(x: Any) -> bool:
    return not isinstance(x, Traced) and bool(np.all(np.abs(x) < np.finfo(F).max))


def _extreme(beats: Any, ties_or_beats: Any, a: Any, b: Any) -> Any:
    """`np.maximum` or `np.minimum`, with NumPy's bits.

    A NaN propagates. Of 0.0 and -0.0 the result is the second operand, as in NumPy on x86.
    """
    if _is_finite_constant(b):
        return where(ties_or_beats(b, a), b, a)
    found = where(beats(a, b), a, b)
    return found if _is_finite_constant(a) or found.dtype != F else where(a == a, found, a)


@implements(np.clip)
def _clip(x: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    """`np.clip`, with NumPy's signs of zero.

    Where `x` and a bound are zeros of opposite sign, NumPy returns `x` if both bounds are single
    numbers, and otherwise the bound.
    """
    a_min, a_max = (min if a_min is None else a_min), (max if a_max is None else a_max)
    if all(bound is not None and np.size(bound) == 1 for bound in (a_min, a_max)):
        return np.minimum(a_max, np.maximum(a_min, x))
    x = x.copy() if a_min is None else np.maximum(x, a_min)
    return x if a_max is None else np.minimum(x, a_max)


@implements(np.power)
def _power(x: Any, exponent: Any) -> Traced:
    if not np.isscalar(exponent) or exponent != 2:
        raise fault(advice.POWER)
    if not x.ndim:
        raise fault(advice.SCALAR_POWER)
    common_dtype(x, exponent)
    return _arithmetic("mul", x, x)


def _on_booleans(logical: Any, *operands: Any) -> Any:
    if common_dtype(*operands).kind != "b":
        raise fault(advice.BIT_OPERATION)
    return logical(*operands)


def _reduce(ufunc: Any, x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """A reduction by `max`, `min`, `any` or `all`, which may take its terms in any order."""
    x = lift(x, bool if ufunc in (np.logical_and, np.logical_or) else None)
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    for along in sorted(axes, key=lambda each: each == x.axis):
        rows = np.moveaxis(x, along, 0)
        if along == x.axis:
            low, high = (-np.inf, np.inf) if x.dtype == F else (0, INTEGERS[-1])
            start = high if ufunc in (np.minimum, np.logical_and) else low
            x = loops.fold(ufunc, np.full(rows.shape[1:], start).astype(x.dtype), rows)
        else:
            x = reduce(ufunc, rows).copy()
        x = np.expand_dims(x, along)
    return x if keepdims else np.squeeze(x, tuple(axes))


def _best_place(beats: Any, x: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    """`np.argmax` or `np.argmin`: the index of the first NaN, or else of the first best value."""
    values = list(np.ravel(x) if axis is None else np.moveaxis(x, axis, 0))
    best, place = values[0], lift(np.zeros_like(values[0], np.int64))
    for n, value in enumerate(values[1:], 1):
        better = beats(value, best)
        best, place = where(better, value, best), where(better, n, place)
    if x.dtype == F and len(values) > 1:
        for n, value in reversed(list(enumerate(values))):
            place = where(value == value, place, n)
    axes = tuple(range(x.ndim)) if axis is None else axis
    return np.expand_dims(place, axes) if keepdims else place


_DEFINITIONS: dict[Any, Any] = {
    np.add: partial(_arithmetic, "add"),
    np.subtract: partial(_arithmetic, "sub"),
    np.multiply: partial(_arithmetic, "mul"),
    np.divide: partial(_arithmetic, "div"),
    np.positive: lambda x: x * 1,
    np.negative: lambda x: -0.0 - x if x.dtype == F else x * 1,
    np.square: lambda x: x * x,
    np.reciprocal: lambda x: 1 / x,
    np.absolute: lambda x: where(x > 0, x, 0 - x),
    np.less: partial(_compare, "lt"),
    np.equal: partial(_compare, "eq"),
    np.greater: lambda a, b: _compare("lt", b, a),
    np.greater_equal: lambda a, b: _less_equal(b, a),
    np.not_equal: lambda a, b: _not(_compare("eq", a, b)),
    np.isnan: lambda x: x != x,
    np.maximum: partial(_extreme, np.greater, np.greater_equal),
    np.minimum: partial(_extreme, np.less, np.less_equal),
    np.logical_and: lambda a, b: where(a, lift(b, bool), False),
    np.logical_or: lambda a, b: where(a, True, lift(b, bool)),
    np.logical_xor: lambda a, b: lift(a, bool) != lift(b, bool),
    np.bitwise_and: partial(_on_booleans, np.logical_and),
    np.bitwise_or: partial(_on_booleans, np.logical_or),
    np.bitwise_xor: partial(_on_booleans, np.logical_xor),
    np.invert: partial(_on_booleans, np.logical_not),
    np.outer: lambda a, b: np.ravel(a)[:, np.newaxis] * np.ravel(b),
    **dict.fromkeys([np.max, np.amax], partial(_reduce, np.maximum)),
    **dict.fromkeys([np.min, np.amin], partial(_reduce, np.minimum)),
    np.any: partial(_reduce, np.logical_or),
    np.all: partial(_reduce, np.logical_and),
    np.argmax: partial(_best_place, np.greater),
    np.argmin: partial(_best_place, np.less),
}
for _function, _definition in _DEFINITIONS.items():
    implements(_function)(_definition)
