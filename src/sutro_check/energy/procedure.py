"""A whole measurement, from an entry to its raw readings."""

import contextlib
import itertools
import math
from collections.abc import Iterator

from sutro_check.data.draws import pilot_draws
from sutro_check.energy import behaviour, figures, nvml, staleness, tasks
from sutro_check.energy.errors import NotMeasuredError
from sutro_check.energy.meter import LONGEST_WINDOW_S, REPORT_REPLAYS, Meter
from sutro_check.energy.nvml import Telemetry
from sutro_check.energy.readings import (
    Code,
    Count,
    Measurement,
    Schedule,
    Seconds,
    Text,
    Timing,
    Trial,
)
from sutro_check.errors import InputError, LearnerError
from sutro_check.run import card
from sutro_check.run.runner import Runner
from sutro_check.run.worker.client import Job

REPLAY_S: dict[Schedule, float] = {"standard": 1e-3, "report": 8 / REPORT_REPLAYS}
"""The least time of one replay, by schedule. Tasks are added to the graph to reach it.

That hides the launch's cost, or makes the report's 64 replays last 8 s.
"""
_SHORTEST_TASK_S = 2e-6
UNSEEN_DRAWS = 15


class CaptureError(LearnerError):
    """`gpu` runs, but not in a CUDA graph. Only a measurement needs it to."""


@contextlib.contextmanager
def taking_the_card(runner: Runner) -> Iterator[Telemetry]:
    """Lock the card that the entry's `gpu` runs on, and check that it can be measured now."""
    if "gpu" not in runner.implementations():
        raise InputError("there is nothing to measure: the entry's learner.py has no gpu()")
    if reason := card.why_no_card():
        raise NotMeasuredError(reason)
    with card.exclusive(runner.progress):
        card.require_working(runner.allowance)
        with nvml.opened(*card.identity()) as telemetry:
            yield telemetry


def measure(runner: Runner, telemetry: Telemetry, schedule: Schedule) -> Measurement:
    """Take the readings. `checks` decides afterwards whether they count."""
    submission, timing = runner.submission, None
    expected = behaviour.expected_outputs(runner)
    with _job(runner, "gpu() in a CUDA graph") as job:
        runner.progress("capturing the graph", 0, 1)
        tasks_per_replay = _capture(runner, job, schedule)
        code = _code(job)
        examiner = behaviour.Examiner(runner, job, expected)
        wrong_outputs = examiner.before_timing()
        if worth_timing := not wrong_outputs:
            unseen_s, repeated_s = _unseen_and_repeated(runner, job)
            job.call(tasks.time_one_task, Seconds, inputs=list(submission.draws[0].inputs))
            trials = _meter(runner, job, telemetry).trials(schedule)
            wrong_outputs = examiner.after_timing()
    if worth_timing:  # last, because it heats the card
        timing = Timing(trials, _sensor_trial(runner, telemetry), unseen_s, repeated_s)
    return Measurement(
        schedule,
        submission.source_sha256,
        telemetry.card,
        code,
        tasks_per_replay,
        wrong_outputs,
        timing,
    )


def _capture(runner: Runner, job: Job, schedule: Schedule) -> int:
    """Captures the graphs, and returns how many tasks the timed one holds."""
    inputs = list(runner.submission.draws[0].inputs)
    job.call(tasks.prepare, None, inputs=inputs, device=card.DEVICE)
    try:
        count, replay_s = 1, job.call(tasks.capture, Seconds, tasks_per_replay=1)
    except LearnerError as error:
        raise CaptureError(
            f"{error}\nTo be measured, gpu() must be capturable: no .item(), .cpu() or shape that "
            "depends on the data. Move uploads and other data-free work to gpu_setup()"
        ) from None
    for _ in range(2):  # most of one short task's time is its launch, so the first guess is low
        if replay_s < 0.9 * REPLAY_S[schedule]:
            count = math.ceil(REPLAY_S[schedule] / max(replay_s / count, _SHORTEST_TASK_S))
            replay_s = job.call(tasks.capture, Seconds, tasks_per_replay=count)
    return count


def _code(job: Job) -> Code:
    cuda, modules, ptx_sha256, peak_bytes = job.call(
        tasks.describe, tuple[Text, list[str], dict[Text, Text], Count]
    )
    ran = {name: digest for name, digest in staleness.library_hashes().items() if name in modules}
    return Code(cuda, ran, ptx_sha256, peak_bytes, ptx_stripped=True)


def _unseen_and_repeated(runner: Runner, job: Job) -> tuple[list[float], list[float]]:
    unseen_s, repeated_s = list[float](), list[float]()
    draws = pilot_draws(runner.tier, runner.submission.manifest.seeds)
    for draw in itertools.islice(draws, UNSEEN_DRAWS):
        for times_s in (unseen_s, repeated_s):
            times_s.append(job.call(tasks.time_one_task, Seconds, inputs=list(draw.inputs)))
    return unseen_s, repeated_s


def _sensor_trial(runner: Runner, telemetry: Telemetry) -> Trial:
    """Measures the known matrix product, in a process that never imports the entry."""
    runner.progress("checking the sensor", 0, 1)
    with _job(runner, "the sensor check") as job:
        job.call(tasks.capture_sensor_load, None, side=figures.SENSOR_SIDE, device=card.DEVICE)
        return _meter(runner, job, telemetry).trial()


def _meter(runner: Runner, job: Job, telemetry: Telemetry) -> Meter:
    def replay(replays: int) -> float:
        cuda_s: float = job.call(tasks.replay, Seconds, replays=replays)
        return cuda_s

    return Meter(telemetry, replay, job.paused, runner.progress)


def _job(runner: Runner, title: str) -> contextlib.AbstractContextManager[Job]:
    limits = runner.limits.on_card(more_time_s=2 * LONGEST_WINDOW_S)
    return runner.code.worker_for("gpu").job(title, limits, cache=card.compile_cache())
