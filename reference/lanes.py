"""The ordered matrix product at the processor's full width, for numba code.

An ordered sum can't be split across vector lanes, but sixteen different sums can run side by
side. numba finds that only when shapes are compile-time constants, which would cost seconds of
compiling for each shape. Naming the vector type gives one compiled product for every shape.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from sutro_check.base.arrays import Floats
from sutro_check.base.jit import jit

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_lanes = _LanesType("float32x16")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))
_intrinsic = cast(Callable[[Any], Callable[..., Any]], intrinsic)


def padded(rows: int, columns: int) -> Floats:
    """Zeros, with each row lengthened to a whole number of vectors and aligned to one."""
    columns = -(-columns // LANES) * LANES
    spare = np.zeros(rows * columns + LANES, np.float32)
    first = -spare.ctypes.data // spare.itemsize % LANES
    return spare[first : first + rows * columns].reshape(rows, columns)


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, arguments[0])
    item = cgutils.get_item_pointer(context, builder, kind, array, arguments[1:3])
    return builder.bitcast(item, _VECTOR.as_pointer())


@_intrinsic
def _zeros(_: Any) -> Any:
    return _lanes(), lambda *_: _VECTOR(None)


@_intrinsic
def _load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, arguments), align=4)

    return _lanes(matrix, types.intp, types.intp), emit


@_intrinsic
def _store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _pointer(context, builder, signature, arguments), align=4)

    return types.none(matrix, types.intp, types.intp, value), emit


@_intrinsic
def _add_product(_: Any, total: Any, factor: Any, vector: Any) -> Any:
    """`total + factor * vector`, rounded twice: LLVM fuses only when it is allowed to."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[1], ir.IntType(32)(0))
        spread = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))
        return builder.fadd(arguments[0], builder.fmul(spread, arguments[2]))

    return _lanes(total, types.float32, vector), emit


@_intrinsic
def _where_positive(_: Any, gate: Any, vector: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        positive = builder.fcmp_ordered(">", arguments[0], _VECTOR(None))
        return builder.select(positive, arguments[1], _VECTOR(None))

    return _lanes(gate, vector), emit


@jit
def add_multiple(out: Floats, factor: np.float32, terms: Floats) -> None:
    """`out += factor * terms`, for padded arrays. A single row of terms serves every row."""
    for column in range(0, out.shape[1], LANES):
        for row in range(len(out)):
            term = _load(terms, min(row, len(terms) - 1), column)
            _store(out, row, column, _add_product(_load(out, row, column), factor, term))


@jit
def keep_where_positive(out: Floats, gate: Floats) -> None:
    """`out = where(gate > 0, out, +0)`, for padded arrays."""
    for column in range(0, out.shape[1], LANES):
        for row in range(len(out)):
            kept = _where_positive(_load(gate, row, column), _load(out, row, column))
            _store(out, row, column, kept)


@jit
def matmul_into(out: Floats, left: Floats, right: Floats) -> None:
    """`out = left @ right`, ordered. `out` and `right` come from `padded`; `left` is any view.

    `out` and `right` set the sizes, so `left` may have spare columns.
    """
    last = out.shape[0] - 1
    # Five rows at a time hide the latency of an add. Past the end, the last row is done again.
    for r0 in range(0, out.shape[0], 5):
        r1, r2, r3, r4 = min(r0 + 1, last), min(r0 + 2, last), min(r0 + 3, last), min(r0 + 4, last)
        for column in range(0, out.shape[1], LANES):
            t0 = t1 = t2 = t3 = t4 = _zeros()
            for k in range(right.shape[0]):
                vector = _load(right, k, column)
                t0 = _add_product(t0, left[r0, k], vector)
                t1 = _add_product(t1, left[r1, k], vector)
                t2 = _add_product(t2, left[r2, k], vector)
                t3 = _add_product(t3, left[r3, k], vector)
                t4 = _add_product(t4, left[r4, k], vector)
            _store(out, r0, column, t0)
            _store(out, r1, column, t1)
            _store(out, r2, column, t2)
            _store(out, r3, column, t3)
            _store(out, r4, column, t4)
