"""What the terminal and Markdown both say of an A100-track entry, as plain text."""

import statistics
from collections.abc import Sequence
from pathlib import PurePath

from sutro_check.a100 import scoring
from sutro_check.data.mnist import TITLES
from sutro_check.data.whitened import ROWS
from sutro_check.judge.result import A100Findings, Result, TimedRun
from sutro_check.tracks.a100 import BANDS_BP
from sutro_check.views import facts
from sutro_check.views.text import DASH, Table

QUALIFYING_RUNS = 3


def sheet(result: Result) -> facts.Sheet:
    if not (found := result.a100):
        return facts.Sheet("A100 track")
    runs = headline(countable(found))
    where = "" if found.file == result.name else f" in {found.file}"
    return facts.Sheet(
        task=f"{found.function or 'no function'}{where}, {level(found.difficulty)}",
        tables=[_runs(found)],
        accuracy=_accuracy(result, found),
        costs={"GPU": f"{figures(runs)}; {provenance(runs)}"} if runs else {},
        conditions=[*_notes(result, found), *facts.conditions(result)],
    )


def level(difficulty: int) -> str:
    return f"A100 track, difficulty {difficulty} (error at most {BANDS_BP[difficulty] / 100:.2f}%)"


def countable(found: A100Findings) -> list[TimedRun]:
    """The runs that passed, less any stored one that had no sandbox."""
    passed = (run for run in found.runs if run.score_ms is not None)
    return [run for run in passed if run.sandboxed or run.origin == "here"]


def headline(runs: Sequence[TimedRun]) -> list[TimedRun]:
    """One folder's runs: this machine's, or else a reviewer's, or else the author's."""

    def standing(run: TimedRun) -> tuple[bool, bool, bool, bool, PurePath]:
        folder = PurePath(run.file).parent
        kinds = folder.name.startswith("reviewer"), folder.name in ("official", "evidence")
        return run.origin == "here", run.origin == "official", *kinds, folder

    best = max(map(standing, runs), default=None)
    return [run for run in runs if standing(run) == best]


def times_ms(runs: Sequence[TimedRun]) -> list[float]:
    return [run.score_ms for run in runs if run.score_ms is not None]


def median_energy_mj(runs: Sequence[TimedRun]) -> float | None:
    energies_mj = [run.energy_mj for run in runs if run.energy_mj is not None]
    return statistics.median(energies_mj) if energies_mj else None


def figures(runs: Sequence[TimedRun]) -> str:
    energy_mj, cards = median_energy_mj(runs), " and ".join(sorted({run.card for run in runs}))
    energy = "no energy" if energy_mj is None else f"{energy_mj:,.0f} mJ"
    return f"{statistics.median(times_ms(runs)):,.3f} ms, {energy} on {cards}"


def count(runs: Sequence[TimedRun]) -> str:
    text = f"the median of {len(runs)} runs" if len(runs) > 1 else "one run"
    return text + ", provisional" * (len(runs) < QUALIFYING_RUNS)


def provenance(runs: Sequence[TimedRun]) -> str:
    origins = {run.origin for run in runs}
    where = "timed here" if origins == {"here"} else "from stored records, not timed here"
    whose = "" if origins == {"official"} else ", not official"
    return f"{count(runs)}, {where}{whose}"


def number(value: float | None, decimals: int) -> str:
    return DASH if value is None else f"{value:,.{decimals}f}"


def _runs(found: A100Findings) -> Table:
    needed = scoring.least_correct(scoring.MNIST_CALLS * ROWS, BANDS_BP[found.difficulty])
    return ["Record", "Card", "Margin", "Time, ms", "Energy, mJ"], [
        [
            f"here: {PurePath(run.file).name}" if run.origin == "here" else run.file,
            run.card or DASH,
            DASH if run.score_ms is None else f"{run.correct - needed:+,}",
            "failed" if run.score_ms is None else number(run.score_ms, 3),
            number(run.energy_mj, 1),
        ]
        for run in found.runs
    ]


def _accuracy(result: Result, found: A100Findings) -> str:
    if not (accuracy := result.accuracy):
        return ""
    if len(accuracy.per_draw) < scoring.MNIST_CALLS:
        return f"{accuracy} on only {len(accuracy.per_draw)} of {scoring.MNIST_CALLS} MNIST draws"
    needed = scoring.least_correct(accuracy.total, BANDS_BP[found.difficulty])
    return f"{accuracy} on MNIST, {facts.surplus(accuracy.correct, needed)}"


def _notes(result: Result, found: A100Findings) -> list[tuple[str, str]]:
    notes = []
    if result.accuracy:
        notes.append(("Draws", ", ".join(f"{each:,}" for each in result.accuracy.per_draw)))
    if found.holdout and found.holdout_accuracy:
        notes.append(("Hold-out", f"{found.holdout_accuracy} on {TITLES[found.holdout]}"))
    instead = f"{TITLES[found.holdout]} took its place" if found.holdout else "there is no hold-out"
    for name, reason in found.missing_sets.items():
        notes.append(("Missing", f"{TITLES[name]}, so {instead}. {reason}".strip()))
    notes += [("Review", f"the source {flag}") for flag in found.flags]
    if names := ", ".join(found.unknown_imports):
        notes.append(("Imports", f"upstream's image is not known to have {names:.200}"))
    if found.other_records:
        notes.append(("Ignored", f"records of other sources or bands: {found.other_records}"))
    if here := [run for run in found.runs if run.origin == "here"]:
        notes.append(("Warm-up", f"the longest took {found.longest_warm_up_s:.1f} s, from cold"))
        reasons = dict.fromkeys(run.why_no_energy for run in here if run.why_no_energy)
        notes += [("No energy", reason) for reason in reasons]
        notes.append(("Records", f"in {PurePath(here[0].file).parent}"))
    return notes
