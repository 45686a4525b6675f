"""`program.spatial.json`: from untrusted bytes to a listing, and back."""

import gc
import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import Annotated, Any, TypeAlias, TypeVar

import msgspec
from msgspec import UNSET, UnsetType

from sutro_check.errors import InputError
from sutro_check.gridmodel.serial.nodes import (
    HEADER,
    Instruction,
    Loop,
    Node,
    Operand,
    Region,
    SerialListing,
)
from sutro_check.gridmodel.serial.outline import MAX_DEPTH, require_nodes

MAX_VALUES = 80_000_000
"""The most JSON values, counted as commas and opening brackets. This bounds the parser's memory."""

LINES_KEY = "sutro_check_lines"
"""The top-level key for source lines. Upstream's scorer ignores it, and our hash leaves it out."""

Part = TypeVar("Part")
_Terms: TypeAlias = tuple[tuple[str, int], ...]


class _LoopKeys(msgspec.Struct, forbid_unknown_fields=True):
    """A loop whose body is not read yet: msgspec can't choose between two untagged structs."""

    loop: str
    count: int
    body: list[Any]
    start: int | UnsetType = UNSET


class _Lines(msgspec.Struct, forbid_unknown_fields=True):
    """The distinct source lines, and for each instruction the number of its own."""

    names: list[Annotated[str, msgspec.Meta(max_length=300)]]
    numbers: list[Annotated[int, msgspec.Meta(ge=0)]]


@contextmanager
def no_collection() -> Iterator[None]:
    """Turns the garbage collector off. It would keep rescanning millions of new, live objects."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def text_of(content: bytes) -> str:
    """Decodes a file, which may have a BOM or be UTF-16. Refuses one that is too large to parse."""
    require_nodes(content.count(b'"op"') + content.count(b'"loop"'))
    if len(content) > MAX_VALUES and sum(map(content.count, (b",", b"[", b"{"))) > MAX_VALUES:
        raise InputError(f"the file holds more than {MAX_VALUES:,} JSON values, the limit")
    try:
        return content.decode(json.detect_encoding(content), "surrogatepass")
    except UnicodeError as error:
        raise InputError(f"not a JSON file: {error}") from None


@no_collection()
def loads(text: str) -> SerialListing:
    """Parses a program with the standard `json`, which accepts what upstream does, such as NaN."""
    try:
        return _listing(json.loads(text, object_hook=_compact))
    except InputError:
        raise
    except RecursionError:
        raise InputError(f"the JSON nests too deeply; loops may nest {MAX_DEPTH} deep") from None
    except ValueError as error:
        raise InputError(f"not a JSON file: {error}") from None


def _compact(value: dict[str, Any]) -> Any:
    """Makes each instruction small as soon as it is parsed: as dicts it takes over a kilobyte."""
    if "op" not in value:
        return value
    try:
        node = msgspec.convert(value, Instruction)
    except (msgspec.ValidationError, UnicodeError):
        return value  # `_nodes` will say what is wrong with it, and where
    dst, sources = node.dst and _shared(node.dst), node.src and tuple(map(_shared, node.src))
    return Instruction(sys.intern(node.op), dst, sources, node.imm, node.predicate)


def _shared(operand: Operand) -> Operand:
    terms = operand.coefficients
    return _operand(operand.region, operand.offset, terms if terms is UNSET else (*terms.items(),))


@lru_cache(2**16)
def _operand(region: str, offset: int | UnsetType, terms: _Terms | UnsetType) -> Operand:
    return Operand(sys.intern(region), offset, terms if terms is UNSET else _coefficients(terms))


@lru_cache(2**12)
def _coefficients(terms: _Terms) -> dict[str, int]:
    return dict(terms)


def _listing(document: Any) -> SerialListing:
    """Converts parsed JSON, and checks its keys and types. `SerialProgram` checks the rest."""
    if not isinstance(document, dict):
        raise InputError('a program is a JSON object, with "format", "regions" and "body"')
    # Outside the body, an object that looks like an instruction is still just an object.
    notes = {k: v if k == "body" else msgspec.to_builtins(v) for k, v in document.items()}
    for key in (*HEADER, "regions", "body"):
        if key not in notes:
            raise InputError(f"{key}: this top-level key is missing")
    for key, wanted in HEADER.items():
        if (found := notes.pop(key)) != wanted:
            raise InputError(f"{key}: must be {wanted!r}, not {found!r:.80}")
    regions = _convert(notes.pop("regions"), tuple[Region, ...], "regions")
    body = _nodes(_convert(notes.pop("body"), list[Any], "body"), "body")
    lines = _lines(notes.pop(LINES_KEY)) if LINES_KEY in notes else ()
    return SerialListing(regions, body, notes, lines)


def _lines(value: Any) -> tuple[str, ...]:
    lines = _convert(value, _Lines, LINES_KEY)
    if max(lines.numbers, default=-1) >= len(lines.names):
        raise InputError(f"{LINES_KEY}.numbers: a number has no name")
    names = [name if name.isprintable() else ascii(name) for name in lines.names]
    return tuple(map(names.__getitem__, lines.numbers))


def with_lines(listing: SerialListing) -> bytes:
    """The canonical form, with one more key if the source lines are known."""
    if not listing.lines:
        return canonical(listing)
    names: dict[str, int] = {}
    numbers = [names.setdefault(line, len(names)) for line in listing.lines]
    lines = {LINES_KEY: {"names": list(names), "numbers": numbers}}
    return canonical(replace(listing, notes=listing.notes | lines))


def canonical(listing: SerialListing) -> bytes:
    """What `json.dumps(document, sort_keys=True, separators=(",", ":"))` gives, but faster."""
    try:
        values = {
            key: msgspec.Raw(json.dumps(value, sort_keys=True, separators=(",", ":")))
            for key, value in (listing.notes | HEADER).items()
        }
        document = values | {"regions": listing.regions, "body": listing.body}
        content = msgspec.json.encode(document, order="sorted")
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"the names and the metadata must be plain JSON: {error}") from None
    if content.isascii() and b"\x7f" not in content:
        return content
    return re.sub(
        rb"[\x7f-\xff]+", lambda text: json.dumps(text[0].decode())[1:-1].encode(), content
    )


def _nodes(body: list[Any], place: str) -> tuple[Node, ...]:
    """Converts a body's loops. `_compact` has already converted every well-formed instruction."""
    for n, node in enumerate(body):
        if type(node) is dict and "loop" in node:
            keys = _convert(node, _LoopKeys, f"{place}[{n}]")
            inner = _nodes(keys.body, f"{place}[{n}].body")
            body[n] = Loop(keys.loop, keys.count, inner, keys.start)
        elif type(node) is not Instruction:
            body[n] = _convert(node, Instruction, f"{place}[{n}]")
    return tuple(body)


def _convert(value: Any, kind: type[Part], place: str) -> Part:
    try:
        return msgspec.convert(value, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise _located(error, place) from None


def _located(error: Exception, place: str) -> InputError:
    """msgspec's error as ours, with the value's whole path moved to the front of the message."""
    cause, inside = str(error), ""
    if found := re.fullmatch(r"(.*) - at `\$(.*)`", cause, re.DOTALL):
        cause, inside = found.groups()
    printable = repr(cause[0].lower() + cause[1:200])[1:-1]
    return InputError(f"{place}{inside.removesuffix('[...]')}: {printable}")
