"""Runs an entry's implementations on cases, and shares the runs that many rules need."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

from sutro_check.base.arrays import Ints, Outputs
from sutro_check.data.draws import pilot_draws
from sutro_check.errors import InputError
from sutro_check.run import card
from sutro_check.run.cases import Case, Progress, Run, cases, pilot_title
from sutro_check.run.learner import LearnerCode
from sutro_check.run.limits import BUDGET_IN_TIME_LIMITS, Allowance, cores
from sutro_check.run.once import once
from sutro_check.run.program import GridProgram
from sutro_check.run.worker.client import Worker
from sutro_check.submission.folder import LEARNER, PROGRAM_FILES, Submission
from sutro_check.submission.manifest import IMPLEMENTATIONS, Implementation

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
        self.code = LearnerCode(submission, allowance, self.budget_s)
        self.grid = GridProgram(self._build_program, self.tier, self.limits, progress)
        self.allowance = allowance

    def __exit__(self, *_: object) -> None:
        self.code.end_jobs()

    @property
    def worker(self) -> Worker:
        return self.code.worker

    @once
    def implementations(self) -> list[Implementation]:
        """Those that the entry has. The first of them makes the frozen outputs."""
        names = self.code.defined()
        programs = [*self._program_files(), *(["grid()"] if "grid" in names else [])]
        if len(programs) > 1:
            raise InputError(f"the entry has both {' and '.join(programs)}: keep only one")
        found = [n for n in IMPLEMENTATIONS if n in names or (n == "grid" and programs)]
        if not found:
            raise InputError(
                f"the entry needs a {LEARNER} that defines reference(), gpu() or grid(), "
                f"or a {PROGRAM_FILES[0]}"
            )
        for name in sorted(self.submission.manifest.parity.keys() - found):
            raise InputError(
                f"[parity] makes a claim for {name}, which the entry lacks: define {name}() in "
                f"{LEARNER}, or remove the claim"
            )
        return found

    @property
    def first(self) -> Implementation:
        """The implementation that makes the frozen outputs. The others are compared with it."""
        return self.implementations()[0]

    def doubt(self, implementation: Implementation) -> str | None:
        """Why a card might not give the bits of the runs so far. None if they ran for real."""
        emulation = self.code.emulation
        return emulation.doubt() if emulation and implementation == "gpu" else None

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
        at_once = self.allowance.draws_at_once or cores()
        on_card = implementation == "gpu" and not self.code.emulation
        report = functools.partial(self.progress, f"{implementation} on {what}")
        report(0, len(cases))
        with card.exclusive(self.progress) if on_card else contextlib.nullcontext():
            one: Callable[[Case], Outputs]
            if implementation == "grid":
                self.grid.executor()  # compiled once, before the threads all want it
                one, at_once = self.grid.run, min(at_once, self.grid.runs_that_fit())
            else:
                one = self.code.prepared(implementation)
                at_once = at_once if self.worker.side_by_side and not on_card else 1
            with ThreadPoolExecutor(at_once) as pool:
                futures = [pool.submit(lambda case: keep(case, one(case)), case) for case in cases]
                try:
                    for done, future in enumerate(as_completed(futures), 1):
                        future.result()
                        report(done, len(cases))
                except BaseException:
                    pool.shutdown(wait=False, cancel_futures=True)
                    self.code.end_jobs()
                    raise
        return [future.result() for future in futures]

    def _build_program(self) -> bytes:
        """The file in the entry's folder, or else a new one from `grid`."""
        for name in self._program_files():
            return self.submission.files[name]
        self.progress("building the grid program", 0, 1)
        return self.code.build_program()

    def _program_files(self) -> list[str]:
        return [name for name in PROGRAM_FILES if name in self.submission.files]
