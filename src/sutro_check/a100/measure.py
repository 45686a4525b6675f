"""Takes upstream's seven energy windows with the suite's meter."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

from sutro_check.a100 import tasks, windows
from sutro_check.a100.caller import Caller, Process, blank
from sutro_check.a100.schedule import CallSchedule
from sutro_check.a100.windows import LEAST_CALLS, Window
from sutro_check.energy import meter, nvml
from sutro_check.energy.errors import NotMeasuredError
from sutro_check.energy.figures import SENSOR_SIDE
from sutro_check.errors import LearnerError, UnavailableError
from sutro_check.run import card

_MOST_DRAWS = 32
_PRODUCTS_IN_A_BATCH = 32


def why_not_alone() -> str | None:
    """Why NVML can't confirm that the card's sensors work and no process uses it.

    None if it can.
    """
    try:
        with nvml.opened(*card.identity()):
            return None
    except UnavailableError as error:
        return _reason(error)


def energy(caller: Caller, schedule: CallSchedule, timed_ms: float) -> dict[str, Any]:
    """A record's `energy`. If it can't be measured the run still stands, and this says why."""
    title = f"{caller.entry.function}() in the energy window"
    try:
        with nvml.opened(*card.identity()) as telemetry, caller.cold_process(title) as process:
            taken = _Windows(caller, telemetry, process).take_all(schedule, timed_ms)
    except (LearnerError, UnavailableError) as error:
        return {"mj_per_call": None, "reason": _reason(error)}
    found, limit_mw = telemetry.card, telemetry.card.power_limit_mw
    device = {"name": found.name, "uuid": found.uuid, "vbios": None, "driver": found.driver}
    return {
        **windows.figures(taken, found.name, caller.entry.band_bp, timed_ms),
        "device": {**device, "power_limit_w": limit_mw and limit_mw / 1000},
        "windows": taken,
    }


def _reason(error: Exception) -> str:
    return error.reason if isinstance(error, NotMeasuredError) else str(error)


class _Windows:
    def __init__(self, caller: Caller, telemetry: nvml.Telemetry, process: Process) -> None:
        self._caller, self._telemetry, self._process = caller, telemetry, process
        self._taken: list[Window] = []

    def take_all(self, schedule: CallSchedule, timed_ms: float) -> list[Window]:
        """Takes the seven windows.

        The entry is imported only after the reference and the control.
        """
        self._idle()
        self._active(self._reference)
        self._idle()
        self._active(self._control)
        self._process.load(self._caller.entry)
        self._process.call(schedule.warm_up.draw(schedule.generator).task())
        needed = LEAST_CALLS + math.ceil(1000 * windows.METHOD_S / max(timed_ms, 1))
        count, generator = min(needed, _MOST_DRAWS), schedule.generator
        fresh = [schedule.mnist.draw(generator).task() for _ in range(count)]

        def method() -> dict[str, Any]:
            times_ms, correct = [], []
            for index in self._for(windows.METHOD_S):
                task = fresh[index] if index < count else fresh[index % count].disguised(generator)
                answer = self._process.call(task)
                times_ms.append(answer.events_ms)
                correct.append(task.correct(answer.labels))
            return {"calls": len(correct), "ms": times_ms, "correct": correct}

        self._idle()
        self._active(method)
        self._idle()
        return self._taken

    def _reference(self) -> dict[str, Any]:
        exact = [
            self._process.ask(tasks.multiply, bool, side=SENSOR_SIDE, count=_PRODUCTS_IN_A_BATCH)
            for _ in self._for(windows.REFERENCE_S)
        ]
        count = _PRODUCTS_IN_A_BATCH * len(exact)
        return {"matmuls": count, "dim": SENSOR_SIDE, "exact": all(exact)}

    def _control(self) -> dict[str, Any]:
        task = blank()
        return {"calls": sum(bool(self._process.call(task)) for _ in self._for(windows.CONTROL_S))}

    def _for(self, seconds: float) -> Iterator[int]:
        """Yields 0, 1, 2, … until `seconds` have passed, and at least `LEAST_CALLS` numbers."""
        until_s = self._telemetry.now_s() + seconds
        return itertools.takewhile(
            lambda done: done < LEAST_CALLS or self._telemetry.now_s() < until_s, itertools.count()
        )

    def _idle(self) -> None:
        name = self._next_name()
        with self._process.job.paused():
            read = meter.idle_window(self._telemetry, windows.IDLE_S)
        busy, processes = read.status.busy_percent or 0, read.status.processes
        self._taken.append(Window(name, read.seconds, read.joules, busy, processes))

    def _active(self, work: Callable[[], dict[str, Any]]) -> None:
        name = self._next_name()
        read, details = meter.window(self._telemetry, work)
        self._taken.append(Window(name, read.seconds, read.joules, **details))

    def _next_name(self) -> str:
        self._caller.progress("energy windows", len(self._taken), len(windows.NAMES))
        return windows.NAMES[len(self._taken)]
