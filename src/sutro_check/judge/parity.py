"""How closely one implementation's outputs agree with another's, or with the frozen ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from sutro_check.base.arrays import Array, difference, fingerprint
from sutro_check.run.cases import Run
from sutro_check.submission.manifest import LEVELS, Level

Writer: TypeAlias = Callable[[str, int], str | None]
"""Given an array's name and a word's index, the source line that last wrote that word."""

_MOST_DETAILS = 4
_MOST_NAMES = 20


@dataclass(frozen=True)
class Agreement:
    level: Level
    arrays: list[str]
    """The arrays that both sides name."""
    missing: list[str]
    """The arrays that only the expected side names."""
    sides: tuple[str, str]
    first_unequal: tuple[Run, Run] | None
    """The found and the expected run of the first draw that keeps the level from being higher."""

    def supports(self, claim: Level) -> bool:
        return LEVELS.index(self.level) >= LEVELS.index(claim)

    def shortfall(self, writer: Writer = lambda *_: None) -> str | None:
        """Which arrays differ on that draw, and where. Both sides may be run again for this."""
        if not self.first_unequal:
            return None
        found, wanted = self.first_unequal
        unequal = _unequal(found, wanted, self.arrays)
        equal = [
            name for name in self.arrays if name in wanted.fingerprints and name not in unequal
        ]
        heading = f"{wanted.title}: {listed(unequal, 'differs', 'differ')}"
        lines = [f"{heading}; {listed(equal, 'agrees', 'agree')}" if equal else heading]
        ours, theirs = _arrays(found, unequal), _arrays(wanted, unequal)
        for name in unequal[:_MOST_DETAILS]:
            if name not in found.fingerprints:
                lines.append(f"{self.sides[0]} did not return {name}")
            elif name in ours and name in theirs:
                lines.append(difference(name, ours[name], theirs[name], self.sides, writer) or "")
            else:
                lines.append(
                    f"{name} from {self.sides[0]} does not have the hash of {name} in "
                    f"{self.sides[1]}"
                )
        return "\n".join(lines)


def compare(found: Sequence[Run], expected: Sequence[Run], sides: tuple[str, str]) -> Agreement:
    pairs = list(zip(found, expected, strict=True))
    ours = {name for run in found for name in run.fingerprints}
    theirs = dict.fromkeys(name for run in expected for name in run.fingerprints)
    shared, missing = [name for name in theirs if name in ours], sorted(theirs.keys() - ours)
    steps: list[tuple[Level, list[str]]] = [("accuracy", ["labels"]), ("labels", shared)]
    for level, names in steps:
        for pair in pairs:
            if _unequal(*pair, names):
                return Agreement(level, sorted(shared), missing, sides, pair)
    return Agreement("bits", sorted(shared), missing, sides, None)


def listed(names: Sequence[str], singular: str, plural: str) -> str:
    """A clause such as "w, scores and labels differ"."""
    *others, last = [f"{name:.80}" for name in names[:_MOST_NAMES]]
    if len(names) > _MOST_NAMES:
        others, last = [*others, last], f"{len(names) - _MOST_NAMES:,} more"
    return f"{', '.join(others)} and {last} {plural}" if others else f"{last} {singular}"


def _unequal(found: Run, wanted: Run, names: Sequence[str]) -> list[str]:
    """The labels come last, as they are worked out from the rest."""
    unequal = (
        name
        for name, expected in wanted.fingerprints.items()
        if name in names and found.fingerprints.get(name) != expected
    )
    return sorted(unequal, key=lambda name: name == "labels")


def _arrays(run: Run, names: Sequence[str]) -> dict[str, Array]:
    """Those of the named arrays that can be had again with the hashes that the run gave."""
    again = run.again() if list(names) != ["labels"] else {}
    arrays = {
        name: again[name]
        for name in names[:_MOST_DETAILS]
        if name in again and fingerprint(again[name]) == run.fingerprints.get(name)
    }
    return arrays | {"labels": run.labels}
