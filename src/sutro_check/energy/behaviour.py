"""Whether the graph that is timed computes what the entry claims."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sutro_check.base.arrays import Outputs
from sutro_check.data.draws import Draw, Inputs, accuracy_on
from sutro_check.energy import tasks
from sutro_check.errors import LearnerError
from sutro_check.evidence.freeze import is_frozen
from sutro_check.judge import parity, probes
from sutro_check.run.cases import Case, Run, checked
from sutro_check.run.runner import Runner
from sutro_check.run.worker.client import Job

_Rearrange = Callable[[Draw, np.random.Generator], probes.Rearranged]


def expected_outputs(runner: Runner) -> list[Run] | None:
    """The outputs that the graph must match on the declared draws. None if it claims accuracy."""
    if runner.submission.manifest.claim("gpu") == "accuracy":
        return None
    return runner.declared(runner.first)


@dataclass(frozen=True)
class Examiner:
    runner: Runner
    job: Job
    expected: list[Run] | None

    def before_timing(self) -> list[str]:
        if wrong := _found({"before timing": self._on_declared_draws()}):
            return wrong
        return _found(
            {
                "with the queries shuffled": self._following(probes.shuffled_queries),
                "with the classes renumbered": self._following(probes.renumbered_classes),
            }
        )

    def after_timing(self) -> list[str]:
        return _found({"after timing": self._on_declared_draws()})

    def _on_declared_draws(self) -> str | None:
        draws, manifest = self.runner.submission.draws, self.runner.submission.manifest
        found = [self._replayed(draw.inputs) for draw in draws]
        if problem := self._malformed(found) or self._disagreement(found, self.expected):
            return problem
        accuracy = accuracy_on(draws, [outputs["labels"] for outputs in found])
        target = manifest.accuracy_target
        if accuracy.meets(target):
            return None
        if not is_frozen(self.runner.submission):
            return f"it falls short of {target}%: `sutro-check pilot` shows its accuracy"
        return f"it got {accuracy}, short of {target}%"

    def _following(self, rearrange: _Rearrange) -> str | None:
        """Checks that the graph's labels follow a rearrangement of its inputs.

        As in the gate's own probes, one unlucky draw is forgiven. Outputs that are malformed, or
        that break a claim of `bits`, never are.
        """
        generator, draws = np.random.default_rng(), self.runner.submission.draws
        wrong: list[str] = []

        def failure(index: int) -> str | None:
            probe = rearrange(draws[index], generator)
            before, after = self._replayed(draws[index].inputs), self._replayed(probe.inputs)
            if problem := self._malformed([before, after]) or self._disagreement(
                [after], self._on_the_cpu(probe.inputs)
            ):
                wrong.append(problem)
                return problem
            return probes.failure_to_follow(draws[index], probe, before["labels"], after["labels"])

        usual = probes.usual_failure(map(failure, probes.picks(len(draws), generator)))
        return wrong[0] if wrong else usual

    def _on_the_cpu(self, inputs: Inputs) -> list[Run] | None:
        first = self.runner.first
        if first == "gpu" or self.runner.submission.manifest.claim("gpu") != "bits":
            return None
        title = "a rearranged draw"
        return self.runner.run(first, [Case(title, lambda: inputs)], title)

    def _replayed(self, inputs: Inputs) -> Outputs:
        outputs: Outputs = self.job.call(tasks.outputs, dict[str, np.ndarray], inputs=list(inputs))
        return outputs

    def _malformed(self, found: list[Outputs]) -> str | None:
        try:
            for outputs in found:
                checked(outputs, self.runner.tier.test_rows, "it")
        except LearnerError as error:
            return f"{error}, and every replay must write them all"
        return None

    def _disagreement(self, found: list[Outputs], expected: list[Run] | None) -> str | None:
        if expected is None:
            return None
        runs = [Run.of("a replay", outputs) for outputs in found]
        agreement = parity.compare(runs, expected, ("graph", self.runner.first))
        claim = self.runner.submission.manifest.claim("gpu")
        return None if agreement.supports(claim) else agreement.shortfall()


def _found(problems: dict[str, str | None]) -> list[str]:
    return [
        f"the graph is wrong {when}: {'; '.join(map(str.strip, problem.splitlines())):.500}"
        for when, problem in problems.items()
        if problem
    ]
