"""A run: fifteen calls, each in a fresh process after one warm-up."""

from dataclasses import dataclass, field
from typing import Any, cast

from sutro_check.a100 import measure, records, scoring
from sutro_check.a100.caller import Answer, Caller, now_s
from sutro_check.a100.schedule import CallSchedule, PlannedCall
from sutro_check.a100.scoring import TimedCall
from sutro_check.data.whitened import ROWS, TaskData
from sutro_check.errors import LearnerError, LimitError, UnavailableError

FIRST_WARM_UP_LIMIT_S, WARM_UP_LIMIT_S, RUN_LIMIT_S = 180, 90, 2_700


@dataclass
class A100Run:
    schedule: CallSchedule
    calls: list[TimedCall] = field(default_factory=list)
    """The calls made so far. On the stand-in, their times are all 0."""
    stopped: LearnerError | UnavailableError | None = None
    """What ended the run before its last call."""

    # Only a run on a card has these.
    device: str = ""
    torch: str = ""
    warm_ups_s: list[float] = field(default_factory=list)
    energy: dict[str, Any] | None = None
    doubt: str | None = None
    """Why NVML could not confirm a working, unused card as the run began. None if it could."""

    def finished(self) -> list[TimedCall]:
        """All the calls. If the run stopped early, this raises the reason."""
        if self.stopped:
            raise self.stopped
        return self.calls

    def problems(self, band_bp: int) -> list[str]:
        return [str(self.stopped)] if self.stopped else scoring.problems(self.calls, band_bp)


def emulated(caller: Caller, schedule: CallSchedule) -> A100Run:
    """Makes a run's calls on the stand-in for CUDA, in parallel.

    It gives accuracy, and no times.
    """

    def one(planned: PlannedCall) -> TimedCall:
        task = planned.draw.task()
        labels = caller.labels(_title(caller, planned), planned.warm_up.task(), task)
        return _as_call(planned, task, Answer(labels, 0, 0), 0)

    run = A100Run(schedule)
    try:
        with caller.ready():
            for call in caller.each("calls on the stand-in for CUDA", one, schedule.calls):
                run.calls.append(call)
    except (LearnerError, UnavailableError) as error:
        run.stopped = error
    return run


def timed(caller: Caller, schedule: CallSchedule, what: str) -> A100Run:
    """Times a run on the card by upstream's procedure. If it passes, its energy is measured too."""
    run = A100Run(schedule)
    try:
        with caller.ready():
            run.doubt, began_s = measure.why_not_alone(), now_s()
            for planned in schedule.calls:
                caller.progress(what, len(run.calls), len(schedule.calls))
                _require_within(f"the run, before {planned},", now_s() - began_s, RUN_LIMIT_S)
                _time_one(caller, planned, run)
            if not run.problems(caller.entry.band_bp):
                run.energy = measure.energy(caller, schedule, scoring.median_mnist_ms(run.calls))
    except (LearnerError, UnavailableError) as error:
        run.stopped = error
    return run


def record_of(run: A100Run, caller: Caller, missing_sets: list[str]) -> records.RunRecord:
    entry = caller.entry
    problems = run.problems(entry.band_bp)
    if not run.schedule.holdout:
        problems.append("there was no data set for the hold-out")
    return records.RunRecord(
        version=records.our_version(missing_sets),
        file=entry.path.name,
        function=entry.function or "",
        source_sha256=entry.source_sha256,
        band_bp=entry.band_bp,
        sandboxed=bool(caller.worker.sandbox),
        holdout=run.schedule.holdout,
        device=run.device,
        torch=run.torch,
        calls=run.calls,
        problems=problems,
        summary=scoring.summary(run.calls),
        ranked_ms=None if problems else scoring.score_ms(run.calls),
        energy=run.energy,
    )


def _time_one(caller: Caller, planned: PlannedCall, run: A100Run) -> None:
    warm_up, task = planned.warm_up.task(), planned.draw.task()
    with caller.cold_process(_title(caller, planned)) as process:
        run.device, run.torch = process.device, process.torch
        overhead_ms = process.overhead_ms()
        process.load(caller.entry)
        run.warm_ups_s.append(process.timed_call(warm_up).judges_ms / 1000)
        limit_s = FIRST_WARM_UP_LIMIT_S if planned.number == 1 else WARM_UP_LIMIT_S
        _require_within(f"the cold warm-up of {planned}", run.warm_ups_s[-1], limit_s)
        answer = process.timed_call(task)
    _require_within(str(planned), answer.events_ms / 1000, scoring.CALL_LIMIT_MS // 1000)
    run.calls.append(_as_call(planned, task, answer, overhead_ms))


def _require_within(what: str, seconds: float, limit_s: int) -> None:
    if seconds > limit_s:
        raise LimitError(f"{what} took {seconds:,.1f} s, and the limit is {limit_s:,} s")


def _as_call(planned: PlannedCall, task: TaskData, answer: Answer, overhead_ms: float) -> TimedCall:
    data_set, correct = cast(Any, planned.draw.data_set), task.correct(answer.labels)
    return TimedCall(data_set, answer.events_ms, answer.judges_ms, correct, ROWS, overhead_ms)


def _title(caller: Caller, planned: PlannedCall) -> str:
    return f"{caller.entry.function}() in {planned} or its warm-up"
