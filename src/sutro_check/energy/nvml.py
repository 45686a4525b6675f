"""Every call to NVML, and the judge's clock. Nothing here opens a CUDA context."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from sutro_check.energy.errors import NotMeasuredError
from sutro_check.energy.readings import Card, Status
from sutro_check.errors import UnavailableError

_MIG = "the card is split by MIG, and a slice has no energy counter: measure on a whole card"
_POLL_S = 0.005
_FROZEN_AFTER_S = 1
"""A counter that has not changed for this long is frozen. It updates about every 100 ms."""
_SAMPLE_S = 0.1
"""The period of power samples. NVML updates the value this often, and reading it adds no load."""
_LEAVING_S = 5
"""How long the driver may go on listing a process that has just ended."""


class Edge(NamedTuple):
    mj: int
    at_s: float
    blur_s: float
    """Seconds since the previous reading, which still had the old value."""


class Telemetry:
    """One card's energy counter, power reading and state."""

    def __init__(self, nvml: Any, handle: Any) -> None:
        self._nvml, self._handle = nvml, handle
        self.card = Card(
            name=nvml.nvmlDeviceGetName(handle),
            uuid=nvml.nvmlDeviceGetUUID(handle),
            driver=nvml.nvmlSystemGetDriverVersion(),
            power_limit_mw=self._optional(nvml.nvmlDeviceGetEnforcedPowerLimit),
        )

    def now_s(self) -> float:
        return time.monotonic()

    def wait(self, seconds: float) -> None:
        time.sleep(seconds)

    def next_step(self) -> Edge:
        """Polls until the counter next updates.

        Polling adds up to 25 W, so use this only at the start and the end of a window.
        """
        old_mj, before_s = self._read()
        until_s = before_s + _FROZEN_AFTER_S
        while True:
            self.wait(_POLL_S)
            mj, at_s = self._read()
            if mj != old_mj:
                return Edge(mj, at_s, at_s - before_s)
            if at_s > until_s:
                return Edge(mj, at_s, _FROZEN_AFTER_S)
            before_s = at_s

    @contextlib.contextmanager
    def sampling(self) -> Iterator[list[int]]:
        """Yields a list that fills with power readings, in milliwatts, until the block ends."""
        samples_mw: list[int] = []

        def sample() -> None:
            samples_mw.append(self._nvml.nvmlDeviceGetPowerUsage(self._handle))

        with repeating(sample, _SAMPLE_S):
            yield samples_mw
        sample()  # so that the shortest window has one

    def status(self) -> Status:
        nvml = self._nvml
        use = self._optional(nvml.nvmlDeviceGetUtilizationRates)
        return Status(
            # Only the count is usable: in a container, the process ids are the host's.
            processes=len(self._process_ids()),
            busy_percent=None if use is None else use.gpu,
            temperature_c=self._optional(nvml.nvmlDeviceGetTemperature, nvml.NVML_TEMPERATURE_GPU),
            sm_clock_mhz=self._optional(nvml.nvmlDeviceGetClockInfo, nvml.NVML_CLOCK_SM),
            memory_clock_mhz=self._optional(nvml.nvmlDeviceGetClockInfo, nvml.NVML_CLOCK_MEM),
            throttle_reasons=self._optional(nvml.nvmlDeviceGetCurrentClocksEventReasons),
        )

    def require_unused(self) -> None:
        """Raises if any process is on the card. Call it before the measurement opens CUDA."""
        until_s = self.now_s() + _LEAVING_S
        while process_ids := self._process_ids():
            if self.now_s() > until_s:
                raise NotMeasuredError(
                    f"the {self.card.name} is in use by "
                    f"{', '.join(map(self._process_title, process_ids))}. A measurement needs the "
                    "card to itself: stop every other process on it, a display server too, or "
                    "choose another card with CUDA_VISIBLE_DEVICES"
                )
            self.wait(_SAMPLE_S)

    def require_sensors(self) -> None:
        current, _pending = self._optional(self._nvml.nvmlDeviceGetMigMode) or (None, None)
        if current == self._nvml.NVML_DEVICE_MIG_ENABLE:
            raise UnavailableError(_MIG)
        try:
            first_mj, _ = self._read()
            self._nvml.nvmlDeviceGetPowerUsage(self._handle)
        except self._nvml.NVMLError_NotSupported:
            raise NotMeasuredError(
                f"this {self.card.name} has no energy counter or no power reading"
            ) from None
        if self.next_step().mj == first_mj:
            raise NotMeasuredError(f"this {self.card.name}'s counter is frozen")

    def _process_ids(self) -> list[int]:
        lists = (
            self._nvml.nvmlDeviceGetComputeRunningProcesses,
            self._nvml.nvmlDeviceGetGraphicsRunningProcesses,
        )
        return [process.pid for query in lists for process in self._optional(query) or []]

    def _process_title(self, process_id: int) -> str:
        try:
            return f"{self._nvml.nvmlSystemGetProcessName(process_id)} (process {process_id})"
        except self._nvml.NVMLError:
            return f"process {process_id}"

    def _read(self) -> tuple[int, float]:
        """The counter in mJ, and the time halfway through the call that read it."""
        called_s = self.now_s()
        energy_mj = self._nvml.nvmlDeviceGetTotalEnergyConsumption(self._handle)
        return energy_mj, (called_s + self.now_s()) / 2

    def _optional(self, query: Callable[..., Any], *arguments: int) -> Any:
        """The query's result, or None on any NVML error: a driver or a container may refuse it."""
        try:
            return query(self._handle, *arguments)
        except self._nvml.NVMLError:
            return None


@contextlib.contextmanager
def repeating(action: Callable[[], None], period_s: float) -> Iterator[None]:
    """Calls `action` periodically in another thread until the block ends. Re-raises its error."""
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(period_s):
            action()

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(repeat)
        try:
            yield
        finally:
            ended.set()
    future.result()


@contextlib.contextmanager
def opened(cuda_name: str, cuda_uuid: str) -> Iterator[Telemetry]:
    """Open a card that can be measured now.

    It is found by UUID, because NVML's indices ignore CUDA_VISIBLE_DEVICES.
    """
    try:
        import pynvml
    except ModuleNotFoundError:
        raise UnavailableError(
            "nvidia-ml-py is not installed: install sutro-check with its `gpu` extra"
        ) from None
    if "MIG" in cuda_name.split():  # a slice's UUID need not be its card's
        raise UnavailableError(_MIG)
    try:
        pynvml.nvmlInit()
        try:
            telemetry = Telemetry(pynvml, pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{cuda_uuid}"))
            telemetry.require_sensors()
            telemetry.require_unused()
            yield telemetry
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        raise NotMeasuredError(f"the NVIDIA driver answers: {error}") from None
