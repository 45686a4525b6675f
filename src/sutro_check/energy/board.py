"""Every call to NVML, and the judge's clock. Nothing here opens a CUDA context."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

from sutro_check.energy.readings import COUNTER_STEP_S, Card, Status
from sutro_check.errors import UnavailableError

_MIG = "the card is split by MIG, and a slice has no energy counter: measure on a whole card"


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

    def read(self) -> tuple[int, float]:
        """The counter in mJ, and when. Polling it would add some 25 W: read only at edges."""
        called_s = self.now_s()
        energy_mj = self._nvml.nvmlDeviceGetTotalEnergyConsumption(self._handle)
        return energy_mj, (called_s + self.now_s()) / 2

    def status(self) -> Status:
        nvml, handle = self._nvml, self._handle
        use = self._optional(nvml.nvmlDeviceGetUtilizationRates)
        return Status(
            # Counted, not matched: in a container, the ids are not this machine's.
            processes=len(nvml.nvmlDeviceGetComputeRunningProcesses(handle))
            + len(self._optional(nvml.nvmlDeviceGetGraphicsRunningProcesses) or []),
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
        first_mj = self._optional(self._nvml.nvmlDeviceGetTotalEnergyConsumption)
        if first_mj is None:
            raise UnavailableError(f"not measured: this {self.card.name} has no energy counter")
        self.wait(5 * COUNTER_STEP_S)
        if self.read()[0] == first_mj:
            raise UnavailableError(f"not measured: this {self.card.name}'s counter is frozen")

    def _optional(self, query: Callable[..., Any], *arguments: int) -> Any:
        try:
            return query(self._handle, *arguments)
        except (
            self._nvml.NVMLError_NotSupported,
            self._nvml.NVMLError_NoPermission,
            self._nvml.NVMLError_FunctionNotFound,
        ):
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
