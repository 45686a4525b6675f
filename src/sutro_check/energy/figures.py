"""The time and energy of one task, from trials."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from sutro_check.energy.readings import Measurement, Trial

SENSOR_SIDE = 4096
_SENSOR_TERAOPS = 2 * SENSOR_SIDE**3 / 1e12


@dataclass(frozen=True)
class TaskCost:
    """The energy and time of one task."""

    energy_mj: float
    """The energy above idle. The gross energy includes the idle draw."""
    gross_energy_mj: float
    time_ms: float
    """The time by the judge's clock, between its two readings of the counter."""
    cuda_time_ms: float

    @classmethod
    def of(cls, trial: Trial, tasks_per_replay: int) -> "TaskCost":
        totals = (trial.net_j, trial.active.joules, trial.active.seconds, trial.cuda_s)
        return cls(*(1000 * total / (trial.replays * tasks_per_replay) for total in totals))


def costs(measurement: Measurement) -> list[TaskCost]:
    """The cost of one task in each timed trial."""
    trials = measurement.timing.trials.timed if measurement.timing else []
    return [TaskCost.of(trial, measurement.tasks_per_replay) for trial in trials]


def mean(trials: Sequence[TaskCost]) -> TaskCost:
    columns = zip(*(vars(cost).values() for cost in trials), strict=True)
    return TaskCost(*map(statistics.fmean, columns))


def energy_stddev_mj(trials: Sequence[TaskCost]) -> float:
    """The sample standard deviation."""
    return statistics.stdev(cost.energy_mj for cost in trials)


def typical(times_s: Sequence[float]) -> float:
    """The mean of the middle third. A median would jump by whole ticks of the card's timer."""
    cut = len(times_s) // 3
    return statistics.fmean(sorted(times_s)[cut : len(times_s) - cut])


def counter_and_sampled_w(trials: Sequence[Trial]) -> tuple[float, float] | None:
    """The mean power above idle, by each of the card's two readouts. None if one is missing."""
    sampled_w = [watts for trial in trials if (watts := trial.sampled_net_w) is not None]
    if len(sampled_w) < len(trials):
        return None
    return statistics.fmean(trial.net_w for trial in trials), statistics.fmean(sampled_w)


def sensor_j_per_teraop(sensor: Trial) -> float:
    return sensor.net_j / (sensor.replays * _SENSOR_TERAOPS)


def sensor_teraops_per_s(sensor: Trial) -> float:
    return sensor.replays * _SENSOR_TERAOPS / sensor.active.seconds
