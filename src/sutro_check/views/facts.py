"""The sentences and rows that the terminal and Markdown both show, as plain text."""

from collections import Counter
from dataclasses import dataclass, field

from sutro_check.base.accuracy import Accuracy, Chance
from sutro_check.judge.result import Findings, Gpu, Grid, Result
from sutro_check.submission.manifest import IMPLEMENTATIONS, Implementation
from sutro_check.tiers import TIERS
from sutro_check.views.text import DASH, Table, two_figures


@dataclass(frozen=True)
class Sheet:
    """All that is shown of a result, besides its name, its rules and its verdict."""

    task: str
    draws: Table = ([], [])
    tables: list[Table] = field(default_factory=list)
    accuracy: str = ""
    costs: dict[str, str] = field(default_factory=dict)
    conditions: list[tuple[str, str]] = field(default_factory=list)

    @property
    def labelled(self) -> list[tuple[str, str]]:
        return [*self.costs.items(), *self.conditions]


def sheet(result: Result) -> Sheet:
    """The sheet of an entry to the energy track."""
    accuracy = f"{result.accuracy} by {first_implementation(result)}, {margin(result)}"
    return Sheet(
        task(result),
        draws(result),
        [implementations(result), beyond_the_declared_draws(result)],
        accuracy if result.accuracy else "",
        costs(result),
        conditions(result),
    )


def verdict(result: Result) -> str:
    return result.verdict + (": needs the GPU job" if result.needs_gpu_job else "")


def task(result: Result) -> str:
    if not result.tier:
        return ""
    return (
        f"{result.tier} tier, target {result.accuracy_target}%{', pretrained' * result.pretrained}"
    )


def first_implementation(result: Result) -> Implementation:
    """The implementation that made the frozen outputs, and whose rerun is `result.accuracy`."""
    return next((name for name in IMPLEMENTATIONS if name in result.implementations), "reference")


def accuracy_of(result: Result, implementation: Implementation) -> Accuracy | None:
    """This implementation's own accuracy on the declared draws, or None if it was not run."""
    findings = result.implementations.get(implementation)
    return findings.accuracy if findings else None


def earned(result: Result, implementation: Implementation, spread: bool = True) -> str:
    """The accuracy to show beside that implementation's cost."""
    if not (accuracy := accuracy_of(result, implementation)):
        return "not checked"
    text = accuracy.percent_text if spread else f"{accuracy.mean_percent:.2f}%"
    if not _on_every_draw(result, accuracy):
        text += f" on {_count_of_draws(accuracy)}"
    return text + ", emulated" * result.implementations[implementation].emulated


def holds(result: Result, implementation: Implementation, target: int) -> bool:
    """Whether an implementation of a passing entry may be listed under a target.

    The rules judged the declared target. A higher one must be met on the declared draws, and also
    on the fresh and mirrored ones, or lucky seeds could lift an entry into it.
    """
    if target <= (result.accuracy_target or 0):
        return True
    accuracy = accuracy_of(result, implementation)
    if not accuracy or not _on_every_draw(result, accuracy):
        return False
    found = result.implementations[implementation]
    mirrored = None if result.pretrained else found.mirrored_accuracy
    return all(each.meets(target) for each in (accuracy, found.fresh_accuracy, mirrored) if each)


def why_gpu_is_unranked(result: Result) -> str | None:
    """Why the entry's GPU figure may not be ranked. Doubt about parity alone is no reason."""
    if result.gpu and result.gpu.status != "valid":
        return gpu_cost(result.gpu)
    unchecked = (rule for rule in result.having("not checked") if rule.id.endswith("[gpu]"))
    if result.gpu and any(rule.area == "protocol" for rule in unchecked):
        return f"{gpu_figures(result.gpu)}; gpu's accuracy was not checked: it needs the GPU job"
    return None


def _on_every_draw(result: Result, accuracy: Accuracy) -> bool:
    return len(accuracy.per_draw) >= len(result.seeds)


def _count_of_draws(accuracy: Accuracy) -> str:
    return f"{len(accuracy.per_draw):,} draw{'s' * (len(accuracy.per_draw) > 1)}"


def costs(result: Result) -> dict[str, str]:
    """Each cost by its label, with the accuracy of the implementation that earned it."""
    found = {}
    if grid := result.grid:
        found["Grid"] = f"{grid_price(grid)}; accuracy {earned(result, 'grid')}"
        found["Upstream"] = f"its scorer {upstream_scorer(grid)}"
    if result.gpu:
        found["GPU"] = f"{gpu_cost(result.gpu)}; accuracy {earned(result, 'gpu')}"
    return found


def upstream_scorer(grid: Grid) -> str:
    refusal = grid.upstream_refusal
    return f"refuses the program: {refusal}" if refusal else "accepts the program"


def conditions(result: Result) -> list[tuple[str, str]]:
    """Labels and sentences on how the entry was judged, and on what was left out."""
    found = [("Sandbox", ", ".join(result.sandbox) or "none")]
    if result.seeds_from:
        found.append(("Seeds", f"fresh draws and probes come from {result.seeds_from}"))
    reasons = [rule.message for rule in result.having("not checked")]
    for name, findings in result.implementations.items():
        if findings.emulated:
            runs = f"{findings.draws_run:,} runs " if findings.draws_run else ""
            where = "on the CPU stand-in for CUDA, which earns no time or energy"
            found.append(("Emulated", f"{name}: {runs}{where}"))
        if findings.unchecked and not any(findings.unchecked in reason for reason in reasons):
            reasons.append(findings.unchecked)
        if missing := ", ".join(findings.arrays_missing)[:200]:
            found.append(("Not compared", f"{name} does not return {missing}"))
    found += [("Not checked", reason) for reason in dict.fromkeys(reasons)]
    if result.evidence and (tries := result.evidence.attempts_with_different_predictions) > 1:
        found.append(("Attempts", f"{tries} with different predictions"))
    return found


def margin(result: Result) -> str:
    if result.accuracy is None or result.accuracy_target is None:
        return DASH
    return surplus(result.accuracy.correct, result.accuracy.required(result.accuracy_target))


def surplus(correct: int, required: int) -> str:
    side = "short of" if correct < required else "over"
    return f"{abs(correct - required):,} {side} the {required:,} required"


def rule_counts(result: Result) -> str:
    counts = Counter(rule.outcome for rule in result.rules if rule.outcome != "not applicable")
    return ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common())


def grid_price(grid: Grid) -> str:
    return f"{grid.energy_fj:,} fJ, {grid.cycles:,} cycles ({grid.form})"


def gpu_figures(gpu: Gpu) -> str:
    return f"{two_figures(gpu.energy_mj, 'mJ')}, {two_figures(gpu.time_ms, 'ms')} on {gpu.card}"


def gpu_cost(gpu: Gpu) -> str:
    if gpu.status == "invalid":
        return f"invalid measurement on {gpu.card}: {gpu.reason}"
    figures = gpu_figures(gpu)
    if gpu.status != "valid":
        return f"{figures}; {gpu.status}: {gpu.reason}"
    if gpu.remeasured:
        return f"{figures}; confirmed by a measurement here"
    return f"{figures}; recomputed from the submitted counters, not measured here"


def draws(result: Result) -> Table:
    """The first implementation's counts, and a column for each other one whose counts differ."""
    if result.accuracy is None:
        return [], []
    counts = result.accuracy.per_draw
    each, seeds = result.accuracy.total // len(counts), [*map(str, result.seeds)] or [DASH]
    others = {
        name: found.accuracy.per_draw
        for name, found in result.implementations.items()
        if found.accuracy and found.accuracy.per_draw != counts[: len(found.accuracy.per_draw)]
    }
    return ["Draw", "Seed", "Correct", "Accuracy", *(f"Correct, {name}" for name in others)], [
        [
            *(str(index), seeds[index]),
            *(f"{count:,} / {each:,}", f"{count / each:.{len(str(each)) - 3}%}"),
            *(f"{other[index]:,}" if index < len(other) else DASH for other in others.values()),
        ]
        for index, count in enumerate(counts)
    ]


def implementations(result: Result) -> Table:
    """Each implementation on the declared draws, against the frozen outputs."""
    rows = [
        [
            name + " (emulated)" * found.emulated,
            found.claimed,
            found.observed or DASH,
            _correct(result, found.accuracy),
            ", ".join(found.arrays_compared)[:200] or DASH,
        ]
        for name, found in result.implementations.items()
    ]
    return _without_blanks(["Implementation", "Claims", "Observed", "Correct", "Compared"], rows)


def beyond_the_declared_draws(result: Result) -> Table:
    """Each implementation on draws that the author did not choose."""
    rows = [
        [
            name + " (emulated)" * found.emulated,
            _mean(found.fresh_accuracy),
            _mean(found.mirrored_accuracy) + _unflipped(found),
            DASH if found.starved_percent is None else f"{found.starved_percent:.0f}%",
        ]
        for name, found in result.implementations.items()
    ]
    return _without_blanks(["Implementation", "Fresh", "Mirrored", "Starved"], rows)


def _mean(accuracy: Accuracy | None) -> str:
    return f"{accuracy.mean_percent:.2f}% on {_count_of_draws(accuracy)}" if accuracy else DASH


def _unflipped(found: Findings) -> str:
    percent = found.unflipped_percent
    return "" if percent is None else f" ({percent:.2f}% unflipped)"


def _correct(result: Result, accuracy: Accuracy | None) -> str:
    if accuracy is None:
        return DASH
    partly = "" if _on_every_draw(result, accuracy) else f" on {_count_of_draws(accuracy)}"
    return f"{accuracy.correct:,}{partly}"


def _without_blanks(heading: list[str], rows: list[list[str]]) -> Table:
    """Leaves out the rows and the columns that hold no finding."""
    rows = [row for row in rows if {*row[1:]} != {DASH}]
    kept = [index for index in range(len(heading)) if any(row[index] != DASH for row in rows)]
    return [heading[index] for index in kept], [[row[index] for index in kept] for row in rows]


def chances(result: Result) -> Table:
    if result.pilot is None or result.tier is None:
        return [], []
    tier, pilot = TIERS[result.tier], result.pilot
    fresh = f"{tier.draws} fresh draw{'s' * (tier.draws > 1)}"
    return ["Target", "Margin", f"Chance of passing on {fresh}"], [
        [
            f"{target}%" + " (declared)" * (target == result.accuracy_target),
            f"{pilot.mean_percent - target:+.2f} pp",
            chance_in_words(pilot.chance_of_meeting(target, tier.draws)),
        ]
        for target in tier.targets
    ]


def chance_in_words(chance: Chance | None) -> str:
    """Formats a chance. It never says 0% or 100%, because it is estimated from a sample."""
    if chance is None:
        return DASH
    if chance.low > 0.99 or chance.high < 0.01:
        return "over 99%" if chance.low > 0.99 else "under 1%"
    estimate, low, high = (min(max(round(100 * value), 1), 99) for value in chance)
    return f"about {estimate}% (90% interval: {low} to {high})"
