"""The array that a traced function is given in place of NumPy's.

Its elements are nodes of the graph. One axis, at most, is *looped*: it holds a single node for all
its rows, and becomes a loop in the program. The other axes are written out.
"""

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from sutro_check.base.arrays import Array, Ints
from sutro_check.gridmodel.lines import fault
from sutro_check.gridmodel.tracing import advice
from sutro_check.gridmodel.tracing.graph import Node, Piece, Scope, Subscript
from sutro_check.gridmodel.tracing.recording import RECORDING, Buffer, graph

INTEGERS = range(2**23)
"""As raw words these are subnormal floats, which `cmp` puts in the right order."""

_TAKE_LIKE = (np.zeros, np.ones, np.full, np.eye, np.identity, np.arange, np.array, np.asarray)
"""NumPy dispatches these to a traced array only when it is their `like=` argument."""

Function = TypeVar("Function", bound=Callable[..., Any])
_FUNCTIONS: dict[Any, Callable[..., Any]] = {}


def implements(*functions: Any) -> Callable[[Function], Function]:
    """Registers what NumPy's functions, or `operator`'s, do to traced arrays."""

    def register(implementation: Function) -> Function:
        _FUNCTIONS.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


@dataclass(eq=False, repr=False)
class Traced(NDArrayOperatorsMixin):
    nodes: Array
    """The node of each element. This array has length 1 on the looped axis."""
    dtype: np.dtype[Any]
    axis: int | None = None
    rows: Scope | None = None
    """The looped axis's scope."""
    buffer: Buffer = field(default_factory=Buffer)

    @property
    def shape(self) -> tuple[int, ...]:
        count = self.rows.count if self.rows else 0
        return tuple(count if n == self.axis else size for n, size in enumerate(self.nodes.shape))

    @property
    def ndim(self) -> int:
        return self.nodes.ndim

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def view(self, nodes: Array, axis: int | None) -> "Traced":
        """An array of `nodes`, with the same row loop.

        It shares this array's buffer only if `nodes` is a NumPy view of `self.nodes`, so writes
        alias as they would in NumPy.
        """
        shared = np.may_share_memory(nodes, self.nodes)
        return Traced(nodes, self.dtype, axis, self.rows, self.buffer if shared else Buffer())

    def at(self, row: Subscript, count: int = 1) -> "Traced":
        """`count` rows of the looped axis. `row` may use the counter of `graph().rows(count)`."""
        assert self.rows is not None
        g, loop = graph(), self.rows
        rows = g.rows(count) if count > 1 else None
        g.begin_origin(self.nodes.size)
        nodes = mapped(lambda node: g.at(node, loop, row, rows), self.nodes)
        return Traced(nodes, self.dtype, self.axis if rows else None, rows, self.buffer.snapshot())

    def written_out(self, key: Any = ...) -> "Traced":
        """`self[key]`, with no looped axis."""
        assert self.rows is not None
        g, loop = graph(), self.rows
        along = [-1 if n == self.axis else 1 for n in range(self.ndim)]
        rows = np.arange(loop.count).reshape(along)
        nodes, rows = (np.broadcast_to(array, self.shape)[key] for array in (self.nodes, rows))
        g.begin_origin(rows.size)
        nodes = mapped(lambda node, row: g.at(node, loop, Subscript(int(row))), nodes, rows)
        return Traced(nodes, self.dtype, buffer=self.buffer.snapshot())

    def looped(self, axis: int | None) -> "Traced":
        """The same values, looped over that axis if it is longer than 1, and over no other."""
        if axis == self.axis:
            return self
        flat = self.written_out() if self.rows else self
        if axis is None or (count := flat.shape[axis]) < 2:
            return flat
        g, lanes = graph(), np.moveaxis(flat.nodes, axis, -1)
        if lanes.strides[-1] == 0:
            nodes = lanes[..., 0].copy()
        else:
            g.begin_origin(lanes.size)
            nodes = joined(
                lanes, lambda lane: [Piece(n, None, r) for r, n in enumerate(lane)], count
            )
        nodes = np.expand_dims(nodes, axis)
        return Traced(nodes, self.dtype, axis, g.rows(count), self.buffer.snapshot())

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        function = np.zeros if function is np.empty else function
        if function in _TAKE_LIKE:
            made = function(*args, **kwargs)
            return _call(np.full_like, self, made, made.dtype, made.shape)
        return _call(function, *args, **kwargs)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        out = kwargs.pop("out", [None])[0]
        return _call(function, *inputs, out=out, **kwargs)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Ints:
        if not _are_labels(self):
            reasons = {"b": advice.MASK, "f": advice.INTO_PLAIN}
            raise fault(reasons.get(self.dtype.kind, advice.PLAIN_TABLE))
        return RECORDING.get().decoy_for(self.copy()).astype(dtype or self.dtype)

    def __getattr__(self, name: str) -> Any:
        """An array's methods are NumPy's functions of the same names."""
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array has no attribute {name!r}")
        if name in ("T", "mT"):
            return _call(np.transpose if name == "T" else np.matrix_transpose, self)
        if not callable(method := getattr(np.ndarray, name)):
            raise fault(advice.for_function(method))
        return partial(_call, method if method in _FUNCTIONS else getattr(np, name, method), self)

    def __getitem__(self, key: Any) -> "Traced":
        found: Traced = _call(operator.getitem, self, key)
        return found

    def __setitem__(self, key: Any, value: Any) -> None:
        _call(operator.setitem, self, key, value)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator["Traced"]:
        return (self[n] for n in range(len(self)))

    def __bool__(self) -> NoReturn:
        raise fault(advice.BRANCH)

    def __index__(self) -> NoReturn:
        raise fault(advice.NUMBER)

    __int__ = __float__ = __index__

    def __round__(self, ndigits: int | None = None) -> NoReturn:
        raise fault(advice.for_function(round))

    def __format__(self, spec: str) -> str:
        """A learner may print its progress, as in f"{loss:.3f}", while it is traced."""
        return repr(self)

    def __deepcopy__(self, memo: Any = None) -> Any:
        return self.copy()

    __copy__ = __deepcopy__

    def __repr__(self) -> str:
        return f"<traced {self.dtype} array of shape {self.shape}>"


def lift(value: Any, dtype: DTypeLike | None = None) -> Traced:
    """Any operand as a traced array that can be used in the loop now being traced."""
    g = graph()
    if not isinstance(value, Traced):
        with np.errstate(over="ignore"):
            return _constant(np.asarray(value, dtype))
    if value.buffer.scope not in g.open:
        raise fault(advice.ESCAPED)
    if value.buffer.stale:
        raise fault(advice.STALE)
    if value.rows and value.rows.parent is not g.open[-1]:
        value = value.at(g.rows(value.rows.count).counter, value.rows.count)
    found: Traced = value if dtype is None or dtype == value.dtype else value.astype(dtype)
    return found


def depends_on_data(value: Any) -> bool:
    """True of a traced array, and of a plain one that came from `table[labels]`."""
    if isinstance(value, Traced):
        return True
    return any(decoy.shows_in(value) for decoy in RECORDING.get().decoys)


def common_dtype(*operands: Any) -> np.dtype[Any]:
    """The result's type by NumPy's rules, in which a Python number takes an array's type."""
    given = (
        x.dtype if isinstance(x, Traced) else x if np.isscalar(x) else np.asarray(x)
        for x in operands
    )
    return supported(np.result_type(*given))


def supported(dtype: DTypeLike) -> np.dtype[Any]:
    found = np.dtype(dtype)
    if found not in (np.float32, bool) and (found.kind not in "iu" or found.itemsize < 4):
        raise fault(advice.for_dtype(found))
    return found


def mapped(function: Callable[..., Node], *arrays: Array) -> Array:
    """The function of each element, called in row-major order."""
    together = np.broadcast(*arrays)
    found = np.fromiter(itertools.starmap(function, together), object, together.size)
    return found.reshape(together.shape)


def joined(lanes: Array, pieces: Callable[[Array], list[Piece]], length: int) -> Array:
    """Joins the nodes along the last axis into one node that stands for `length` rows."""
    found = (graph().join(pieces(lanes[at]), length) for at in np.ndindex(lanes.shape[:-1]))
    return np.fromiter(found, object).reshape(lanes.shape[:-1])


def longest_loop(arrays: Sequence[Traced]) -> int | None:
    """The arrays' looped axis that has the most rows. They must all have the same `ndim`."""
    return max(arrays, key=lambda array: array.rows.count if array.rows else 0).axis


def _call(function: Any, *args: Any, out: Any = None, **kwargs: Any) -> Any:
    if function not in _FUNCTIONS:
        raise fault(advice.for_function(function))
    implementation = _FUNCTIONS[function]
    try:
        result = implementation(*args, **kwargs)
    except TypeError:
        advice.require_arguments(function, implementation, args, kwargs)
        raise
    return result if out is None else _written_to(out, result)


def _written_to(out: Any, result: Traced) -> Traced:
    """Stores a result in `out`, for `a += x` and the like.

    In NumPy that changes a 0-d array in place, but leaves a scalar as it was. The tracer can't tell
    the two apart. So `a` gets a new array, and any later use of the old one is an error.
    """
    if not isinstance(out, Traced):
        raise fault(advice.INTO_PLAIN)
    if out.ndim:
        out[...] = result
        return out
    lift(out).buffer.note_write()
    out.buffer.superseded = True
    return result


def _are_labels(array: Traced) -> bool:
    """Whether the array holds training labels: the only integers that are known to be classes."""
    from_tape = (node.op == "get" and node.args[0].op == "tape" for node in array.nodes.flat)
    return array.dtype.kind in "iu" and array.ndim == 1 and all(from_tape)


def _constant(array: Array) -> Traced:
    """A plain array as a traced one.

    An axis along which it doesn't vary is broadcast, so that it costs nothing to loop over. An axis
    that has a decoy's pattern came from `table[labels]`, and becomes that look-up.
    """
    dtype, g, shape = supported(array.dtype), graph(), array.shape
    if dtype.kind in "iu" and array.size and not 0 <= array.min() <= array.max() < len(INTEGERS):
        raise fault(advice.INTEGER_RANGE)
    words = array.view(np.uint32) if dtype == np.float32 else array
    for axis, length in enumerate(shape):
        rows = np.moveaxis(words, axis, 0)
        if length < 2 or rows.strides[0] == 0 or (rows == rows[0]).all():
            words = np.moveaxis(rows[:1], 0, axis)
            continue
        for decoy in RECORDING.get().decoys:
            if (first := decoy.one_of_each(rows)) is not None:
                decoy.found = True
                table = _constant(np.moveaxis(array, axis, 0)[first])
                found: Traced = _call(np.moveaxis, table[decoy.labels], 0, axis)
                return found
    g.begin_origin(words.size)
    return Traced(np.broadcast_to(mapped(lambda word: g.constant(int(word)), words), shape), dtype)
