"""The sentences and rows that the terminal and Markdown both show, as plain text."""

from collections import Counter

from sutro_check.base.accuracy import Chance
from sutro_check.judge.result import Gpu, Grid, Result
from sutro_check.tiers import TIERS
from sutro_check.views.text import DASH, Table, two_figures


def verdict(result: Result) -> str:
    return result.verdict + (": needs the GPU job" if result.needs_gpu_job else "")


def task(result: Result) -> str:
    return f"{result.tier} tier, target {result.accuracy_target}%" if result.tier else ""


def margin(result: Result) -> str:
    if result.accuracy is None or result.accuracy_target is None:
        return DASH
    required = result.accuracy.required(result.accuracy_target)
    surplus = result.accuracy.correct - required
    return f"{abs(surplus):,} {'short of' if surplus < 0 else 'over'} the {required:,} required"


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
    if gpu.status == "stale":
        return f"{figures}; stale: {gpu.reason}"
    if gpu.remeasured:
        return f"{figures}; confirmed by a measurement here"
    return f"{figures}; recomputed from the submitted counters, not measured here"


def draws(result: Result) -> Table:
    if result.accuracy is None:
        return [], []
    counts = result.accuracy.per_draw
    each, seeds = result.accuracy.total // len(counts), [*map(str, result.seeds)] or [DASH]
    return ["Draw", "Seed", "Correct", "Accuracy"], [
        [str(index), seed, f"{count:,} / {each:,}", f"{count / each:.{len(str(each)) - 3}%}"]
        for index, (seed, count) in enumerate(zip(seeds, counts, strict=True))
    ]


def implementations(result: Result) -> Table:
    """Columns that nothing was found for are left out."""
    heading = [
        "Implementation",
        "Claims",
        "Observed",
        "Correct",
        "Fresh seeds",
        "Starved",
        "Compared",
    ]
    rows = [
        [
            name,
            found.claimed,
            found.observed or DASH,
            f"{found.accuracy.correct:,}" if found.accuracy else DASH,
            f"{found.fresh_accuracy.correct:,}" if found.fresh_accuracy else DASH,
            DASH if found.starved_percent is None else f"{found.starved_percent:.0f}%",
            ", ".join(found.arrays_compared)[:200] or DASH,
        ]
        for name, found in result.implementations.items()
    ]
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
            _chance(pilot.chance_of_meeting(target, tier.draws)),
        ]
        for target in tier.targets
    ]


def _chance(chance: Chance | None) -> str:
    """An estimate from a sample is never certain."""
    if chance is None:
        return DASH
    if chance.low > 0.99 or chance.high < 0.01:
        return "over 99%" if chance.low > 0.99 else "under 1%"
    estimate, low, high = (min(max(round(100 * value), 1), 99) for value in chance)
    return f"about {estimate}% (90% interval: {low} to {high})"
