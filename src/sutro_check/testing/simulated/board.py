"""A simulated card with a clock of its own. It replaces libnvidia-ml, so the real pynvml runs."""

import collections
import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pynvml
import pytest

from sutro_check.energy import figures, nvml
from sutro_check.energy.meter import Meter
from sutro_check.energy.procedure import REPLAY_S
from sutro_check.energy.readings import Code, Measurement, Schedule, Timing

A100, H100, H200 = "NVIDIA A100-SXM4-40GB", "NVIDIA H100 80GB HBM3", "NVIDIA H200"
UUID = "00000000-1111-2222-3333-444444444444"
SENSOR_TERAOPS = 2 * figures.SENSOR_SIDE**3 / 1e12
_STEP_S, _READING_W = 0.1, 25


@dataclass
class SimulatedBoard:
    """A card's power and faults. The defaults are the H32 report's A100 running its kernel."""

    name: str = A100
    idle_w: float = 60
    task_w: float = 25
    """The power that a task draws above idle."""
    sensor_j_per_teraop: float = 8.5
    sensor_teraops_per_s: float = 19
    drift_w: Callable[[float], float] = lambda _: 0
    """Added to the power, as a function of the time."""
    scale: float = 1
    """What the counter shows for each joule that the power readings add up to."""
    sensor_scale: float = 1
    """What both show for each true joule."""
    lag_steps: int = 0
    """How far the counter and the power reading run behind."""
    read_s: float = 0.003
    frozen_from_s: float = math.inf
    other_processes: Callable[[float], int] = lambda _: 0
    """How many there are besides the learner's, as a function of the time."""
    lists_processes: bool = True
    unstopped_w: float = 0
    """What the learner's process burns whenever it is not stopped."""
    queued_w: float = 0
    """What it burns while it is stopped, by kernels that it left in the queue."""
    mig: bool = False
    errors: dict[str, int] = field(default_factory=dict)
    """NVML's error codes, by the name of the C function that returns them."""
    now_s: float = 0
    reads_s: list[float] = field(default_factory=list)
    stopped: bool = False
    _sensed_j: float = 1000
    _context_open: bool = False
    _sample: Callable[[], None] | None = None

    def __post_init__(self) -> None:
        self._next_step_s = (self.now_s // _STEP_S + 1) * _STEP_S
        self._steps_mj = collections.deque(range(1 + self.lag_steps), 1 + self.lag_steps)
        self._steps_mw = collections.deque([0] * (1 + self.lag_steps), 1 + self.lag_steps)

    def monotonic(self) -> float:
        return self.now_s

    def sleep(self, seconds: float, load_w: float = 0) -> None:
        """Advances the clock under a load.

        The counter and the power reading update every 100 ms.
        """
        end_s = self.now_s + seconds
        base_w = self.idle_w + load_w + (self.queued_w if self.stopped else self.unstopped_w)
        while self.now_s < end_s:
            until_s = min(self._next_step_s, end_s)
            sensed_w = self.sensor_scale * (base_w + self.drift_w(self.now_s))
            self._sensed_j += sensed_w * (until_s - self.now_s)
            self.now_s = until_s
            if until_s == self._next_step_s:
                self._next_step_s += _STEP_S
                if until_s < self.frozen_from_s:
                    self._steps_mj.append(int(1000 * self.scale * self._sensed_j))
                self._steps_mw.append(int(1000 * sensed_w))
                if self._sample:
                    self._sample()

    def run_tasks(self, seconds: float) -> float:
        self.sleep(seconds, self.task_w)
        return seconds

    def run_products(self, count: int) -> float:
        seconds = count * SENSOR_TERAOPS / self.sensor_teraops_per_s
        self.sleep(seconds, self.sensor_j_per_teraop * self.sensor_teraops_per_s)
        return seconds

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self.stopped = self._context_open = True
        yield
        self.stopped = False

    def install(self, patch: pytest.MonkeyPatch) -> None:
        patch.setattr(nvml, "time", self)
        patch.setattr(nvml, "repeating", self._repeating)
        patch.setattr(pynvml, "_LoadNvmlLibrary", lambda: None)
        patch.setattr(pynvml, "_nvmlGetFunctionPointer", self._c_function)

    def measurement(self, task_s: float = 0.134, plan: Schedule = "standard") -> Measurement:
        """The real meter's readings, with no worker: the graph is taken to be right."""
        with pytest.MonkeyPatch.context() as patch:
            self.install(patch)
            with nvml.opened(self.name, UUID) as found:

                def meter(replay: Callable[[int], float]) -> Meter:
                    return Meter(found, replay, self.paused, lambda *_: None)

                tasks = math.ceil(REPLAY_S[plan] / task_s)
                trials = meter(lambda count: self.run_tasks(count * tasks * task_s)).trials(plan)
                timing = Timing(trials, meter(self.run_products).trial(), [task_s], [task_s])
        return Measurement(plan, "", found.card, Code("12.8", {}, {}, 0), tasks, [], timing)

    @contextlib.contextmanager
    def _repeating(self, action: Callable[[], None], period_s: float) -> Iterator[None]:
        assert period_s == _STEP_S
        self._sample = action
        yield
        self._sample = None

    def _c_function(self, name: str) -> Callable[..., int]:
        def function(*arguments: Any) -> int:
            # pynvml passes buffers as they are, and other results by reference.
            given = [getattr(argument, "_obj", argument) for argument in arguments]
            return self.errors.get(name) or self._answer(name.removeprefix("nvml"), *given)

        return function

    def _answer(self, name: str, *given: Any) -> int:
        match name:
            case "DeviceGetPowerUsage":
                given[1].value = self._steps_mw[0]
            case "InitWithFlags" | "Shutdown":
                self._context_open = False
            case "SystemGetProcessName":
                given[1].value = b"/usr/lib/xorg/Xorg"
            case "DeviceGetHandleByUUID":
                if given[0].value != f"GPU-{UUID}".encode():
                    return int(pynvml.NVML_ERROR_NOT_FOUND)
            case "SystemGetDriverVersion":
                given[0].value = b"580.95.05"
            case "DeviceGetTotalEnergyConsumption":
                self.sleep(self.read_s / 2, _READING_W)
                given[1].value = self._steps_mj[0]
                self.reads_s.append(self.now_s)
                self.sleep(self.read_s / 2, _READING_W)
            case "DeviceGetComputeRunningProcesses_v3" | "DeviceGetGraphicsRunningProcesses_v3":
                count = (
                    self._context_open if "Compute" in name else self.other_processes(self.now_s)
                )
                given[1].value = count * self.lists_processes
                if given[1].value and given[2] is None:
                    return int(pynvml.NVML_ERROR_INSUFFICIENT_SIZE)
            case "DeviceGetUtilizationRates":
                given[1].gpu = 100 if self.stopped and self.queued_w else 0
            case "DeviceGetTemperature":
                given[2].value = 41
            case "DeviceGetClockInfo":
                given[2].value = 1410 if given[1].value == pynvml.NVML_CLOCK_SM else 1215
            case _:
                given[1].value = {
                    "DeviceGetName": self.name.encode(),
                    "DeviceGetUUID": f"GPU-{UUID}".encode(),
                    "DeviceGetEnforcedPowerLimit": 400_000,
                    "DeviceGetMigMode": self.mig,
                    "DeviceGetCurrentClocksEventReasons": 0,
                }[name]
        return int(pynvml.NVML_SUCCESS)
