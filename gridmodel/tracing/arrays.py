"""The array that a traced function is given in place of NumPy's.

Its elements are nodes of the graph. One axis, at most, is *looped*: it holds a single node for all
its rows, and becomes a loop in the program. The other axes are written out.
"""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from sutro_check.base.arrays import Array, Ints
from sutro_check.gridmodel.lines import author_line, fault
from sutro_check.gridmodel.tracing import advice
from sutro_check.gridmodel.tracing.graph import Graph, Index, Node, Piece, Scope
from sutro_check.tiers import CLASSES

INTEGERS = range(2**23)
"""As raw words these are subnormal floats, which `cmp` puts in the right order."""

_TAKE_LIKE = (np.zeros, np.ones, np.full, np.eye, np.identity, np.arange, np.array, np.asarray)
"""These reach a traced array only through their `like=`."""

Function = TypeVar("Function", bound=Callable[..., Any])
_FUNCTIONS: dict[Any, Callable[..., Any]] = {}


def implements(*functions: Any) -> Callable[[Function], Function]:
    """Registers what NumPy's functions, or `operator`'s, do to traced arrays."""

    def register(implementation: Function) -> Function:
        _FUNCTIONS.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


@dataclass
class Recording:
    """One run of the author's function."""

    seed: int
    graph: Graph = field(default_factory=Graph)
    decoys: list["Decoy"] = field(default_factory=list)


@dataclass
class Decoy:
    """Made-up labels, which NumPy was given in place of the traced ones.

    `table[labels]` has no dispatch when `table` is a plain array. But its result repeats the
    decoy's pattern, and when `lift` sees that, it looks the real labels up in the same table.
    """

    pattern: Ints
    labels: "Traced"
    line: str
    found: bool = False


RECORDING: ContextVar[Recording] = ContextVar("recording")


def graph() -> Graph:
    if (recording := RECORDING.get(None)) is None:
        raise fault("a traced array can't be used after gridmodel.trace has returned")
    return recording.graph


@dataclass(eq=False)
class Buffer:
    """What an array shares with its views.

    A view that picks or regroups rows has nodes of its own, so it is only a *snapshot*. Once either
    it or its base is written to, the other is stale, and to use that one is an error.
    """

    scope: Scope = field(default_factory=lambda: graph().open[-1])
    base: "Buffer | None" = None
    base_writes: int = 0
    writes: int = 0
    superseded: bool = False

    @property
    def stale(self) -> bool:
        base = self.base
        return self.superseded or bool(base and (base.writes != self.base_writes or base.stale))

    def snapshot(self) -> "Buffer":
        return Buffer(base=self, base_writes=self.writes)

    def note_write(self) -> None:
        if self.scope is not graph().open[-1]:
            raise fault(advice.OUTER_WRITE)
        self.writes += 1
        if self.base:
            self.base.note_write()
            self.base.superseded, self.base = True, None


@dataclass(eq=False, repr=False)
class Traced(NDArrayOperatorsMixin):
    nodes: Array
    """Of length 1 on the looped axis."""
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
        """Of the same rows. If NumPy has copied the nodes, it would have copied the words."""
        shared = np.may_share_memory(nodes, self.nodes)
        return Traced(nodes, self.dtype, axis, self.rows, self.buffer if shared else Buffer())

    def at(self, row: Index, count: int = 1) -> "Traced":
        """`count` rows of the looped axis. `row` may use the counter of `graph().rows(count)`."""
        assert self.rows is not None
        g, home = graph(), self.rows
        rows = g.rows(count) if count > 1 else None
        g.begin_step(self.nodes.size)
        nodes = mapped(lambda node: g.at(node, home, row, rows), self.nodes)
        return Traced(nodes, self.dtype, self.axis if rows else None, rows, self.buffer.snapshot())

    def written_out(self, key: Any = ...) -> "Traced":
        """`self[key]`, with no looped axis."""
        assert self.rows is not None
        g, home = graph(), self.rows
        rows = np.arange(home.count).reshape(
            [-1 if n == self.axis else 1 for n in range(self.ndim)]
        )
        nodes, rows = (np.broadcast_to(array, self.shape)[key] for array in (self.nodes, rows))
        g.begin_step(rows.size)
        nodes = mapped(lambda node, row: g.at(node, home, Index(int(row))), nodes, rows)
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
            g.begin_step(lanes.size)
            nodes = joined(
                lanes, lambda lane: [Piece(n, None, r) for r, n in enumerate(lane)], count
            )
        return Traced(
            np.expand_dims(nodes, axis), self.dtype, axis, g.rows(count), self.buffer.snapshot()
        )

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        function = np.zeros if function is np.empty else function
        if function in _TAKE_LIKE:
            made = function(*args, **kwargs)
            return _call(np.full_like, self, made, made.dtype, made.shape)
        return _call(function, *args, **kwargs)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        (out,) = kwargs.pop("out", (None,))
        result = _call(ufunc if method == "__call__" else getattr(ufunc, method), *inputs, **kwargs)
        if out is None or not out.ndim:  # NumPy's scalars don't change in place
            return result
        if not isinstance(out, Traced):
            raise fault(advice.INTO_PLAIN)
        out[...] = result
        return out

    def __array__(self, dtype: Any = None, copy: Any = None) -> Ints:
        if not _are_labels(self):
            raise fault(advice.MASK if self.dtype == bool else advice.INTO_PLAIN)
        recording, twice = RECORDING.get(), np.arange(2 * CLASSES) % CLASSES
        if len(self) < len(twice):
            raise fault(advice.LABELS_AS_CONSTANTS)
        generator = np.random.default_rng([recording.seed, len(recording.decoys)])
        others = generator.integers(CLASSES, size=len(self) - len(twice))
        pattern = generator.permutation(np.append(twice, others))
        recording.decoys.append(Decoy(pattern, self.copy(), author_line()))
        return pattern.astype(dtype or self.dtype)

    def __getattr__(self, name: str) -> Any:
        """An array's methods are NumPy's functions of the same names."""
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array has no attribute {name!r}")
        if name in ("T", "mT"):
            return _call(np.transpose if name == "T" else np.matrix_transpose, self)
        method = getattr(np.ndarray, name)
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


def common_dtype(*operands: Any) -> np.dtype[Any]:
    """By NumPy's rules, under which Python's numbers give way to any array."""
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
    found = np.fromiter((function(*each) for each in together), object, together.size)
    return found.reshape(together.shape)


def joined(lanes: Array, pieces: Callable[[Array], list[Piece]], length: int) -> Array:
    """Each lane, along the last axis, as one node for `length` rows."""
    found = (graph().join(pieces(lanes[at]), length) for at in np.ndindex(lanes.shape[:-1]))
    return np.fromiter(found, object).reshape(lanes.shape[:-1])


def longest_loop(arrays: Sequence[Traced]) -> int | None:
    """Of arrays with as many axes as each other, the looped axis that has the most rows."""
    return max(arrays, key=lambda array: array.rows.count if array.rows else 0).axis


def _call(function: Any, *args: Any, **kwargs: Any) -> Any:
    if function not in _FUNCTIONS:
        raise fault(advice.for_function(function))
    implementation = _FUNCTIONS[function]
    if kwargs:
        advice.require_keywords(function, implementation, kwargs)
    return implementation(*args, **kwargs)


def _are_labels(array: Traced) -> bool:
    """Only the input's labels are known to be classes, and so to have a row in the table."""
    from_tape = (node.op == "get" and node.args[0].op == "tape" for node in array.nodes.flat)
    return array.dtype.kind in "iu" and array.ndim == 1 and all(from_tape)


def _constant(array: Array) -> Traced:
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
            first = np.unique(decoy.pattern, return_index=True)[1]
            if len(decoy.pattern) == length and (rows[first][decoy.pattern] == rows).all():
                decoy.found = True
                table = _constant(np.moveaxis(array, axis, 0)[first])
                found: Traced = _call(np.moveaxis, table[decoy.labels], 0, axis)
                return found
    g.begin_step(words.size)
    return Traced(np.broadcast_to(mapped(lambda word: g.constant(int(word)), words), shape), dtype)
