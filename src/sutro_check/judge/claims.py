"""Checks what an implementation claims, and tells the author what to do if that does not hold."""

import functools
from collections.abc import Sequence

from sutro_check import gridmodel
from sutro_check.base.accuracy import Accuracy, sampling_deviation_pp
from sutro_check.data.draws import Draw, accuracy_on
from sutro_check.errors import NotCheckedError
from sutro_check.judge import parity, probes
from sutro_check.judge.parity import Agreement
from sutro_check.judge.result import Findings
from sutro_check.run.cases import Run
from sutro_check.run.runner import Runner
from sutro_check.submission.manifest import Implementation


def check(
    runner: Runner,
    implementation: Implementation,
    findings: Findings,
    draws: Sequence[Draw],
    found: Sequence[Run],
    expected: Sequence[Run],
    expected_name: str,
) -> str | None:
    """Record the agreement in `findings`. Returns why the claim fails, or None if it holds."""
    agreement = parity.compare(found, expected, (implementation, expected_name))
    findings.arrays_compared, findings.arrays_missing = agreement.arrays, agreement.missing
    shrunk = _why_bits_prove_too_little(runner, implementation, agreement)
    findings.observed = "labels" if shrunk else agreement.level
    ours, theirs = (accuracy_on(draws, [run.labels for run in runs]) for runs in (found, expected))
    broken = ours.mean_percent < theirs.mean_percent - probes.TOLERANCE_PP
    if (doubt := runner.doubt(implementation)) and findings.claimed != "accuracy" and not broken:
        seen = "" if agreement.supports(findings.claimed) else f"\nhere, on {agreement.shortfall()}"
        raise NotCheckedError(f'{doubt}, so the claim of "{findings.claimed}" needs a card{seen}')
    if agreement.supports(findings.claimed):
        return shrunk if findings.claimed == "bits" else None
    if broken:
        remedy = (
            f"{implementation} gets {ours.mean_percent:.1f}% where {expected_name} gets "
            f"{theirs.mean_percent:.1f}%, so it has a bug: start from the first array that differs"
        )
    else:
        remedy = (
            f"make {implementation} agree, or change its claim under [parity] from "
            f'"{findings.claimed}" to "{agreement.level}"'
        )
    return f"{_differences(runner, implementation, agreement)}\n{remedy}"


def meets_target(runner: Runner, implementation: Implementation, accuracy: Accuracy) -> bool:
    """A near miss on the stand-in for CUDA is left to a card, if rounding could explain it."""
    target = runner.submission.manifest.accuracy_target
    near = accuracy.mean_percent > target - 3 * sampling_deviation_pp(target, accuracy.total)
    if not accuracy.meets(target) and near and (doubt := runner.doubt(implementation)):
        raise NotCheckedError(f"{implementation} got {accuracy.miss(target)}; but {doubt}")
    return accuracy.meets(target)


def _differences(
    runner: Runner, implementation: Implementation, agreement: Agreement
) -> str | None:
    if implementation != "grid":
        return agreement.shortfall()
    return agreement.shortfall(functools.partial(gridmodel.last_writer, runner.grid.program()))


def _why_bits_prove_too_little(
    runner: Runner, implementation: Implementation, agreement: Agreement
) -> str | None:
    """A "bits" claim covers the arrays that both sides name, so losing an array would weaken it.

    An author may still choose not to keep an array. The published H32 program has no room for its
    scores.
    """
    if agreement.level != "bits" or not agreement.missing:
        return None
    weaken = 'or claim "labels" under [parity]'
    if implementation == runner.first:
        gone = parity.listed(agreement.missing, "is", "are")
        return f"{gone} in the frozen outputs and not in this run's: always return it, {weaken}"
    if implementation == "grid":
        dropped = gridmodel.dropped_regions(runner.grid.program())
        if names := [name for name in agreement.missing if name in dropped]:
            return (
                f"{parity.listed(names, 'was', 'were')} dropped by `tune`, and can't be compared "
                f"with {runner.first}'s: tune with keep={names!r:.200}, {weaken}"
            )
    if agreement.arrays == ["labels"]:
        gone = parity.listed(agreement.missing, "is", "are")
        return (
            f"only the labels can be compared, as {gone} not in {implementation}: add one, {weaken}"
        )
    return None
