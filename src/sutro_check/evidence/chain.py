"""An entry's attempts, each a folder of up to four steps, all linked by their hashes.

A file is only ever added, and in one atomic write. So a crash leaves a shorter chain, never a
damaged one.
"""

import contextlib
import fcntl
import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sutro_check.errors import InputError
from sutro_check.evidence import records, steps
from sutro_check.evidence.steps import Step

FOLDER = "evidence"
MAX_ATTEMPTS = 1_000
STEPS: dict[str, type] = {
    "protocol": records.Protocol,
    "draws": records.Draws,
    "predictions": records.Predictions,
    "accuracy": records.Outcome,
}


@dataclass(frozen=True)
class Attempt:
    number: int
    steps: dict[str, Step[Any]] = field(default_factory=dict)

    def file(self, step: str) -> str:
        return f"{FOLDER}/attempt-{self.number}/{step}.json"

    def record(self, step: str) -> Any:
        if step not in self.steps:
            raise InputError(f"{self.file(step)} is missing: `sutro-check freeze` will write it")
        return self.steps[step].record


def read(folder: Path) -> list[Attempt]:
    """Every attempt, oldest first. It does not verify their hashes: `check` does."""
    attempts = []
    for number in range(1, MAX_ATTEMPTS + 1):
        attempt = Attempt(number)
        for step, kind in STEPS.items():
            if os.path.lexists(folder / attempt.file(step)):
                attempt.steps[step] = steps.read(folder, attempt.file(step), kind)
        if not attempt.steps:
            break
        attempts.append(attempt)
    for path in sorted(folder.glob(f"{FOLDER}/attempt-*/*.json")):
        if path.parent.name not in {f"attempt-{attempt.number}" for attempt in attempts}:
            raise InputError(
                f"{FOLDER}/{path.parent.name} is out of sequence: attempts are numbered from 1 to "
                f"at most {MAX_ATTEMPTS:,}, and attempt-{len(attempts) + 1} is missing"
            )
    return attempts


def check(attempts: list[Attempt]) -> None:
    """No step is skipped, each names the hash of the one before, and none predates that one."""
    for attempt in attempts:
        for expected, step in zip(STEPS, attempt.steps, strict=False):
            if step != expected:
                raise _broken(f"{attempt.file(expected)} is missing, but a later step is there")
    check_links([step for attempt in attempts for step in attempt.steps.values()])


def check_links(chain: list[Step[Any]]) -> None:
    if chain and chain[0].previous_sha256 is not None:
        raise _broken(f"{chain[0].name} follows a step that is missing")
    for before, after in itertools.pairwise(chain):
        if after.previous_sha256 != before.sha256:
            raise _broken(f"{before.name} does not have the hash that {after.name} names")
        if after.utc < before.utc:
            raise _broken(f"{after.name} is dated before {before.name}")


def whole(folder: Path) -> list[Attempt]:
    """Every attempt, provided that the chain is sound and the latest has all four steps."""
    if not (attempts := read(folder)):
        raise InputError("the entry has no evidence: run `sutro-check freeze`")
    check(attempts)
    for step in STEPS:
        attempts[-1].record(step)
    return attempts


def distinct_predictions(attempts: list[Attempt]) -> int:
    """How many tries the entry has had: attempts that predicted the same count as one."""
    made = [a.record("predictions") for a in attempts if "predictions" in a.steps]
    return len({tuple(draw.digits for draw in predictions.draws) for predictions in made})


@contextlib.contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Keeps other writers out. The lock is on the folder itself, and ends with its process."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another sutro-check is writing evidence in {folder}") from None
        for draft in folder.glob(f"{FOLDER}/*/.*.draft"):  # of a writer that was killed
            draft.unlink()
        yield
    finally:
        os.close(descriptor)


def _broken(problem: str) -> InputError:
    return InputError(f"the evidence chain is broken: {problem}. {steps.REMEDY}")
