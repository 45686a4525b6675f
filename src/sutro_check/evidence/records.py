"""What each of the four steps records. `freeze` stores these, and the gate makes them again."""

from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
import numpy as np

from sutro_check.base import arrays
from sutro_check.base.accuracy import Accuracy
from sutro_check.base.arrays import Ints
from sutro_check.data import tables
from sutro_check.data.draws import Draw, accuracy_on
from sutro_check.run.cases import Run
from sutro_check.submission.folder import Submission
from sutro_check.submission.manifest import Implementation


class EvidenceRecord(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Protocol(EvidenceRecord, frozen=True):
    tier: str
    accuracy_target: int
    seeds: list[int]
    params: dict[str, Any]
    source_sha256: dict[str, str]

    @classmethod
    def of(cls, submission: Submission) -> "Protocol":
        entry = submission.manifest
        return cls(
            entry.tier_name,
            entry.accuracy_target,
            entry.seeds,
            entry.params,
            submission.file_hashes,
        )


class DrawRows(EvidenceRecord, frozen=True):
    seed: int | None
    inputs_sha256: dict[str, str]
    train_rows: list[int]
    test_rows: list[int]

    @classmethod
    def of(cls, draw: Draw) -> "DrawRows":
        hashes = {name: arrays.sha256(array) for name, array in draw.inputs._asdict().items()}
        return cls(draw.seed, hashes, draw.train_rows.tolist(), draw.test_rows.tolist())


class Draws(EvidenceRecord, frozen=True):
    mnist_sha256: dict[str, str]
    draws: list[DrawRows]

    @classmethod
    def of(cls, draws: Sequence[Draw]) -> "Draws":
        files = {f"{file.name}.gz": file.gzip_sha256 for file in tables.source_files(draws[0].tier)}
        return cls(files, [DrawRows.of(draw) for draw in draws])


class DrawOutputs(EvidenceRecord, frozen=True):
    labels_sha256: str
    fingerprints: dict[str, str]
    """A hash of each output array other than the labels."""
    digits: Annotated[str, msgspec.Meta(pattern=r"\A[0-9]*\Z")] = msgspec.field(name="labels")

    @classmethod
    def of(cls, run: Run) -> "DrawOutputs":
        rest = {name: digest for name, digest in run.fingerprints.items() if name != "labels"}
        return cls(arrays.sha256(run.labels), rest, "".join(map(str, run.labels.tolist())))

    @property
    def labels(self) -> Ints:
        return np.frombuffer(self.digits.encode(), np.uint8).astype(np.int64) - ord("0")

    def as_run(self, rerun: Run) -> Run:
        """The frozen outputs as a `Run`.

        Evidence stores only hashes, so arrays come from `rerun`.
        """
        hashes = {**self.fingerprints, "labels": arrays.fingerprint(self.labels)}
        return Run(rerun.title, self.labels, hashes, rerun.again)


class Predictions(EvidenceRecord, frozen=True):
    implementation: Implementation
    draws: list[DrawOutputs]


class Outcome(EvidenceRecord, frozen=True):
    accuracy: Accuracy
    meets_target: bool

    @classmethod
    def of(cls, submission: Submission, predictions: Predictions) -> "Outcome":
        accuracy = accuracy_on(submission.draws, [draw.labels for draw in predictions.draws])
        return cls(accuracy, accuracy.meets(submission.manifest.accuracy_target))


def first_difference(stored: object, recomputed: object, place: str = "") -> str | None:
    """Where a stored record departs from the same record made again; None if nowhere."""
    ours, theirs = msgspec.to_builtins(stored), msgspec.to_builtins(recomputed)
    if ours == theirs:
        return None
    if isinstance(ours, dict) and isinstance(theirs, dict) and ours.keys() == theirs.keys():
        parts = [(ours[key], theirs[key], f"{place}.{key}") for key in ours]
    elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        parts = [(*pair, f"{place}[{i}]") for i, pair in enumerate(zip(ours, theirs, strict=True))]
    else:
        return f"{place.lstrip('.')} is stored as {ours!r:.80}, but should be {theirs!r:.80}"
    return next(filter(None, (first_difference(*part) for part in parts)))
