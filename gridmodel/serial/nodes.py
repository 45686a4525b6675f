"""A serialized program as a tree that mirrors `program.spatial.json`, key for key.

A key that a file leaves out stays `UNSET`, which is falsy, because the program's hash is over the
file as its author wrote it.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any, TypeAlias

from msgspec import UNSET, Meta, Struct, UnsetType

from sutro_check.gridmodel.machine import SPEC_COMMIT

HEADER = {
    "format": "sutro-serial-spatial-affine-v4/1",
    "model_spec_commit": SPEC_COMMIT,
    "arithmetic": "fp32-rne; cmp=lt; select=raw-word",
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


class Loop(_Part, frozen=True):
    loop: str
    """The variable, which takes `count` values from `start` upward."""
    count: int
    body: "tuple[Node, ...]"
    start: int | UnsetType = UNSET


Node: TypeAlias = Instruction | Loop


@dataclass(frozen=True)
class Listing:
    """A program's text, which may or may not be valid."""

    regions: tuple[Region, ...]
    body: tuple[Node, ...]
    notes: dict[str, Any] = field(default_factory=dict)
    """The top-level keys that mean nothing to the machine, such as "metadata"."""
