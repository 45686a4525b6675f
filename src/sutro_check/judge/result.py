"""The one result of judging an entry. Every view is drawn from it."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, TypeAlias

import msgspec

from sutro_check import gridmodel
from sutro_check.base.accuracy import Accuracy
from sutro_check.submission.folder import Submission
from sutro_check.submission.manifest import Implementation, Level
from sutro_check.tiers import TAPE_ORDER

Verdict: TypeAlias = Literal["pass", "fail", "incomplete"]
Outcome: TypeAlias = Literal[
    "passed",
    "failed",
    "not applicable",  # the entry has nothing of the kind
    "not checked",  # it needs a card
    "blocked",  # by a fault that another rule reports
    "incomplete",  # it should have run, and could not
]


class Rule(msgspec.Struct):
    id: str
    outcome: Outcome
    message: str
    area: str = ""
    """The test folder that the rule is in: bitwise, protocol or cost."""


class Findings(msgspec.Struct):
    """About one implementation. None is for what was not checked."""

    claimed: Level
    observed: Level | None = None
    arrays_compared: list[str] = []
    arrays_missing: list[str] = []
    """The first implementation returns these and this one does not, so they were not compared."""
    accuracy: Accuracy | None = None
    """On the declared draws."""
    fresh_accuracy: Accuracy | None = None
    """On draws that the author did not choose. The number of draws varies from entry to entry."""
    mirrored_accuracy: Accuracy | None = None
    """On fresh draws with every image flipped."""
    unflipped_percent: float | None = None
    """The mean accuracy on those same draws as they are."""
    pilot_accuracy: Accuracy | None = None
    starved_percent: float | None = None
    emulated: bool = False
    """Whether `gpu` ran on the CPU stand-in for CUDA. Such a run earns no time or energy."""
    draws_run: int | None = None
    """How many runs the stand-in finished within its time budget."""
    unchecked: str | None = None
    """Why the stand-in left a rule about this implementation to a real card, if it did."""


class Grid(msgspec.Struct):
    energy_fj: int
    cycles: int
    form: Literal["serialized", "parallel"]
    score: dict[str, Any]
    """The whole score file."""
    upstream_refusal: str | None = None
    """Why upstream's scorer would refuse the program. None if it would accept it."""

    @classmethod
    def of(cls, program: "gridmodel.Program", score: "gridmodel.Score") -> "Grid":
        return cls(
            score.energy_fj, score.cycles, program.form, score.as_json(), score.upstream_refusal
        )


class Gpu(msgspec.Struct):
    """A measurement, recomputed from its raw readings."""

    card: str
    status: Literal["valid", "invalid", "stale", "unranked"]
    reason: str = ""
    time_ms: float | None = None
    energy_mj: float | None = None
    """Above idle. This and the time are None unless the measurement passed its checks."""
    remeasured: bool = False
    """Whether this machine measured for itself, and found the claim fair."""
    details: dict[str, Any] = {}


class Evidence(msgspec.Struct):
    attempts: int
    attempts_with_different_predictions: int
    steps_utc: dict[str, datetime]
    software: dict[str, str]


Origin = Literal["here", "official", "unofficial"]
"""A run was made in this session, or else the entry stores it, as an official one or not."""


class TimedRun(msgspec.Struct):
    """A run of the A100 track on a card, with its figures worked out from its record."""

    file: str
    origin: Origin
    card: str
    sandboxed: bool
    correct: int
    score_ms: float | None
    """None if the run failed."""
    energy_mj: float | None = None
    why_no_energy: str = ""


class A100Findings(msgspec.Struct):
    """What only an entry to the A100 track has."""

    file: str
    function: str | None
    difficulty: int
    flags: list[str] = []
    """What a reviewer should read in the source."""
    unknown_imports: list[str] = []
    missing_sets: dict[str, str] = {}
    """Each data set that this machine lacks, and why."""
    holdout: str | None = None
    holdout_accuracy: Accuracy | None = None
    runs: list[TimedRun] = []
    other_records: int = 0
    """How many stored records are of some other source or band."""
    longest_warm_up_s: float = 0


class Result(msgspec.Struct):
    name: str
    folder: str
    """The folder's own name."""
    verdict: Verdict = "incomplete"
    contributors: list[str] = []
    tier: str | None = None
    accuracy_target: int | None = None
    seeds: list[int] = []
    sampler: str = "direct"
    tape_order: tuple[str, ...] = TAPE_ORDER
    params: dict[str, Any] = {}
    pretrained: bool = False
    """Whether the entry declares knowledge of digits. Such entries are ranked apart."""
    source_sha256: str | None = None
    sandbox: list[str] = []
    """The kernel's mechanisms that confined the entry's code. Empty if none did."""
    seeds_from: str | None = None
    accuracy: Accuracy | None = None
    """Of the rerun of the implementation that made the frozen outputs."""
    pilot: Accuracy | None = None
    """On pilot seeds. `pilot` and `report` fill this in; it plays no part in a verdict."""
    implementations: dict[Implementation, Findings] = {}
    grid: Grid | None = None
    gpu: Gpu | None = None
    a100: A100Findings | None = None
    evidence: Evidence | None = None
    rules: list[Rule] = []
    track: str = "energy"

    def describe(self, submission: Submission) -> None:
        manifest = submission.manifest
        self.name, self.contributors = manifest.name, manifest.contributors
        self.tier, self.accuracy_target = manifest.tier_name, manifest.accuracy_target
        self.seeds, self.params = manifest.seeds, manifest.params
        self.sampler, self.tape_order = manifest.sampler, manifest.tape_order
        self.pretrained = manifest.pretrained
        self.source_sha256 = submission.source_sha256

    def having(self, *outcomes: Outcome) -> list[Rule]:
        return [rule for rule in self.rules if rule.outcome in outcomes]

    @property
    def needs_gpu_job(self) -> bool:
        """Whether a card is all that stands between this entry and a verdict."""
        waiting = self.having("not checked") and not self.having("incomplete")
        return self.verdict == "incomplete" and bool(waiting)


def verdict_of(result: Result, require_gpu: bool) -> Verdict:
    """A pass needs a rerun's accuracy, and an answer from every rule that this machine can run."""
    outcomes = {rule.outcome for rule in result.rules}
    if "failed" in outcomes:
        return "fail"
    harmless = {"passed", "not applicable", *(() if require_gpu else ("not checked",))}
    # With no other implementation to vouch for the entry, the stand-in must have checked it all.
    vouched = any(not findings.unchecked for findings in result.implementations.values())
    return "pass" if result.accuracy and vouched and outcomes <= harmless else "incomplete"


def as_json(results: Sequence[Result]) -> bytes:
    return msgspec.json.format(msgspec.json.encode(results)) + b"\n"


class Tick(msgspec.Struct, tag=True):
    """From the suite to the gate, as it goes."""

    what: str
    done: int
    total: int


class Judgement(msgspec.Struct, tag=True):
    """From the suite to the gate, at the end."""

    result: Result
    program_file: bytes | None = None
    """The grid program that was priced and run."""
