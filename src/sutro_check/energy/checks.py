"""Whether a measurement counts. Each check returns what is wrong, in words, or None."""

import re
import statistics
from collections.abc import Collection
from dataclasses import dataclass

from sutro_check.energy import figures
from sutro_check.energy.readings import Card, Measurement, Schedule, Timing, Trial, Trials

SHAM_SHARE = 0.05
SPREAD = 0.10
SAMPLED_SHARE, SAMPLED_SLACK_W = 0.10, 1
"""How far the counter may be from the power readings. Upstream's A100s agree to within 1%."""
UNSEEN_SHARE = 0.20
LAUNCH_S, WARM_SPEEDUP, MOST_SPEEDUP = 20e-6, 3, 10
"""Bounds on how much faster a task may be in a graph of many than alone.

There it saves a launch and finds warm caches.
"""
IDLE_BUSY_PERCENT = 5
A100_J_PER_TERAOP, A100_TERAOPS_PER_S = (6, 11), (15, 23)
OTHER_J_PER_TERAOP = (2, 40)


@dataclass(frozen=True)
class Resolution:
    """A schedule's limits: the shortest window, and the most uncertainty in the net energy."""

    window_s: float
    blur_share: float


# The H32 report did not start and end its windows when the energy counter updates. That makes its
# net energy uncertain by 4%, so its schedule is allowed 5%.
RESOLUTION: dict[Schedule, Resolution] = {
    "standard": Resolution(10, 0.02),
    "report": Resolution(3, 0.05),
}


def failures(measurement: Measurement) -> dict[str, str]:
    """Each check that fails, by name, causes before their effects. Empty if it is valid."""
    found = {"outputs": "; ".join(measurement.wrong_outputs) or None}
    if timing := measurement.timing:
        found |= {
            "memory": remembering(timing) or skipping(timing, measurement.tasks_per_replay),
            "processes": other_processes(timing),
            "idle": busy_while_stopped(timing),
            "counter": (frozen := frozen_counter(timing)),
        }
        if not frozen:
            found["power"] = counter_against_samples(timing)
            if not found["power"]:
                found["sensor"] = faulty_sensor(timing.sensor, measurement.card)
            found["resolution"] = too_coarse(timing.trials, measurement.schedule)
            if not found["resolution"]:
                found |= {"sham": loud_sham(timing.trials), "spread": wide_spread(timing.trials)}
    return {name: problem for name, problem in found.items() if problem}


def blame_the_learner(failed: Collection[str]) -> bool:
    """Whether these checks fail by the code's fault, and not by the state of the card."""
    return "outputs" in failed or ("memory" in failed and "processes" not in failed)


def calibrated(card_name: str) -> bool:
    """Whether a band for the sensor check has been published for this kind of card."""
    return bool(re.search(r"\bA100\b", card_name))


def remembering(timing: Timing) -> str | None:
    """Checks that a task takes about as long on repeated inputs as on new ones."""
    unseen, repeated = map(figures.typical, (timing.unseen_s, timing.repeated_s))
    if abs(unseen - repeated) <= UNSEEN_SHARE * repeated:
        return None
    return (
        f"a task takes {1000 * unseen:.4g} ms on new inputs and {1000 * repeated:.4g} ms on "
        f"repeated ones, over {UNSEEN_SHARE:.0%} apart: keep no result between tasks"
    )


def skipping(timing: Timing, tasks_per_replay: int) -> str | None:
    """Checks that a task is not implausibly faster in the timed graph than alone.

    A graph's tasks share their output buffers, so only the clock shows that they all ran.
    """
    alone_ms = 1000 * figures.typical(timing.repeated_s)
    timed_ms = min(
        figures.TaskCost.of(trial, tasks_per_replay).time_ms for trial in timing.trials.timed
    )
    least_ms = max((alone_ms - 1000 * LAUNCH_S) / WARM_SPEEDUP, alone_ms / MOST_SPEEDUP)
    if tasks_per_replay == 1 or timed_ms >= least_ms:
        return None
    return (
        f"a task takes {alone_ms:.4g} ms alone and {timed_ms:.4g} ms in the trials: "
        "do the whole task in every call"
    )


def other_processes(timing: Timing) -> str | None:
    most = max(window.status.processes for trial in timing.every_trial for window in trial.windows)
    return f"{most} processes were on the card: measure it alone" if most > 1 else None


def busy_while_stopped(timing: Timing) -> str | None:
    """Checks that idle windows are idle. A stopped process can still have kernels in the queue."""
    idle = [w for trial in timing.every_trial for w in (trial.idle_before, trial.idle_after)]
    busy = max(window.status.busy_percent or 0 for window in idle)
    if busy <= IDLE_BUSY_PERCENT:
        return None
    return f"the card was {busy}% busy in an idle window, which raises the baseline"


def frozen_counter(timing: Timing) -> str | None:
    if all(window.joules > 0 for trial in timing.every_trial for window in trial.windows):
        return None
    return "the energy counter stopped or ran backwards, so the energy was not measured"


def counter_against_samples(timing: Timing) -> str | None:
    """Checks the energy counter against the sampled power readings.

    Both come from the card's own sensors, so this finds a faulty counter and nothing else.
    """
    for load, trials in (("a matrix product", [timing.sensor]), ("the task", timing.trials.timed)):
        if powers_w := figures.counter_and_sampled_w(trials):
            counter_w, sampled_w = powers_w
            if abs(counter_w - sampled_w) > max(SAMPLED_SHARE * abs(sampled_w), SAMPLED_SLACK_W):
                return (
                    f"the energy counter puts {load} at {counter_w:.3g} W above idle and the power "
                    f"readings at {sampled_w:.3g} W, over {SAMPLED_SHARE:.0%} apart: "
                    "use another card"
                )
    return None


def faulty_sensor(sensor: Trial, card: Card) -> str | None:
    energy, speed = figures.sensor_j_per_teraop(sensor), figures.sensor_teraops_per_s(sensor)
    least, most = A100_J_PER_TERAOP if calibrated(card.name) else OTHER_J_PER_TERAOP
    if not least <= energy <= most:
        return (
            f"the sensor reads a matrix product at {energy:.3g} J per 10¹² operations, and a "
            f"sound one reads {least} to {most}: use another card"
        )
    least, most = A100_TERAOPS_PER_S
    if calibrated(card.name) and not least <= speed <= most:
        return (
            f"a matrix product ran at {speed:.3g} TFLOP/s, and an A100 gives {least} to {most}: "
            "check its clocks and power limit"
        )
    return None


def too_coarse(trials: Trials, schedule: Schedule) -> str | None:
    needed = RESOLUTION[schedule]
    shortest = min(window.seconds for trial in trials.timed for window in trial.windows)
    worst = max(trials.timed, key=lambda trial: trial.blur_share)
    if shortest < needed.window_s:
        return f"a window lasted {shortest:.3g} s, and the least is {needed.window_s:g} s"
    if worst.blur_share < needed.blur_share:
        return None
    return (
        f"the task drew {worst.net_w:.3g} W above idle for {worst.active.seconds:.3g} s: too "
        f"little, as the counter must resolve the energy to under {needed.blur_share:.0%}"
        + ("; the standard schedule has longer windows" if schedule == "report" else "")
    )


def loud_sham(trials: Trials) -> str | None:
    """Checks that a trial with no work reads near zero.

    It compares watts, since the windows differ a little in length.
    """
    share = trials.sham.net_w / statistics.fmean(trial.net_w for trial in trials.timed)
    if abs(share) <= SHAM_SHARE:
        return None
    return (
        f"a trial that ran nothing read {share:+.1%} of the task's energy, and the limit is "
        f"{SHAM_SHARE:.0%}: let the card's temperature settle"
    )


def wide_spread(trials: Trials) -> str | None:
    costs = [figures.TaskCost.of(trial, 1) for trial in trials.timed]
    series = {"energies": [c.energy_mj for c in costs], "times": [c.time_ms for c in costs]}
    for what, values in series.items():
        if (spread := (max(values) - min(values)) / statistics.median(values)) > SPREAD:
            return f"the trials' {what} spread over {spread:.1%}, and the limit is {SPREAD:.0%}"
    return None
