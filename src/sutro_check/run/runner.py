"""Runs an entry's implementations on cases, and shares the runs that many rules need."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

import numpy as np

from sutro_check.base.arrays import Ints, Outputs
from sutro_check.data.draws import pilot_draws
from sutro_check.errors import InputError, UnavailableError
from sutro_check.run import card
from sutro_check.run.cases import Case, Progress, Run, cases, checked, pilot_title
from sutro_check.run.limits import Allowance, cores
from sutro_check.run.once import once
from sutro_check.run.program import GridProgram
from sutro_check.run.worker import tasks
from sutro_check.run.worker.client import Worker
from sutro_check.submission.folder import LEARNER, PROGRAM_FILES, Submission
from sutro_check.submission.manifest import IMPLEMENTATIONS, Implementation

BUDGET_IN_TIME_LIMITS = 5
"""A check that can use any number of runs gets this many times one run's time limit."""

_ARRAYS = dict[str, np.ndarray]
_Kept = TypeVar("_Kept")


class Runner(contextlib.AbstractContextManager["Runner"]):
    def __init__(
        self, submission: Submission, allowance: Allowance, progress: Progress = lambda *_: None
    ) -> None:
        self.submission, self.progress = submission, progress
        self.tier = submission.manifest.tier
        self.limits = allowance.limits(self.tier)
        self.budget_s = BUDGET_IN_TIME_LIMITS * self.limits.time_s
        self.pilot_draw = next(pilot_draws(self.tier, submission.manifest.seeds))
        self.grid = GridProgram(self._build_program, self.tier, self.limits, progress)
        self._allowance = allowance
        self._worker: Worker | None = None

    def __exit__(self, *_: object) -> None:
        self._end_jobs()

    @property
    def worker(self) -> Worker:
        entry = self.submission
        self._worker = self._worker or Worker(
            entry.files, self.tier, entry.manifest.params, self._allowance, hidden=[entry.folder]
        )
        return self._worker

    @once
    def implementations(self) -> list[Implementation]:
        """Those that the entry has. The first of them makes the frozen outputs."""
        names = []
        if LEARNER in self.submission.files:
            with self.worker.job(LEARNER, self.limits) as job:
                names = job.call(tasks.defined, list[str], names=IMPLEMENTATIONS)
        programs = [*self._program_files(), *(["grid()"] if "grid" in names else [])]
        if len(programs) > 1:
            raise InputError(f"the entry has both {' and '.join(programs)}: keep only one")
        if found := [n for n in IMPLEMENTATIONS if n in names or (n == "grid" and programs)]:
            return found
        raise InputError(
            f"the entry needs a {LEARNER} that defines reference(), gpu() or grid(), "
            f"or a {PROGRAM_FILES[0]}"
        )

    @property
    def first(self) -> Implementation:
        """The implementation that makes the frozen outputs. The others are compared with it."""
        return self.implementations()[0]

    @once
    def pilot(self, implementation: Implementation, /) -> Run:
        """A run on one pilot draw. It comes first, so a broken entry meets no declared seed."""
        case = Case.of(pilot_title(self.pilot_draw), self.pilot_draw)
        return self.run(implementation, [case], "a pilot draw")[0]

    @once
    def declared(self, implementation: Implementation, /) -> list[Run]:
        """A run on each declared draw."""
        draws = self.submission.draws
        self.pilot(implementation)
        return self.run(implementation, cases(draws), "the declared draws")

    def run(self, implementation: Implementation, cases: Sequence[Case], what: str) -> list[Run]:
        """Run each case, and keep its labels and the hash of every other array."""

        def hashed(case: Case, outputs: Outputs) -> Run:
            def again() -> Outputs:
                return self._run_each(implementation, [case], case.title, lambda _, all: all)[0]

            return Run.of(case.title, outputs, again)

        return self._run_each(implementation, cases, what, hashed)

    def labels(
        self, implementation: Implementation, cases: Sequence[Case], what: str
    ) -> list[Ints]:
        """Run each case, and keep only its labels."""
        return self._run_each(implementation, cases, what, lambda _, outputs: outputs["labels"])

    def _run_each(
        self,
        implementation: Implementation,
        cases: Sequence[Case],
        what: str,
        keep: Callable[[Case, Outputs], _Kept],
    ) -> list[_Kept]:
        """Each case runs from a fresh start. The first failure ends the others."""
        at_once = self._allowance.draws_at_once or cores()
        on_card = implementation == "gpu"
        if on_card and (reason := card.why_no_card()):
            raise UnavailableError(f"gpu() can't run here: {reason}")
        one: Callable[[Case], Outputs]
        if implementation == "grid":
            self.grid.executor()  # compiled once, before the threads all want it
            one, at_once = self.grid.run, min(at_once, self.grid.runs_that_fit())
        else:
            one = functools.partial(self._run_learner, self.worker, implementation)
        report = functools.partial(self.progress, f"{implementation} on {what}")
        report(0, len(cases))
        with (
            card.exclusive() if on_card else contextlib.nullcontext(),
            ThreadPoolExecutor(1 if on_card else at_once) as pool,
        ):
            futures = [pool.submit(lambda case: keep(case, one(case)), case) for case in cases]
            try:
                for done, future in enumerate(as_completed(futures), 1):
                    future.result()
                    report(done, len(cases))
            except BaseException:
                pool.shutdown(wait=False, cancel_futures=True)
                self._end_jobs()
                raise
        return [future.result() for future in futures]

    def _run_learner(self, worker: Worker, implementation: Implementation, case: Case) -> Outputs:
        title, inputs = f"{implementation}() on {case.title}", list(case.inputs())
        limits = self.limits.on_card() if implementation == "gpu" else self.limits
        with worker.job(title, limits) as job:
            if implementation == "reference":
                outputs = job.call(tasks.run_reference, _ARRAYS, inputs=inputs)
            else:
                outputs = job.call(tasks.run_gpu, _ARRAYS, inputs=inputs, device=card.DEVICE)
        return checked(outputs, self.tier.test_rows, title)

    def _build_program(self) -> bytes:
        """The file in the entry's folder, or else a new one from `grid`."""
        for name in self._program_files():
            return self.submission.files[name]
        self.progress("building the grid program", 0, 1)
        with self.worker.job("grid()", self.limits) as job:
            content: bytes = job.call(tasks.build_grid, bytes)
        return content

    def _program_files(self) -> list[str]:
        return [name for name in PROGRAM_FILES if name in self.submission.files]

    def _end_jobs(self) -> None:
        if self._worker:
            self._worker.close()
            self._worker = None
