"""An entry's grid program. The judge verifies, prices and executes it in its own process."""

from collections.abc import Callable

from sutro_check import gridmodel
from sutro_check.base.arrays import Ints, Outputs
from sutro_check.errors import InputError, LearnerError
from sutro_check.run.cases import Case, Progress, checked
from sutro_check.run.limits import Limits
from sutro_check.run.once import once
from sutro_check.tiers import Tier


class GridProgram:
    def __init__(
        self, build: Callable[[], bytes], tier: Tier, limits: Limits, progress: Progress
    ) -> None:
        self.build = build
        """Gets the program's file from the entry, afresh at each call."""
        self._tier, self._limits, self._progress = tier, limits, progress

    @once
    def file(self) -> bytes:
        return self.build()

    @once
    def program(self) -> "gridmodel.Program":
        """The verified program. This one object is both priced and run."""
        content = self.file()
        self._progress("verifying the grid program", 0, 1)
        try:
            return gridmodel.loads(content)
        except InputError as error:
            raise InputError(f"the grid program is invalid: {error}") from None

    @once
    def score(self) -> "gridmodel.Score":
        """The program's price, provided that it does the tier's whole task."""
        score = gridmodel.score(self.program())
        gridmodel.require_tapes(score, self._tier)
        return score

    @once
    def runs_that_fit(self) -> int:
        """How many runs at a time the memory limit has room for."""
        run_gib = self.score().peak_allocated_scratch_bytes / 2**30
        if run_gib > self._limits.memory_gib:
            raise InputError(
                f"a run of the grid program would take {run_gib:.1f} GiB, and the memory limit is "
                f"{self._limits.memory_gib:g} GiB (--memory-limit)"
            )
        return int(self._limits.memory_gib / run_gib)

    @once
    def executor(self) -> "gridmodel.Executor":
        self.runs_that_fit()
        budget = self._limits.grid_instructions
        gridmodel.require_budget(self.program(), budget, "it grows with --time-limit")
        runs = 4 * self._tier.draws  # about what a gate makes, with the fresh draws and the probes
        return gridmodel.executor(self.program(), self._limits.time_s, runs=runs)

    def run(self, case: Case) -> Outputs:
        """The output tape as "labels", and each region."""
        outputs = self.executor()(gridmodel.tape(*case.inputs(), order=self._tier.tape_order))
        try:
            return checked(outputs, self._tier.test_rows, f"the grid program on {case.title}")
        except LearnerError as error:
            order = ", ".join(self._tier.tape_order)
            raise LearnerError(
                f"{error}. Its input was in the order {order}: set tape_order at the top of "
                "submission.toml if it expects another"
            ) from None

    def output_tape(self, case: Case, tape_order: tuple[str, ...]) -> Ints:
        """What the program sends if its input comes in that order. It may be no labels at all."""
        return self.executor()(gridmodel.tape(*case.inputs(), order=tape_order))["labels"]
