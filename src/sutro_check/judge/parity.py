"""How closely one implementation's outputs agree with another's, or with frozen hashes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sutro_check.base.arrays import Array, Outputs, canonical, difference, sha256
from sutro_check.submission.manifest import LEVELS, Level


def fingerprint(array: Array) -> str:
    """A hash that two arrays share if `arrays.difference` finds none between them."""
    if array.dtype.kind != "f" and np.array_equal(words := array.astype(np.uint32), array):
        array = words.view(np.float32)  # a grid region's raw words may stand for either
    return sha256(canonical(array))


@dataclass(frozen=True)
class Expected:
    """What one draw's outputs should be. Evidence keeps the labels, and only hashes of the rest."""

    title: str
    fingerprints: Mapping[str, str]
    arrays: Outputs
    """The labels, and any other array at hand, so that a difference can be located."""

    @classmethod
    def of(cls, title: str, outputs: Outputs) -> "Expected":
        return cls(title, {name: fingerprint(array) for name, array in outputs.items()}, outputs)


@dataclass(frozen=True)
class Agreement:
    level: Level
    arrays: list[str]
    """The arrays that both sides name."""
    shortfall: str | None
    """The first difference that keeps the level from being higher."""

    def supports(self, claim: Level) -> bool:
        return LEVELS.index(self.level) >= LEVELS.index(claim)

    def complaint(self, implementation: str, claim: Level) -> str:
        return (
            f"{self.shortfall}\nmake {implementation} agree, or change its claim under [parity] "
            f'from "{claim}" to "{self.level}"'
        )


def compare(
    found: Sequence[Outputs], expected: Sequence[Expected], sides: tuple[str, str]
) -> Agreement:
    pairs = list(zip(found, expected, strict=True))
    shared = sorted(
        {name for ours, theirs in pairs for name in ours if name in theirs.fingerprints}
    )
    stages: list[tuple[Level, list[str]]] = [
        ("accuracy", ["labels"]),
        ("labels", [name for name in shared if name != "labels"]),
    ]
    for level, names in stages:
        for outputs, wanted in pairs:
            for name in names:
                if problem := _difference(name, outputs, wanted, sides):
                    return Agreement(level, shared, f"{wanted.title}: {problem}")
    return Agreement("bits", shared, None)


def _difference(name: str, found: Outputs, wanted: Expected, sides: tuple[str, str]) -> str | None:
    if name not in found or name not in wanted.fingerprints:
        return None
    if name in wanted.arrays:
        return difference(name, found[name], wanted.arrays[name], sides)
    if fingerprint(found[name]) != wanted.fingerprints[name]:
        return f"{name} from {sides[0]} does not have the hash of {name} in {sides[1]}"
    return None
