"""Why something can't be traced, and what to write in its place."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from sutro_check.gridmodel.lines import fault

BRANCH = (
    "a grid program can't branch on data, as `if`, `while`, `and`, `or`, `min` and `max` do; "
    "compute both sides, and choose with np.where"
)
NUMBER = (
    "a traced value can't become a Python number, as it is not known until the program runs; "
    "keep it an array, and choose with np.where"
)
INTO_PLAIN = (
    "a traced value can't go into a plain NumPy array; make the array with np.zeros_like(x) or "
    "np.zeros(shape, np.float32, like=x), where x is traced; write `a = a + x` for `a += x`, "
    "np.stack for np.array, and x.astype(np.float32) for np.asarray(x) or np.float32(x)"
)
PLAIN_TABLE = (
    "traced integers can't go into a plain NumPy array, or index one; make that array with "
    "np.array(table, like=x), where x is traced, and write y.astype(np.float32) for np.float32(y)"
)
MASK = (
    "x[mask] has a size that depends on data; zero the other rows with np.where, or route the "
    "flagged ones with sutro_check.reference.routing.pick"
)
DATA_INDEX = (
    "no address can depend on data, so only `table[labels]` can be traced, with no other index; "
    "compare the labels and use np.where, or sutro_check.reference.ordered.one_hot"
)
LABELS_AS_CONSTANTS = (
    "NumPy was given the labels as a plain array, and the result was used in a way that can't be "
    "followed; use sutro_check.reference.ordered.one_hot, or compare the labels and use np.where"
)
NOT_REPEATABLE = (
    "this changes when the function, or the body of one of its loops, runs again, and a program "
    "does the same in every pass; carry a counter as state, seed a generator inside the function, "
    "and draw its numbers before the loop"
)
SOME_ROWS = (
    "only all the rows of a long axis can be assigned to at once; build the array with "
    "np.concatenate or np.where, or change a copy of the rows"
)
STALE = (
    "this array may share words with another that has been changed in place, which can't be "
    "followed; .copy() it when you take it, or write `a = a + x` for `a += x`"
)
ESCAPED = "this array was made inside a loop's body; to use it outside, return it from the body"
OUTER_WRITE = "a loop's body can't change an array from outside it; carry the array as state"
INTEGER_RANGE = "traced integers must be from 0 to 8,388,607; use float32 for other numbers"
INTEGER_ARITHMETIC = (
    "the grid has arithmetic only on float32; convert integers and booleans with "
    ".astype(np.float32)"
)
POWER = (
    "only x**2 has fixed bits; multiply out a whole power, or use root, exp and log from "
    "sutro_check.reference.numerics"
)
SCALAR_POWER = "NumPy squares a single number with the C library's pow, not exactly; write x * x"
BIT_OPERATION = "upstream's scorer refuses bit operations, so &, |, ^ and ~ take only booleans"
TO_INTEGER = (
    "the grid can't turn a float into an integer; round with "
    "sutro_check.reference.numerics.nearest, and choose by comparing"
)

_NO_INSTRUCTION = "the grid has no instruction for it; use sutro_check.reference.numerics."
_REASONS = {
    "sum mean nansum average var std cumsum trace add.reduce add.accumulate prod norm cov": (
        "NumPy doesn't fix the order of its terms, so it has no fixed bits; use "
        "sutro_check.reference.ordered.sum_rows"
    ),
    "matmul dot vdot vecdot matvec inner tensordot einsum": (
        "BLAS doesn't fix the order of its terms, so it has no fixed bits; use "
        "sutro_check.reference.ordered.matmul"
    ),
    "inv pinv solve lstsq det slogdet cholesky": (
        "LAPACK has no fixed bits; use invert, cholesky or solve_lower from "
        "sutro_check.reference.numerics"
    ),
    "sqrt": _NO_INSTRUCTION + "root",
    "log log2 log10 log1p": _NO_INSTRUCTION + "log",
    "exp exp2 expm1 tanh": _NO_INSTRUCTION + "exp",
    "round around rint floor ceil trunc floor_divide remainder": _NO_INSTRUCTION + "nearest",
    "sort argsort partition argpartition nonzero flatnonzero unique bincount take_along_axis": (
        "no address can depend on data; choose with np.where, or route rows with "
        "sutro_check.reference.routing.pick"
    ),
    "item tolist": "the values are not known until the program runs; keep them an array",
}
_REASON_FOR = {name: reason for names, reason in _REASONS.items() for name in names.split()}


def for_function(function: Any) -> str:
    name = _name(function)
    reason = _REASON_FOR.get(name, "docs/tracing.md lists what can")
    return f"{name} can't be traced: {reason}"


def for_dtype(dtype: np.dtype[Any]) -> str:
    if dtype.kind in "iu":
        return f"{dtype} can't be traced; a word has 32 bits, so use int64, int32 or uint32"
    return (
        f"this makes {dtype}, and the grid computes only in float32; give arrays "
        "dtype=np.float32, and wrap NumPy's scalars, and both numbers in an np.where, in np.float32"
    )


def require_arguments(
    function: Any, ours: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> None:
    """Refuse arguments that NumPy's function takes and its traced version doesn't."""
    signature = inspect.signature(ours)
    try:
        signature.bind(*args, **kwargs)
    except TypeError:
        unknown = [f"{keyword}=" for keyword in kwargs if keyword not in signature.parameters]
        raise fault(
            f"{_name(function)} can't be traced with {', '.join(unknown) or 'these arguments'}; "
            f"it takes only ({', '.join(signature.parameters)})"
        ) from None


def _name(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    prefix = f"{owner.__name__}." if isinstance(owner, np.ufunc) else ""
    return f"{prefix}{function.__name__}"
