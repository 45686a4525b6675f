"""Calls the functions of an entry's learner.py, each time in a fresh worker process."""

import contextlib
import functools
from collections.abc import Callable

import numpy as np

from sutro_check import standin
from sutro_check.base.arrays import Array, Outputs
from sutro_check.data.draws import Inputs
from sutro_check.errors import LearnerError, NotCheckedError, UnavailableError
from sutro_check.run import card
from sutro_check.run.cases import Case, checked
from sutro_check.run.emulation import Emulation
from sutro_check.run.limits import Allowance
from sutro_check.run.once import once
from sutro_check.run.worker import tasks
from sutro_check.run.worker.client import Job, Worker
from sutro_check.submission.folder import LEARNER, Submission
from sutro_check.submission.manifest import IMPLEMENTATIONS, Implementation
from sutro_check.tiers import CLASSES, Tier

_ARRAYS = dict[str, np.ndarray]


def _cache(implementation: Implementation) -> str:
    return card.compile_cache() if implementation == "gpu" else implementation


class LearnerCode:
    def __init__(self, submission: Submission, allowance: Allowance, budget_s: float) -> None:
        self._submission, self._allowance = submission, allowance
        self._tier = submission.manifest.tier
        self._limits = allowance.limits(self._tier)
        self._workers: dict[str, Worker] = {}
        self._sandbox: list[str] | None = None
        self.emulation = Emulation(budget_s) if card.why_no_card() else None
        """None if `gpu` runs on a real card."""

    @property
    def worker(self) -> Worker:
        """The worker for everything but `gpu`."""
        return self._workers.get("cpu") or self._start_worker("cpu")

    def worker_for(self, implementation: Implementation) -> Worker:
        """`gpu` has a worker of its own, unless the other one has imported torch anyway.

        A `gpu` job imports torch before the entry, so its server preloads torch. That makes each
        fork slower, and would hide from `reference` any setting that it makes before its import.
        """
        if implementation != "gpu":
            return self.worker
        worker = self._workers.get("gpu")
        if worker is None:
            worker = self.worker if self.worker.preloads("torch") else self._start_worker("gpu")
        worker.expect_torch(emulated=bool(self.emulation))
        return worker

    def end_jobs(self) -> None:
        while self._workers:
            self._workers.popitem()[1].close()

    def _start_worker(self, name: str) -> Worker:
        entry = self._submission
        self._workers[name] = worker = Worker(
            entry.files, self._tier, entry.manifest.params, self._allowance, hidden=[entry.folder]
        )
        if self._sandbox is None:
            self._sandbox = worker.sandbox
        elif worker.sandbox != self._sandbox:  # the result reports the first worker's
            self.end_jobs()
            raise UnavailableError("the sandbox that confined the entry's first runs has failed")
        return worker

    def defined(self) -> list[str]:
        """The implementations that learner.py defines."""
        if LEARNER not in self._submission.files:
            return []
        with self._job_without_data(LEARNER, "import") as job:
            asked = {"names": IMPLEMENTATIONS, "has_card": not self.emulation}
            return list(job.call(tasks.defined, list[str], **asked))

    def build_program(self) -> bytes:
        with self._job_without_data("grid()", "grid") as job:
            return bytes(job.call(tasks.build_grid, bytes))

    def prepared(self, implementation: Implementation) -> Callable[[Case], Outputs]:
        """A function that runs `reference` or `gpu` on a case. Threads may share it."""
        self._warm_up(implementation)
        return functools.partial(self._run, self.worker_for(implementation), implementation)

    @once
    def _warm_up(self, implementation: Implementation) -> None:
        """Fill the compile cache by a run on made-up images, so that it holds nothing of a draw."""
        if implementation == "gpu" and not self.emulation:
            card.require_working(self._allowance)
        elif implementation == "gpu" and (reason := standin.why_not()):
            raise NotCheckedError(f"{card.why_no_card()}, and {reason}")
        worker = self.worker_for(implementation)
        if not worker.is_warm(_cache(implementation)):
            case = Case("made-up images", functools.partial(_made_up, self._tier))
            with contextlib.suppress(LearnerError):  # it need not cope with them
                self._run(worker, implementation, case, warming=True)

    def _run(
        self, worker: Worker, implementation: Implementation, case: Case, warming: bool = False
    ) -> Outputs:
        title, inputs = f"{implementation}() on {case.title}", list[Array](case.inputs())
        limits = self._limits.on_card() if implementation == "gpu" else self._limits
        with worker.job(title, limits, cache=_cache(implementation), warming=warming) as job:
            if implementation == "reference":
                outputs = job.call(tasks.run_reference, _ARRAYS, inputs=inputs)
            elif self.emulation:
                outputs = self.emulation.run(job, inputs, counted=not warming)
            else:
                outputs = job.call(tasks.run_gpu, _ARRAYS, inputs=inputs, device=card.DEVICE)
        return checked(outputs, self._tier.test_rows, title)

    def _job_without_data(self, title: str, cache: str) -> contextlib.AbstractContextManager[Job]:
        warming = not self.worker.is_warm(cache)
        return self.worker.job(title, self._limits, cache=cache, warming=warming)


def _made_up(tier: Tier) -> Inputs:
    """Each class is a random pattern under noise.

    The classes are easy to learn. On pure noise, a learner that trains until it fits would run
    until the time limit.
    """
    generator, shape = np.random.default_rng(0), (1, tier.side, tier.side)
    patterns = generator.random((CLASSES, *shape), np.float32)
    labels = generator.integers(0, CLASSES, tier.train_rows + tier.test_rows)
    images = (patterns[labels] + generator.random((len(labels), *shape), np.float32) / 2) / 1.5
    train, test = np.split(images.astype(np.float32, copy=False), [tier.train_rows])
    return Inputs(train, labels[: tier.train_rows], test)
