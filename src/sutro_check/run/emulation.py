"""Runs an entry's GPU code on the CPU stand-in for CUDA, on a machine that has no card."""

import threading
import time
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from sutro_check import standin
from sutro_check.base.arrays import Array, Outputs
from sutro_check.errors import LimitError, NotCheckedError
from sutro_check.run.worker import tasks
from sutro_check.run.worker.client import Job


class Emulation:
    """One entry's runs on the stand-in. They share a budget of time."""

    def __init__(self, budget_s: float, function: str = "gpu()") -> None:
        self.runs = 0
        self.caveats: set[str] = set()
        """What the runs did that a card may round differently."""
        self._budget_s, self._spent_s, self._function = budget_s, 0.0, function
        self._lock = threading.Lock()

    def run(self, job: Job, inputs: list[Array], counted: bool = True) -> Outputs:
        """One run of `gpu`. The first that counts, on the pilot draw, is watched for races."""
        races: standin.Races = "note" if counted and not self.runs else "ignore"
        if races == "note":
            from sutro_check.kernels.emulator.races import compile_now  # numba is slow to load

            compile_now()
        outputs: Outputs = self.call(
            job, tasks.run_gpu, dict[str, np.ndarray], races, inputs=inputs, device="cuda"
        )
        if counted:
            self.count_run()
        return outputs

    def count_run(self) -> None:
        with self._lock:
            self.runs += 1

    def call(
        self,
        job: Job,
        task: Callable[..., Any],
        returns: Any,
        races: standin.Races = "ignore",
        /,
        **arguments: Any,
    ) -> Any:
        """As `job.call`, with the stand-in installed in the job's process."""
        if self._spent_s > self._budget_s:
            raise NotCheckedError(
                f"the stand-in for CUDA used its budget of {self._budget_s:g} s on "
                f"{self.runs:,} runs of {self._function}; it grows with --time-limit"
            )
        began, name = time.monotonic(), f"{task.__module__}:{task.__name__}"
        try:
            expected = cast(Any, tasks.StandInReply)[returns]
            reply = job.call(
                tasks.call_on_the_stand_in, expected, name=name, arguments=arguments, races=races
            )
        except LimitError as error:  # a card may be thousands of times faster
            reason = str(error).partition("\n")[0].rstrip(":")
            raise NotCheckedError(f"on the stand-in for CUDA, {reason}") from None
        if not reply.returned:
            raise NotCheckedError(reply.cannot_run[:500])
        with self._lock:
            self._spent_s += time.monotonic() - began
            self.caveats.update(f"{caveat:.400}" for caveat in reply.caveats[:10])
        return reply.returned[0]

    def doubt(self) -> str | None:
        """Why a card's bits may differ from the stand-in's. None if they can't."""
        if not self.caveats:
            return None
        return f"the stand-in for CUDA can't vouch for {', or '.join(sorted(self.caveats)[:3])}"
