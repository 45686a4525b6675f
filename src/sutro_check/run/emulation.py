"""Runs an entry's `gpu` on the CPU stand-in for CUDA, on a machine that has no card."""

import threading
import time

import msgspec
import numpy as np

from sutro_check import standin
from sutro_check.base.arrays import Array, Outputs
from sutro_check.errors import LimitError, NotCheckedError
from sutro_check.run.worker import tasks
from sutro_check.run.worker.child import Learner
from sutro_check.run.worker.client import Job


class _Reply(msgspec.Struct):
    outputs: dict[str, np.ndarray] = {}
    caveats: list[str] = []
    cannot_run: str | None = None


class Emulation:
    """One entry's runs on the stand-in. They share a budget of time."""

    def __init__(self, budget_s: float) -> None:
        self.runs = 0
        self.caveats: set[str] = set()
        """What the runs did that a card may round differently."""
        self._budget_s, self._spent_s = budget_s, 0.0
        self._lock = threading.Lock()

    def run(self, job: Job, inputs: list[Array], counted: bool = True) -> Outputs:
        if self._spent_s > self._budget_s:
            raise NotCheckedError(
                f"the stand-in for CUDA used its budget of {self._budget_s:g} s on "
                f"{self.runs:,} runs of gpu(); it grows with --time-limit"
            )
        began = time.monotonic()
        try:
            reply: _Reply = job.call(run_on_the_stand_in, _Reply, inputs=inputs)
        except LimitError as error:  # a card may be thousands of times faster
            reason = str(error).partition("\n")[0].rstrip(":")
            raise NotCheckedError(f"on the stand-in for CUDA, {reason}") from None
        if reply.cannot_run:
            raise NotCheckedError(reply.cannot_run[:500])
        with self._lock:
            self._spent_s += time.monotonic() - began
            self.runs += counted
            self.caveats.update(f"{caveat:.200}" for caveat in reply.caveats[:10])
        return reply.outputs

    def doubt(self) -> str | None:
        """Why a card's bits may differ from the stand-in's. None if they can't."""
        if not self.caveats:
            return None
        return f"the stand-in for CUDA can't vouch for {', or '.join(sorted(self.caveats)[:3])}"


def run_on_the_stand_in(learner: Learner, inputs: list[Array]) -> _Reply:
    """A worker task: it runs in the learner's process."""
    standin.install()
    try:
        return _Reply(tasks.run_gpu(learner, inputs, "cuda"), standin.caveats())
    except Exception as error:
        if reason := standin.why_not_checked(error):
            return _Reply(cannot_run=reason)
        raise
