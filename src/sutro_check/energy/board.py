"""Every call to NVML, and the judge's clock. Nothing here opens a CUDA context."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from sutro_check.energy.readings import Card, Status
from sutro_check.errors import UnavailableError

_MIG = "the card is split by MIG, and a slice has no energy counter: measure on a whole card"
_POLL_S = 0.005
_FROZEN_AFTER_S = 1
"""The counter steps about every 100 ms."""


class Edge(NamedTuple):
    mj: int
    at_s: float
    blur_s: float
    """Since the reading before, which still had the old value."""


class Board:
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
        """The counter, as soon as it moves. Polling adds up to 25 W, so it is for edges alone."""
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

    def status(self) -> Status:
        nvml = self._nvml
        use = self._optional(nvml.nvmlDeviceGetUtilizationRates)
        lists = (
            nvml.nvmlDeviceGetComputeRunningProcesses,
            nvml.nvmlDeviceGetGraphicsRunningProcesses,
        )
        return Status(
            # Counted, not matched: in a container, the ids are not this machine's.
            processes=sum(len(self._optional(query) or []) for query in lists),
            busy_percent=None if use is None else use.gpu,
            temperature_c=self._optional(nvml.nvmlDeviceGetTemperature, nvml.NVML_TEMPERATURE_GPU),
            sm_clock_mhz=self._optional(nvml.nvmlDeviceGetClockInfo, nvml.NVML_CLOCK_SM),
            memory_clock_mhz=self._optional(nvml.nvmlDeviceGetClockInfo, nvml.NVML_CLOCK_MEM),
            throttle_reasons=self._optional(nvml.nvmlDeviceGetCurrentClocksEventReasons),
        )

    def require_counter(self) -> None:
        current, _pending = self._optional(self._nvml.nvmlDeviceGetMigMode) or (None, None)
        if current == self._nvml.NVML_DEVICE_MIG_ENABLE:
            raise UnavailableError(_MIG)
        try:
            first_mj, _ = self._read()
        except self._nvml.NVMLError_NotSupported:
            raise UnavailableError(
                f"not measured: this {self.card.name} has no energy counter"
            ) from None
        if self.next_step().mj == first_mj:
            raise UnavailableError(f"not measured: this {self.card.name}'s counter is frozen")

    def _read(self) -> tuple[int, float]:
        """The counter in mJ, and the middle of the call."""
        called_s = self.now_s()
        energy_mj = self._nvml.nvmlDeviceGetTotalEnergyConsumption(self._handle)
        return energy_mj, (called_s + self.now_s()) / 2

    def _optional(self, query: Callable[..., Any], *arguments: int) -> Any:
        """None if the driver, or a sandbox in front of it, refuses with any error at all."""
        try:
            return query(self._handle, *arguments)
        except self._nvml.NVMLError:
            return None


@contextlib.contextmanager
def opened(cuda_name: str, cuda_uuid: str) -> Iterator[Board]:
    """The board of a CUDA device, by UUID: NVML's indices ignore CUDA_VISIBLE_DEVICES."""
    try:
        import pynvml
    except ModuleNotFoundError:
        raise UnavailableError(
            "nvidia-ml-py is not installed: install sutro-check with its `gpu` extra"
        ) from None
    if "MIG" in cuda_name.split():  # a slice's UUID need not be its board's
        raise UnavailableError(_MIG)
    try:
        pynvml.nvmlInit()
        try:
            board = Board(pynvml, pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{cuda_uuid}"))
            board.require_counter()
            yield board
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        raise UnavailableError(f"not measured: the NVIDIA driver answers: {error}") from None
