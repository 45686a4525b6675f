"""What a report shows under the headline, as label -> text."""

import functools
import operator
from collections.abc import Iterable, Sequence

from sutro_check.energy import checks, figures
from sutro_check.energy.figures import TaskCost
from sutro_check.energy.readings import Measurement, Timing

_NOT_REPORTED = "not reported"


def of_costs(trials: Sequence[TaskCost]) -> dict[str, str]:
    """The rows that only a valid measurement has."""
    cost, stddev_mj = figures.mean(trials), figures.energy_stddev_mj(trials)
    return {
        "Energy above idle": f"{_plain(cost.energy_mj)} ± {_plain(stddev_mj, 3)} mJ (mean and "
        f"sample standard deviation of {len(trials)} trials)",
        "Gross energy": f"{_plain(cost.gross_energy_mj)} mJ",
        "Time": f"{_plain(cost.time_ms)} ms",
        "Time by CUDA events": f"{_plain(cost.cuda_time_ms)} ms",
    }


def of_readings(measurement: Measurement) -> dict[str, str]:
    card, code = measurement.card, measurement.code
    limit_mw = card.power_limit_mw
    return {
        "Schedule": measurement.schedule,
        "Tasks in a replay": f"{measurement.tasks_per_replay:,}",
        **(_of_timing(measurement, measurement.timing) if measurement.timing else {}),
        "Card": f"{card.name}, {card.uuid}",
        "Driver": f"{card.driver}, CUDA {code.cuda}",
        "Power limit": _NOT_REPORTED if limit_mw is None else f"{limit_mw / 1000:g} W",
        "Peak memory": f"{code.peak_memory_bytes:,} bytes",
        "Triton kernels": str(len(code.ptx_sha256)),
    }


def _of_timing(measurement: Measurement, timing: Timing) -> dict[str, str]:
    trials, sensor = timing.trials.timed, timing.sensor
    loaded = [trial.active.status for trial in trials]
    reasons = [s.throttle_reasons for s in loaded if s.throttle_reasons is not None]
    unseen_s, repeated_s = map(figures.typical, (timing.unseen_s, timing.repeated_s))
    return {
        "Trials": f"{len(trials)} of {_span(trial.replays for trial in trials)} replays, "
        f"{_span((trial.active.seconds for trial in trials), ' s')} each",
        "Idle power": _span((trial.idle_w for trial in trials), " W"),
        "Power above idle": _span((trial.net_w for trial in trials), " W"),
        "By sampled power": _span((trial.sampled_net_w for trial in trials), " W"),
        "Sham trial": f"{timing.trials.sham.net_w:+.2g} W above idle",
        "Sensor": f"{figures.sensor_j_per_teraop(sensor):.3g} J per 10¹² operations at "
        f"{figures.sensor_teraops_per_s(sensor):.3g} TFLOP/s"
        + (
            ""
            if checks.calibrated(measurement.card.name)
            else "; uncalibrated on this kind of card"
        ),
        "One task": f"{_plain(1000 * unseen_s, 4)} ms on new inputs, "
        f"{_plain(1000 * repeated_s, 4)} ms on repeated ones",
        "Processes on the card": _span(status.processes or None for status in loaded),
        "SM clock": _span((status.sm_clock_mhz for status in loaded), " MHz"),
        "Memory clock": _span((status.memory_clock_mhz for status in loaded), " MHz"),
        "Temperature": _span((status.temperature_c for status in loaded), " °C"),
        "Throttle reasons": (
            hex(functools.reduce(operator.or_, reasons)) if reasons else _NOT_REPORTED
        ),
    }


def _plain(value: float, digits: int = 6) -> str:
    """So many significant digits, and no exponent for large values."""
    return f"{float(f'{value:.{digits}g}'):,.15g}"


def _span(values: Iterable[float | None], unit: str = "") -> str:
    known = [value for value in values if value is not None]
    if not known:
        return _NOT_REPORTED
    ends = (
        f"{end:,}" if isinstance(end, int) else f"{end:,.1f}" for end in (min(known), max(known))
    )
    return " to ".join(dict.fromkeys(ends)) + unit
