"""A serialized program as a tree that mirrors `program.spatial.json`, key for key.

A key that a file leaves out stays `UNSET`, which is falsy, because the program's hash is over the
file as its author wrote it.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, TypeAlias

from msgspec import UNSET, Meta, Struct, UnsetType, structs

from sutro_check.gridmodel.machine import ARITHMETIC, SPEC_COMMIT

HEADER = {
    "format": "sutro-serial-spatial-affine-v4/1",
    "model_spec_commit": SPEC_COMMIT,
    "arithmetic": ARITHMETIC,
    "placement": "nearest-tile-nearest-legal-cell; reserve-bottom-stage",
}


class _Part(Struct, frozen=True, forbid_unknown_fields=True, gc=False):
    """A tree has no cycles, so its millions of parts are hidden from the garbage collector."""


class Region(_Part, frozen=True):
    name: str
    words: int


class Operand(_Part, frozen=True):
    """Word `offset + Σ coefficient × loop variable` of a region."""

    region: str
    offset: int | UnsetType = UNSET
    coefficients: dict[str, int] | UnsetType = UNSET


class Instruction(_Part, frozen=True):
    op: str
    dst: Operand | UnsetType = UNSET
    src: tuple[Operand, ...] | UnsetType = UNSET
    imm: Annotated[int, Meta(ge=0, le=2**32 - 1)] | UnsetType = UNSET
    predicate: str | UnsetType = UNSET

    @property
    def operands(self) -> tuple[Operand, ...]:
        """The sources, and then the destination."""
        return (*(self.src or ()), self.dst) if self.dst else self.src or ()


class Loop(_Part, frozen=True):
    loop: str
    """The variable, which takes `count` values from `start` upward."""
    count: int
    body: "tuple[Node, ...]"
    start: int | UnsetType = UNSET


Node: TypeAlias = Instruction | Loop


@dataclass(frozen=True)
class SerialListing:
    """A program's text, which may or may not be valid."""

    regions: tuple[Region, ...]
    body: tuple[Node, ...]
    notes: dict[str, Any] = field(default_factory=dict)
    """The top-level keys that mean nothing to the machine, such as "metadata"."""
    lines: tuple[str, ...] = ()
    """The source line of each instruction in the order written, such as "learner.py:97". It is
    empty if they are not known. Lines are no part of the program, and don't change its hash."""


def walk(body: Sequence[Node]) -> Iterator[Node]:
    """Every node in the order written, a loop before its body."""
    for node in body:
        yield node
        if isinstance(node, Loop):
            yield from walk(node.body)


def paths(body: Sequence[Node], prefix: str = "") -> Iterator[tuple[str, Node]]:
    """The nodes of `walk`, each with its place in the file, such as `body[7].body[2]`."""
    for position, node in enumerate(body):
        yield f"{prefix}body[{position}]", node
        if isinstance(node, Loop):
            yield from paths(node.body, f"{prefix}body[{position}].")


def path(body: Sequence[Node], wanted: Node) -> str:
    return next(place for place, node in paths(body) if node is wanted)


def spans(body: Sequence[Node]) -> list[slice]:
    """The numbers of the instructions in each of a body's nodes."""
    sizes = (sum(isinstance(inner, Instruction) for inner in walk([node])) for node in body)
    ends = itertools.accumulate(sizes, initial=0)
    return list(itertools.starmap(slice, itertools.pairwise(ends)))


def rewritten(
    listing: SerialListing, rewrite: Callable[[int, Instruction], Sequence[Instruction]]
) -> SerialListing:
    """Replaces each instruction, given with its number, by any others. Empty loops are dropped."""
    numbers, lines = itertools.count(), list[str]()

    def block(body: tuple[Node, ...]) -> tuple[Node, ...]:
        nodes: list[Node] = []
        for node in body:
            if isinstance(node, Instruction):
                number = next(numbers)
                nodes += (new := rewrite(number, node))
                lines.extend(listing.lines[number : number + 1] * len(new))
            elif inner := block(node.body):
                nodes.append(structs.replace(node, body=inner))
        return tuple(nodes)

    body = block(listing.body)
    return replace(listing, body=body, lines=tuple(lines))


def among_scalars(regions: Sequence[Region], added: Sequence[Region]) -> tuple[Region, ...]:
    """The regions, with the added ones ahead of the first that has more than one word."""
    scalars = list(itertools.takewhile(lambda region: region.words == 1, regions))
    return (*scalars, *added, *regions[len(scalars) :])
