"""From a NumPy learner to its grid program."""

import contextvars
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sutro_check.errors import InputError
from sutro_check.gridmodel.lines import LocatedInputError, failing_line
from sutro_check.gridmodel.serial.acceptance import acceptable
from sutro_check.gridmodel.serial.nodes import Region, SerialListing
from sutro_check.gridmodel.serial.program import SerialProgram
from sutro_check.gridmodel.serial.spatial_json import no_collection
from sutro_check.gridmodel.tracing import advice, arithmetic, indexing  # noqa: F401 (they register)
from sutro_check.gridmodel.tracing.arrays import Traced, lift, mapped
from sutro_check.gridmodel.tracing.cells import with_cells
from sutro_check.gridmodel.tracing.fusion import fused
from sutro_check.gridmodel.tracing.graph import Node, Origin, Piece
from sutro_check.gridmodel.tracing.looping import Loops
from sutro_check.gridmodel.tracing.pruning import pruned
from sutro_check.gridmodel.tracing.recording import RECORDING, Recording, graph
from sutro_check.gridmodel.tracing.rolling import SCRATCH, listed
from sutro_check.gridmodel.tracing.staging import insert_near_copies
from sutro_check.gridmodel.tracing.statements import statements
from sutro_check.gridmodel.tracing.streaming import Part, streamed
from sutro_check.reference.loops import TRACER
from sutro_check.tiers import Tier

INPUT = "(the input tape)"
"""This stands in for the source line of a `recv`."""


@dataclass(frozen=True)
class _Trace:
    recording: Recording
    parts: list[Part]
    send: Node
    returned: dict[Node, str]
    """The column of each array that the function returns beside the labels."""


@no_collection()
def trace(function: Callable[..., Any], tier: Tier, /, **params: Any) -> SerialProgram:
    """The program that computes `function(train_images, train_labels, test_images, **params)`.

    It sends the function's labels, and has a region for each other array that the function returns,
    with the same bits. What can't be traced raises `InputError`, with the author's file and line.
    """
    found = _checked(partial(_record, function, tier, params))
    nodes = pruned(found.recording.graph.nodes, [found.send, *found.returned])
    body = fused(streamed(found.recording.graph, nodes, found.parts))
    insert_near_copies(body)
    instructions, words = with_cells(statements(body), found.returned)
    named = (Region(name, column.number) for column, name in found.returned.items())
    text, lines = listed(instructions)
    notes = {"metadata": {"tier": tier.name}}
    return acceptable(
        SerialProgram(SerialListing((Region(SCRATCH, words), *named), text, notes, lines))
    )


def _checked(record: Callable[[Recording], _Trace]) -> _Trace:
    """Traces the function, and then traces it again to check the first trace.

    Raises `InputError` if the graph depends on Python state that a loop or a run changes, or on the
    made-up labels that NumPy was given.
    """
    found = record(first := Recording())
    if lost := [decoy for decoy in first.decoys if not decoy.found]:
        raise LocatedInputError(lost[0].line, advice.LABELS_AS_CONSTANTS)
    if line := _first_difference(first, record(Recording(rehearses=True)).recording):
        raise LocatedInputError(line, advice.NOT_REPEATABLE)
    if first.decoys and _first_difference(first, record(Recording(other_decoys=True)).recording):
        raise LocatedInputError(first.decoys[0].line, advice.LABELS_AS_CONSTANTS)
    return found


def _record(
    function: Callable[..., Any], tier: Tier, params: dict[str, Any], recording: Recording
) -> _Trace:
    context = contextvars.copy_context()
    context.run(RECORDING.set, recording)
    context.run(TRACER.set, Loops())
    return context.run(_run, function, tier, params)


def _run(function: Callable[..., Any], tier: Tier, params: dict[str, Any]) -> _Trace:
    image = 1, tier.side, tier.side
    inputs = {
        "train_images": _input(tier.train_rows, image, np.float32),
        "train_labels": _input(tier.train_rows, (), np.int64),
        "test_images": _input(tier.test_rows, image, np.float32),
    }
    with _faults_located():
        result = function(*(array for array, _ in inputs.values()), **params)
    arrays = dict(result) if isinstance(result, Mapping) else {"labels": result}
    name = f"{getattr(function, '__name__', 'the function')}()"
    send = _send(arrays.pop("labels", None), tier.test_rows, name)
    if wrong := [key for key in arrays if not isinstance(key, str) or key == SCRATCH]:
        raise InputError(f"{name} names its arrays with strings of its own, not with {wrong[0]!r}")
    returned = {
        _kept(value, f"{key!r} from {name}"): key for key, value in arrays.items() if np.size(value)
    }
    return _Trace(RECORDING.get(), [inputs[part][1] for part in tier.tape_order], send, returned)


@contextmanager
def _faults_located() -> Iterator[None]:
    """Adds the author's file and line to an `InputError` that lacks them.

    NumPy wraps the tracer's error in a `ValueError` when a traced value is stored in a plain array.
    This raises that as an `InputError` again.
    """
    try:
        yield
    except ValueError as error:
        line = failing_line(error)
        if isinstance(error.__cause__, InputError) and not isinstance(error, InputError):
            raise LocatedInputError(line, advice.INTO_PLAIN) from None
        if line and isinstance(error, InputError) and not isinstance(error, LocatedInputError):
            raise LocatedInputError(line, str(error)) from None
        raise


def _input(count: int, shape: tuple[int, ...], dtype: type) -> tuple[Traced, Part]:
    g = graph()
    g.origin, rows = Origin(INPUT), g.rows(count)
    columns = [g.new("tape", (), g.open[0]) for _ in range(math.prod(shape))]
    nodes = mapped(lambda column: g.get(column, rows.counter, rows), np.array(columns))
    array = Traced(nodes.reshape(1, *shape), np.dtype(dtype), 0, rows)
    return array if count > 1 else array.written_out().copy(), Part(columns, count)


def _send(labels: Any, count: int, name: str) -> Node:
    dtype, shape = getattr(labels, "dtype", None), getattr(labels, "shape", None)
    if dtype is None or dtype.kind not in "iu" or shape != (count,):
        found = repr(labels)[:80] if dtype is None else f"{dtype} of shape {shape}"
        raise InputError(
            f'{name} must return {count:,} integer labels, alone or as "labels" in a dict, '
            f"not {found}"
        )
    g, (node,) = graph(), lift(labels).looped(0).nodes
    g.origin = Origin(node.origin.line)
    return g.new("send", (node,), g.rows(count) if count > 1 else g.open[0])


def _kept(value: Any, title: str) -> Node:
    """A column that holds the array in row-major order."""
    try:
        x = lift(value)
    except LocatedInputError as error:
        raise InputError(f"{title}: {error.reason}") from None
    g = graph()
    stride = math.prod(x.shape[x.axis + 1 :]) if x.axis is not None else 1
    pieces = [
        Piece(node, x.rows, int(np.ravel_multi_index(at, x.shape)), stride)
        for at, node in np.ndenumerate(x.nodes)
    ]
    column = g.column(pieces, x.size, g.open[0])
    for put in column.args:  # so that a wrong word is blamed on the line that computed it
        put.origin = put.args[0].origin
    return column


def _first_difference(one: Recording, other: Recording) -> str | None:
    """The source line at which two recordings begin to differ, if they do."""

    def outline(node: Node) -> tuple[Any, ...]:
        return node.op, node.number, node.index, node.scope.count, [arg.order for arg in node.args]

    for a, b in itertools.zip_longest(one.graph.nodes, other.graph.nodes):
        if a is None or b is None or outline(a) != outline(b):
            return (a or b).origin.line
    return None
