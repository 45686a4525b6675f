"""Runs a submission's implementations on cases, and shares the runs that many rules need."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

from sutro_check import gridmodel
from sutro_check.base.arrays import Outputs
from sutro_check.data.draws import pilot_draws
from sutro_check.errors import InputError, LearnerError, UnavailableError
from sutro_check.run import card
from sutro_check.run.cases import Case, cases, checked, pilot_title
from sutro_check.run.limits import Allowance, cores
from sutro_check.run.worker import tasks
from sutro_check.run.worker.client import Worker
from sutro_check.run.worker.messages import Footprint
from sutro_check.submission.folder import LEARNER, PROGRAM_FILES, Submission
from sutro_check.submission.manifest import IMPLEMENTATIONS, Implementation

Progress: TypeAlias = Callable[[str, int, int], None]
"""Told what is under way, how many parts are done, and how many there are."""

_Method = TypeVar("_Method", bound=Callable[..., Any])


def _once(method: _Method) -> _Method:
    """Remember the result, or the failure: a learner that hangs is waited for only once."""

    @functools.wraps(method)
    def remembered(self: "Runner", *arguments: object) -> Any:
        key = (method.__name__, *arguments)
        if key not in self._remembered:
            try:
                self._remembered[key] = method(self, *arguments)
            except (InputError, LearnerError, UnavailableError) as error:
                self._remembered[key] = error
        if isinstance(self._remembered[key], Exception):
            raise self._remembered[key]
        return self._remembered[key]

    return cast(_Method, remembered)


class Runner(contextlib.AbstractContextManager["Runner"]):
    def __init__(
        self, submission: Submission, allowance: Allowance, progress: Progress = lambda *_: None
    ) -> None:
        self.submission, self.progress = submission, progress
        self.tier = submission.manifest.tier
        self.limits = allowance.limits(self.tier)
        self.pilot_draw = next(pilot_draws(self.tier, submission.manifest.seeds))
        self.footprints: dict[Implementation, list[Footprint]] = {n: [] for n in IMPLEMENTATIONS}
        """One for each run so far."""
        self._allowance = allowance
        self._draws_at_once = allowance.draws_at_once or cores()
        self._remembered: dict[tuple[object, ...], Any] = {}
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

    @_once
    def implementations(self) -> list[Implementation]:
        """Those that the entry has, the one that makes the frozen outputs first."""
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

    def runnable(self) -> list[Implementation]:
        """The implementations that this machine can run."""
        return [n for n in self.implementations() if n != "gpu" or not card.why_no_card()]

    def build_program(self) -> bytes:
        """The grid program's file: the one in the folder, or a new one from `grid`."""
        for name in self._program_files():
            return self.submission.files[name]
        self.progress("building the grid program", 0, 1)
        with self.worker.job("grid()", self.limits) as job:
            content: bytes = job.call(tasks.build_grid, bytes)
        self.footprints["grid"].append(job.footprint)
        return content

    @_once
    def program_file(self) -> bytes:
        return self.build_program()

    @_once
    def program(self) -> "gridmodel.Program":
        """Verified. This one object is both priced and run."""
        content = self.program_file()
        self.progress("verifying the grid program", 0, 1)
        try:
            return gridmodel.loads(content)
        except InputError as error:
            raise InputError(f"the grid program is invalid: {error}") from None

    @_once
    def score(self) -> "gridmodel.Score":
        """The program's price, provided that it does the tier's whole task."""
        score = gridmodel.score(self.program())
        gridmodel.require_tapes(score, self.tier)
        return score

    @_once
    def pilot(self, implementation: Implementation, /) -> Outputs:
        """Outputs on one pilot draw. Trying it first spends no declared seed on a broken entry."""
        case = Case.of(pilot_title(self.pilot_draw), self.pilot_draw)
        return self.run(implementation, [case], "a pilot draw")[0]

    @_once
    def declared(self, implementation: Implementation, /) -> list[Outputs]:
        """Outputs on the declared draws."""
        draws = self.submission.draws
        self.pilot(implementation)
        return self.run(implementation, cases(draws), "the declared draws")

    def run(
        self, implementation: Implementation, cases: Sequence[Case], what: str
    ) -> list[Outputs]:
        """Each case from a fresh start. The first failure ends the others."""
        on_card = implementation == "gpu"
        if on_card and (reason := card.why_no_card()):
            raise UnavailableError(f"gpu() can't run here: {reason}")
        one = self._executor() if implementation == "grid" else self._learner(implementation)
        report = functools.partial(self.progress, f"{implementation} on {what}")
        report(0, len(cases))
        with (
            card.exclusive() if on_card else contextlib.nullcontext(),
            ThreadPoolExecutor(1 if on_card else self._draws_at_once) as pool,
        ):
            futures = [pool.submit(one, case) for case in cases]
            try:
                for done, future in enumerate(as_completed(futures), 1):
                    future.result()
                    report(done, len(cases))
            except BaseException:
                pool.shutdown(wait=False, cancel_futures=True)
                self._end_jobs()
                raise
        return [future.result() for future in futures]

    def _program_files(self) -> list[str]:
        return [name for name in PROGRAM_FILES if name in self.submission.files]

    def _end_jobs(self) -> None:
        if self._worker:
            self._worker.close()
            self._worker = None

    @_once
    def _executor(self) -> Callable[[Case], Outputs]:
        # Each run's regions are kept: two sets of draws at most, and the probes.
        kept_gib = self.score().peak_allocated_scratch_bytes * (2 * self.tier.draws + 4) / 2**30
        if kept_gib > self.limits.memory_gib:
            raise InputError(
                f"judging the grid program would take {kept_gib:.1f} GiB, and the memory limit is "
                f"{self.limits.memory_gib:g} GiB (--memory-limit)"
            )
        budget = self.limits.grid_instructions
        gridmodel.require_budget(self.program(), budget, "it grows with --time-limit")
        execute = gridmodel.executor(self.program(), self.limits.time_s)

        def one(case: Case) -> Outputs:
            outputs = execute(gridmodel.tape(*case.inputs()))
            return checked(outputs, self.tier.test_rows, f"the grid program on {case.title}")

        return one

    def _learner(self, implementation: Implementation) -> Callable[[Case], Outputs]:
        worker = self.worker
        task, extra, limits = (
            (tasks.run_gpu, {"device": card.DEVICE}, self.limits.on_card())
            if implementation == "gpu"
            else (tasks.run_reference, {}, self.limits)
        )

        def one(case: Case) -> Outputs:
            title, inputs = f"{implementation}() on {case.title}", list(case.inputs())
            with worker.job(title, limits) as job:
                outputs = job.call(task, dict[str, np.ndarray], inputs=inputs, **extra)
            self.footprints[implementation].append(job.footprint)
            return checked(outputs, self.tier.test_rows, title)

        return one
