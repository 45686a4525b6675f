"""What an entry's measurements amount to, for each kind of card."""

from collections.abc import Sequence

import msgspec

from sutro_check.energy import checks, details, figures, staleness
from sutro_check.energy.readings import Measurement
from sutro_check.evidence.steps import Step
from sutro_check.judge.result import Gpu
from sutro_check.submission.folder import Submission

SHORTFALL = 0.25
"""How far under the gate's own reading a claim may be. Cards of one kind differ by about 9%."""
_NOT_RANKED = (
    "the report's schedule may read 13–15% low, so it is never ranked: "
    "run `sutro-check measure` without --plan"
)


def of(stored: Sequence[Step[Measurement]], submission: Submission) -> list[Gpu]:
    """One claim for each kind of card, with the entry's headline figure first.

    Valid claims come first. Within those, A100s come first, since upstream's records use them, and
    then the most recently measured.
    """
    names = dict.fromkeys(step.record.card.name for step in reversed(stored))
    claims = [
        _on_one_kind([step for step in stored if step.record.card.name == name], submission)
        for name in names
    ]
    return sorted(claims, key=lambda c: (c.status != "valid", not checks.calibrated(c.card)))


def pooled(measurements: Sequence[Measurement]) -> Gpu:
    """The mean over every valid measurement, so that measuring again can't pick a lucky one.

    If any measurement had wrong outputs, the claim is invalid, because all ran the same code. The
    report's schedule starts from rest and may read lower. So its figure is unranked, and is used
    only if no standard measurement is valid.
    """
    judged = [(measurement, checks.failures(measurement)) for measurement in measurements]
    valid = [measurement for measurement, failures in judged if not failures]
    wrong = [(measurement, failures) for measurement, failures in judged if "outputs" in failures]
    if wrong or not valid:
        latest, failures = (wrong or judged)[-1]
        reason = "; ".join(failures.values())
        return Gpu(latest.card.name, "invalid", reason, details=details.of_readings(latest))
    valid = [measurement for measurement in valid if measurement.schedule == "standard"] or valid
    trials = [cost for measurement in valid for cost in figures.costs(measurement)]
    cost, latest = figures.mean(trials), valid[-1]
    rows = details.of_costs(trials) | details.of_readings(latest)
    claim = Gpu(latest.card.name, "valid", "", cost.time_ms, cost.energy_mj, details=rows)
    if latest.schedule == "report":
        claim.status, claim.reason = "unranked", _NOT_RANKED
    return claim


def overclaim(claim: Gpu, own: Gpu) -> str | None:
    """Says how a claim is more than `SHORTFALL` under the gate's own reading. None if it is not."""
    figures_by_unit = {"mJ": (claim.energy_mj, own.energy_mj), "ms": (claim.time_ms, own.time_ms)}
    for unit, (claimed, found) in figures_by_unit.items():
        if claimed and found and claimed < (1 - SHORTFALL) * found:
            return (
                f"the stored readings give {claimed:.4g} {unit}, which is "
                f"{1 - claimed / found:.0%} under the {found:.4g} {unit} measured here, and the "
                f"limit is {SHORTFALL:.0%}"
            )
    return None


def _on_one_kind(steps: list[Step[Measurement]], submission: Submission) -> Gpu:
    current = [step for step in steps if not staleness.why(step.record, submission)]
    # A newer Triton may compile the same source to other code. The latest code counts.
    current = [s for s in current if not staleness.changed_kernel(s.record, current[-1].record)]
    used = current or steps[-1:]
    claim = pooled([step.record for step in used])
    valid = sum(not checks.failures(step.record) for step in current)
    claim.details |= {
        "Measurements": f"{valid} valid, {len(current) - valid} invalid, "
        f"{len(steps) - len(current)} stale",
        "Latest measured": f"{used[-1].utc:%Y-%m-%d}",
        "Software": ", ".join(" ".join(pair) for pair in used[-1].software.items())[:500],
    }
    if current:
        return claim
    reason = f"{staleness.why(steps[-1].record, submission)}: run `sutro-check measure`"
    return msgspec.structs.replace(claim, status="stale", reason=reason)
