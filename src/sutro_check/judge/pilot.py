"""A dry run on seeds that are not the declared ones. This is the place to tune a learner."""

import dataclasses
import itertools
import time

from sutro_check.base.accuracy import Accuracy
from sutro_check.data.draws import accuracy_on, pilot_draws
from sutro_check.errors import InputError, LearnerError, NotCheckedError, UnavailableError
from sutro_check.judge import claims, fresh, probes
from sutro_check.judge.result import Findings, Grid, Result
from sutro_check.run.cases import Case, cases, pilot_title
from sutro_check.run.runner import Runner
from sutro_check.submission.manifest import Implementation, check_seeds
from sutro_check.tiers import CLASSES, TAPE_ORDER

DEFAULT_DRAWS = 440
DEFAULT_TIME_S = 15
_CHANCE_PERCENT = 1.5 * 100 / CLASSES
"""A learner that gets less than this has learned nothing."""


@dataclasses.dataclass(frozen=True)
class Pilot:
    result: Result
    """It has no rules and no verdict."""
    problems: dict[Implementation, str]
    """What the gate would say against each implementation."""
    error: Exception | None
    """Why an implementation could not run, if one after the first could not."""


def pilot(runner: Runner, count: int | None = None) -> Pilot:
    """Each implementation's accuracy, its parity on one draw, and the grid program's price."""
    submission = runner.submission
    check_seeds(submission.manifest)
    result = Result(submission.manifest.name, submission.folder.resolve().name)
    result.describe(submission)
    problems: dict[Implementation, str] = {}
    errors: list[Exception] = []
    for name in runner.implementations():
        result.implementations[name] = findings = Findings(submission.manifest.claim(name))
        try:
            if problem := _try(runner, name, findings, count):
                problems[name] = problem
            if name == "grid":
                result.grid = Grid.of(runner.grid.program(), runner.grid.score())
        except (InputError, LearnerError, UnavailableError) as error:
            if name == runner.first:
                raise
            if isinstance(error, NotCheckedError):
                findings.unchecked = str(error)
            else:  # the first implementation's accuracy is still worth showing
                errors.append(error)
        note_emulation(runner, name, findings)
    result.pilot = result.implementations[runner.first].pilot_accuracy
    return Pilot(result, problems, next(iter(errors), None))


def _try(runner: Runner, name: Implementation, findings: Findings, count: int | None) -> str | None:
    problem = None
    if name != runner.first:
        runner.pilot(name)
        try:
            problem = broken_claim(runner, name, findings)
        except NotCheckedError as error:  # it ran, so it still has an accuracy
            findings.unchecked = str(error)
    if name != runner.first and not problem:  # a few draws show that it works
        count = min(count or runner.tier.draws, 2 if name == "gpu" else runner.tier.draws)
    findings.pilot_accuracy = sample_accuracy(runner, count, name)
    if findings.pilot_accuracy.mean_percent < _CHANCE_PERCENT:
        problem = "\n".join(filter(None, [advice_at_chance(runner, name), problem]))
    return problem


def note_emulation(runner: Runner, implementation: Implementation, findings: Findings) -> None:
    emulation = runner.code.emulation
    if implementation == "gpu" and emulation and emulation.runs:
        findings.emulated, findings.draws_run = True, emulation.runs


def sample_accuracy(
    runner: Runner, count: int | None = None, implementation: Implementation | None = None
) -> Accuracy:
    """On `count` pilot draws; by default, of the first implementation.

    With no count, it goes on until it has `DEFAULT_DRAWS` or `DEFAULT_TIME_S` have passed.
    """
    name, tier = implementation or runner.first, runner.tier
    counts = [runner.pilot_draw.correct(runner.pilot(name).labels)]
    seeds = runner.submission.manifest.seeds
    supply = itertools.islice(pilot_draws(tier, seeds), 1, count or DEFAULT_DRAWS)
    deadline = time.monotonic() + DEFAULT_TIME_S
    # The batches start small, so that a slow learner does not overrun the time.
    while draws := list(itertools.islice(supply, min(len(counts) + 1, 2 * tier.draws))):
        counts += accuracy_on(draws, runner.labels(name, cases(draws), "pilot draws")).per_draw
        if count is None and time.monotonic() > deadline:
            break
    return Accuracy.of(counts, tier.test_rows)


def broken_claim(runner: Runner, implementation: Implementation, findings: Findings) -> str | None:
    """Why the implementation's claim fails against the first one on the pilot draw, if it does."""
    found, expected = [runner.pilot(implementation)], [runner.pilot(runner.first)]
    draws = [runner.pilot_draw]
    return claims.check(runner, implementation, findings, draws, found, expected, runner.first)


def why_far_under_target(runner: Runner, implementation: Implementation) -> str | None:
    """None unless the implementation is far under its target on each of a few pilot draws."""
    target = runner.submission.manifest.accuracy_target
    floor = fresh.far_under_percent(runner.tier, target)
    best = sample_accuracy(runner, 1, implementation).mean_percent
    if best < floor:  # an honest learner can collapse on one draw
        counts = sample_accuracy(runner, probes.TRIES, implementation).per_draw
        best = 100 * max(counts) / runner.tier.test_rows
    if best >= floor:
        return None
    problem = (
        f"{implementation} gets at most {best:.1f}% on {probes.TRIES} pilot draws, far under its "
        f"target of {target}%"
    )
    advice = advice_at_chance(runner, implementation) if best < _CHANCE_PERCENT else None
    return "\n".join(filter(None, [problem, advice]))


def advice_at_chance(runner: Runner, implementation: Implementation) -> str | None:
    """A program that is given its input in the wrong order scores at chance, so try each order."""
    if implementation != "grid":
        return None
    draw = runner.pilot_draw
    case = Case.of(pilot_title(draw), draw)
    for order in itertools.permutations(TAPE_ORDER):
        if order != runner.tier.tape_order:
            percent = 100 * draw.correct(runner.grid.output_tape(case, order)) / draw.tier.test_rows
            if percent > 2 * _CHANCE_PERCENT:
                names = ", ".join(f'"{name}"' for name in order)
                return (
                    f"The program gets {percent:.1f}% if its input comes in another order: put "
                    f"tape_order = [{names}] at the top of submission.toml"
                )
    return (
        "That is no better than chance. The program's input is in the order "
        f"{', '.join(runner.tier.tape_order)} (tape_order), and no other order does better"
    )
