"""What a measurement stores: raw readings only. Every reported figure is computed from them."""

import math
from typing import Annotated, Literal, TypeAlias

import msgspec

from sutro_check.evidence.records import EvidenceRecord

TRIALS = 3

Schedule: TypeAlias = Literal["standard", "report"]
"""How long the windows last: at least 10 s under load, or the H32 report's 64 replays from rest."""

# Stored readings are untrusted. These bounds keep all arithmetic on them finite.
Seconds: TypeAlias = Annotated[float, msgspec.Meta(ge=0, le=1e10)]
Count: TypeAlias = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
Positive: TypeAlias = Annotated[int, msgspec.Meta(ge=1, le=2**40)]
Text: TypeAlias = Annotated[str, msgspec.Meta(max_length=1_000)]


class Status(EvidenceRecord, frozen=True):
    """The card's state at the end of a window. A field that it does not report is None."""

    processes: Count
    """The count includes the process under measurement. A container may show none."""
    busy_percent: Count | None
    temperature_c: Count | None
    sm_clock_mhz: Count | None
    memory_clock_mhz: Count | None
    throttle_reasons: Count | None
    """NVML's bit mask."""


class Window(EvidenceRecord, frozen=True):
    """Two readings of the energy counter, each with the time halfway through its NVML call."""

    start_mj: Count
    start_s: Seconds
    end_mj: Count
    end_s: Seconds
    blur_s: Seconds
    """How long before a reading the counter may have updated: the mean over the two readings."""
    status: Status
    sampled_mw: Count | None = None
    """The mean of the card's power readings during the window. Version 0.1 took none."""

    def __post_init__(self) -> None:
        if self.seconds < 1e-6:
            raise ValueError("a window must end after it starts")

    @property
    def seconds(self) -> float:
        return self.end_s - self.start_s

    @property
    def joules(self) -> float:
        return (self.end_mj - self.start_mj) / 1000

    @property
    def watts(self) -> float:
        return self.joules / self.seconds


class Trial(EvidenceRecord, frozen=True):
    idle_before: Window
    active: Window
    idle_after: Window
    replays: Count
    cuda_s: Seconds
    """The active window's length by the worker's own CUDA events."""

    def __post_init__(self) -> None:
        before, active, after = self.windows
        if before.end_s > active.start_s or active.end_s > after.start_s:
            raise ValueError("a trial's idle windows must lie on either side of its active one")

    @property
    def windows(self) -> tuple[Window, Window, Window]:
        return self.idle_before, self.active, self.idle_after

    @property
    def idle_w(self) -> float:
        return (self.idle_before.watts + self.idle_after.watts) / 2

    @property
    def net_w(self) -> float:
        return self.active.watts - self.idle_w

    @property
    def net_j(self) -> float:
        """The active window's energy above idle. It can be negative, and is not clamped."""
        return self.net_w * self.active.seconds

    @property
    def sampled_net_w(self) -> float | None:
        """As `net_w`, by the power readings in place of the counter."""
        before, active, after = (window.sampled_mw for window in self.windows)
        if before is None or active is None or after is None:
            return None
        return (active - (before + after) / 2) / 1000

    @property
    def blur_share(self) -> float:
        """The uncertainty that `blur_s` causes in the energy, as a share of the net energy."""
        doubt_j = self.active.watts * self.active.blur_s
        return doubt_j / self.net_j if self.net_j > 0 else math.inf


class Trials(EvidenceRecord, frozen=True):
    sizing: list[Trial]
    """A first trial whose low power showed that longer windows were needed. No figure uses it."""
    timed: Annotated[list[Trial], msgspec.Meta(min_length=TRIALS, max_length=TRIALS)]
    sham: Trial

    def __post_init__(self) -> None:
        pairs = zip(self.timed, [*self.timed[1:], self.sham], strict=True)
        if any(first.active.end_s > second.active.start_s for first, second in pairs):
            raise ValueError("the trials must follow one another")


class Timing(EvidenceRecord, frozen=True):
    trials: Trials
    sensor: Trial
    """A trial of the matrix product whose energy is known."""
    unseen_s: Annotated[list[Seconds], msgspec.Meta(min_length=1)]
    """The times of single tasks, on inputs that the worker had not seen before."""
    repeated_s: Annotated[list[Seconds], msgspec.Meta(min_length=1)]
    """The times of the same tasks, run a second time."""

    def __post_init__(self) -> None:
        if not all(trial.replays for trial in (*self.trials.timed, self.sensor)):
            raise ValueError("only the sham trial may have no replays")

    @property
    def every_trial(self) -> list[Trial]:
        return [*self.trials.timed, self.trials.sham, self.sensor]


class Card(EvidenceRecord, frozen=True):
    name: Text
    """Cards of one name are one kind: "NVIDIA A100-SXM4-40GB", say."""
    uuid: Text
    driver: Text
    power_limit_mw: Count | None


class Code(EvidenceRecord, frozen=True):
    """What the worker ran."""

    cuda: Text
    kernel_sha256: dict[Text, Text]
    """The hash of each module that it imported from `staleness.LIBRARIES`."""
    ptx_sha256: dict[Text, Text]
    """The hash of each kernel that Triton compiled, by "N:NAME.ptx"."""
    peak_memory_bytes: Count
    ptx_stripped: bool = False
    """Whether paths and line numbers were left out of the hashes. Version 0.1 kept them in."""


class Measurement(EvidenceRecord, frozen=True, rename={"schedule": "plan"}):
    schedule: Schedule
    source_sha256: Text
    card: Card
    code: Code
    tasks_per_replay: Positive
    wrong_outputs: Annotated[list[Text], msgspec.Meta(max_length=10)]
    """Each way in which the replayed graph fell short of the entry's claim."""
    timing: Timing | None
    """None if the outputs were wrong from the start, so that there was nothing worth timing."""

    def __post_init__(self) -> None:
        if self.timing is None and not self.wrong_outputs:
            raise ValueError("a measurement whose outputs were right must have a timing")
