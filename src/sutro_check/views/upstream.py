"""An entry in upstream's own formats: a row of its tables, and `submission.json`."""

import re
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from sutro_check.base.accuracy import Accuracy
from sutro_check.judge.result import Gpu, Result
from sutro_check.submission.manifest import Implementation
from sutro_check.tiers import TIERS
from sutro_check.views import facts
from sutro_check.views.text import DASH, markdown, table, two_figures

_COLUMNS = [
    *("Date", "Accuracy", "Energy on A100 (mJ)", "Time on A100 (ms)"),
    *("Energy in grid model (mJ)", "Time in grid model (ms)", "submission"),
]
_TABLES = {
    67: "MNIST-small — 67% accuracy target",
    **{t: f"MNIST-medium — {100 - t}% error target" for t in TIERS["medium"].targets},
    99: "MNIST-original — 1% test error target",
}
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


def row(result: Result, link: str) -> str:
    """One line of Markdown. `link` is the path of the report from the page with the table."""
    gpu, score = _a100(result), _accepted_score(result)
    costs = [gpu.energy_mj, gpu.time_ms] if gpu else [None, None]
    costs += [score.get("energy_mj"), score.get("time_ms")]
    name = markdown(result.name + " (pretrained)" * result.pretrained)
    cells = [_date(result), _accuracy(result), *map(_cost, costs), f"[{name}]({quote(link)})"]
    return f"| {' | '.join(cells)} |"


def row_in_a_table(result: Result, link: str) -> str:
    return f"{table((_COLUMNS, []))}\n{row(result, link)}"


def remarks(result: Result) -> list[str]:
    """Sentences in Markdown on where the row belongs, and on the figures that it leaves out."""
    found = [_place(result)]
    if result.grid and result.grid.upstream_refusal:
        scorer = markdown(facts.upstream_scorer(result.grid))
        found.append(f"The grid columns are empty, because upstream's scorer {scorer}.")
    if result.gpu and not _a100(result):
        found.append("The A100 columns are empty: no valid, checked figure comes from an A100.")
    return found


def submission(result: Result, report: str, score_file: str, result_file: str) -> dict[str, Any]:
    """The content of `submission.json`. The arguments name the files that it refers to."""
    target, gpu, score = result.accuracy_target, _a100(result), _accepted_score(result)
    behind_the_row = [facts.accuracy_of(result, name) for name in _in_the_row(result).values()]
    rerun = [accuracy for accuracy in (result.accuracy, *behind_the_row) if accuracy]

    def accuracy(found: Accuracy | None) -> dict[str, Any] | None:
        if found is None:
            return None
        return {
            "correct": found.correct,
            "total": found.total,
            "mean": found.correct / found.total,
            "sample_stddev_pp": found.stddev_pp,
            "source": result_file,
        }

    a100 = gpu and {
        "energy_mj": gpu.energy_mj,
        "time_ms": gpu.time_ms,
        "hardware": gpu.card,
        "accuracy": accuracy(facts.accuracy_of(result, "gpu")),
        "source": result_file,
        "scope": "training and prediction from inputs on the card; board energy less idle power",
    }
    same_keys = "energy_mj", "time_ms", "word_node_hops", "cycles", "active_processors"
    grid = score and {
        **{key: score[key] for key in (*same_keys, "time_to_score_seconds", "model_spec_commit")},
        "peak_scratch_bytes": score["peak_allocated_scratch_bytes"],
        "tape_order": result.tape_order,
        "accuracy": accuracy(facts.accuracy_of(result, "grid")),
        "source": score_file,
        "scope": "training and prediction for one draw, with all tape and scratch traffic",
    }
    return {
        "date": _date(result),
        "tier": result.tier and f"MNIST-{result.tier}",
        "target_accuracy": target and target / 100,
        "target_met": bool(target and rerun and all(each.meets(target) for each in rerun)),
        "verdict": result.verdict,
        "pretrained": result.pretrained,
        "seeds": result.seeds,
        "sampler": result.sampler,
        # A reader takes this to be the accuracy behind the costs, so it is the least of theirs.
        "accuracy": accuracy(
            min(filter(None, behind_the_row), key=lambda each: each.mean_percent, default=None)
        ),
        "a100": a100,
        "grid": grid or None,
        "contributors": result.contributors,
        "report": report,
    }


def _a100(result: Result) -> Gpu | None:
    gpu = None if facts.why_gpu_is_unranked(result) else result.gpu
    return gpu if gpu and re.search(r"\bA100\b", gpu.card) else None


def _accepted_score(result: Result) -> dict[str, Any]:
    return result.grid.score if result.grid and not result.grid.upstream_refusal else {}


def _in_the_row(result: Result) -> dict[str, Implementation]:
    """The implementations that earned the row's costs, by their labels; or else the first."""
    found: dict[str, Implementation] = {}
    if _a100(result):
        found["A100"] = "gpu"
    if _accepted_score(result):
        found["grid"] = "grid"
    return found or {"": facts.first_implementation(result)}


def _accuracy(result: Result) -> str:
    shown = {label: facts.earned(result, name) for label, name in _in_the_row(result).items()}
    first = facts.earned(result, facts.first_implementation(result))
    if {*shown.values()} == {first}:
        return first
    return "; ".join(f"{text} ({label})" for label, text in shown.items())


def _place(result: Result) -> str:
    if result.verdict != "pass" or not result.tier:
        return "This row is not ready for upstream's tables, because the entry has not passed."
    if result.pretrained:
        return "The entry is pretrained, so upstream reports this row apart from its tables."
    for target in reversed(TIERS[result.tier].targets):
        held = all(facts.holds(result, name, target) for name in _in_the_row(result).values())
        if held and target in _TABLES:
            return f"This row belongs in upstream's table “{_TABLES[target]}”."
    lowest = min(_TABLES.keys() & TIERS[result.tier].targets)
    return f"Upstream has no table for this row: its lowest on this tier is for {lowest}%."


def _date(result: Result) -> str:
    """The day on which the entry was last frozen, or today if it never was."""
    steps = result.evidence.steps_utc.values() if result.evidence else ()
    return f"{max(steps, default=datetime.now(UTC)):%Y-%m-%d}"


def _cost(value: float | None) -> str:
    """Upstream writes a million and more with a power of ten."""
    if value is None:
        return DASH
    digits, exponent = f"{value:.1e}".split("e")
    if int(exponent) < 6:
        return two_figures(value)
    return f"{digits} × 10{str(int(exponent)).translate(_SUPERSCRIPTS)}"
