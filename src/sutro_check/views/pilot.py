"""What `sutro-check pilot` prints."""

from collections.abc import Mapping

import numpy as np

from sutro_check.base.accuracy import Accuracy
from sutro_check.judge.pilot import Pilot
from sutro_check.judge.result import Findings, Result
from sutro_check.tiers import TIERS
from sutro_check.views import facts, terminal
from sutro_check.views.text import DASH, lines, quoted


def show(pilot: Pilot) -> None:
    out, result = terminal.console(), pilot.result
    terminal.print_title(
        out, f"{'Entry':<{terminal.LABEL_WIDTH}}{result.name}, {facts.task(result)}"
    )
    terminal.print_fact(out, "Accuracy", _on_draws(result.pilot))
    if result.grid:
        earned = _on_draws(result.implementations["grid"].pilot_accuracy)
        terminal.print_fact(out, "Grid", f"{facts.grid_price(result.grid)}, for {earned}")
        if result.grid.upstream_refusal:
            terminal.print_fact(out, "Upstream", f"refuses it: {result.grid.upstream_refusal}")
    out.print()
    terminal.print_table(out, facts.chances(result))
    if len(result.implementations) > 1:
        heading = ["Implementation", "Claims", "Observed", "Accuracy", "Draws", "Compared"]
        rows = [_row(name, findings) for name, findings in result.implementations.items()]
        terminal.print_table(out, (heading, rows))
    unchecked = {
        n: f"not checked: {f.unchecked}" for n, f in result.implementations.items() if f.unchecked
    }
    for name, problem in (unchecked | pilot.problems).items():
        out.print(f"{name}\n{quoted(problem)}")


def show_side_by_side(pilots: Mapping[str, Pilot]) -> None:
    """A row for each setting. They ran on the same draws, so their differences are paired."""
    results = {setting: pilot.result for setting, pilot in pilots.items()}
    first = next(iter(results.values()))
    out = terminal.console()
    terminal.print_title(out, f"{'Entry':<{terminal.LABEL_WIDTH}}{first.name}, {facts.task(first)}")
    heading = ["Setting", "Accuracy", "Against the first", "Chance of passing", "Grid"]
    rows = [
        [
            setting,
            result.pilot.percent_text if result.pilot else DASH,
            DASH if result is first else _difference(result.pilot, first.pilot),
            _chance(result),
            f"{result.grid.energy_fj:,} fJ, for {_percent(result.implementations['grid'])}"
            if result.grid
            else DASH,
        ]
        for setting, result in results.items()
    ]
    columns = len(heading) - (not any(result.grid for result in results.values()))
    terminal.print_table(out, (heading[:columns], [row[:columns] for row in rows]))
    draws = len(first.pilot.per_draw) if first.pilot else 0
    out.print(f"Each ran on the same {draws:,} pilot draws. A difference has its standard error.")
    for setting, pilot in pilots.items():
        for name, problem in pilot.problems.items():
            out.print("\n".join([*lines(f"{name}, with {setting}"), quoted(problem)]))
        if pilot.error:
            out.print("\n".join(lines(f"With {setting}, an implementation could not run.")))


def _row(name: str, findings: Findings) -> list[str]:
    accuracy = findings.pilot_accuracy
    return [
        name + " (emulated)" * findings.emulated,
        findings.claimed,
        findings.observed or DASH,
        _percent(findings),
        f"{len(accuracy.per_draw):,}" if accuracy else DASH,
        ", ".join(findings.arrays_compared)[:200] or DASH,
    ]


def _chance(result: Result) -> str:
    """The chance of meeting the declared target."""
    if result.pilot is None or result.tier is None or result.accuracy_target is None:
        return DASH
    draws = TIERS[result.tier].draws
    return facts.chance_in_words(result.pilot.chance_of_meeting(result.accuracy_target, draws))


def _percent(findings: Findings) -> str:
    return f"{findings.pilot_accuracy.mean_percent:.2f}%" if findings.pilot_accuracy else DASH


def _on_draws(accuracy: Accuracy | None) -> str:
    if accuracy is None:
        return DASH
    draws = len(accuracy.per_draw)
    return f"{accuracy.percent_text} on {draws:,} pilot draw{'s' * (draws > 1)}"


def _difference(accuracy: Accuracy | None, base: Accuracy | None) -> str:
    if accuracy is None or base is None:
        return DASH
    draws = len(base.per_draw)
    gains = np.subtract(accuracy.per_draw, base.per_draw) * 100 * draws / base.total
    error = f" ± {gains.std(ddof=1) / draws**0.5:.2f}" if draws > 1 else ""
    return f"{gains.mean():+.2f}{error} pp"
