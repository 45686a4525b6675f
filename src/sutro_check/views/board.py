"""The ranking. Entries compete within a tier, a target and one way of counting cost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sutro_check.base.accuracy import Accuracy
from sutro_check.judge.result import Result
from sutro_check.submission.manifest import Implementation
from sutro_check.tiers import TIERS
from sutro_check.views import facts, terminal
from sutro_check.views.published import RECORDS, Record
from sutro_check.views.text import DASH, Table, markdown, table, two_figures

_PUBLISHED = "published"


@dataclass(frozen=True)
class _Line:
    name: str
    percent: float
    energy: float
    time: float
    note: str = ""


def sections(results: Sequence[Result]) -> Iterator[tuple[str, Table]]:
    """Titles and tables, with each passing entry under every target that it meets."""
    for tier in TIERS.values():
        passed = [r for r in results if r.verdict == "pass" and r.tier == tier.name]
        for target in reversed(tier.targets):
            if entries := [r for r in passed if r.accuracy and r.accuracy.meets(target)]:
                records = [r for r in RECORDS if r.tier == tier and r.percent >= target]
                for kind, content in _contests(entries, records, target):
                    yield f"{tier.name.capitalize()} tier, {target}%: {kind}", content
    unranked = [[r.name, facts.verdict(r)] for r in results if r.verdict != "pass"]
    unranked += [
        [r.name, f"GPU figure: {facts.gpu_cost(r.gpu)}"]
        for r in results
        if r.verdict == "pass" and r.gpu and r.gpu.status != "valid"
    ]
    if unranked:
        yield "Not ranked", (["Entry", "Why"], unranked)


def show(results: Sequence[Result]) -> None:
    out = terminal.console()
    for title, content in sections(results):
        terminal.print_title(out, title)
        terminal.print_table(out, content)


def render(results: Sequence[Result]) -> str:
    return "".join(
        f"## {markdown(title)}\n\n{table(content)}\n\n" for title, content in sections(results)
    )


def _contests(
    entries: list[Result], records: list[Record], target: int
) -> Iterator[tuple[str, Table]]:
    grids: dict[str, list[_Line]] = {"serialized": [], "parallel": []}
    cards: dict[str, list[_Line]] = {}
    costless = []
    for entry in entries:
        grid, gpu = _earned(entry, "grid", target), _earned(entry, "gpu", target)
        if priced := grid and entry.grid:
            line = _Line(entry.name, grid.mean_percent, priced.energy_fj, priced.cycles)
            grids[priced.form].append(line)
        cost = entry.gpu if entry.gpu and entry.gpu.status == "valid" else None
        if gpu and cost and cost.energy_mj is not None and cost.time_ms is not None:
            note = "" if cost.remeasured else "not remeasured"
            line = _Line(entry.name, gpu.mean_percent, cost.energy_mj, cost.time_ms, note)
            cards.setdefault(cost.card, []).append(line)
        elif not priced and entry.accuracy:
            costless.append([entry.name, entry.accuracy.percent_text])

    grids["serialized"] += [
        _Line(r.name, r.percent, r.grid_energy_fj, r.grid_cycles, _PUBLISHED) for r in records
    ]
    for form, lines in grids.items():
        if lines:
            yield f"grid model, {form}", _ranking(lines, exact=True)
    for card, lines in sorted(cards.items()):
        yield card, _ranking(lines, exact=False)
    # Kinds of A100 differ by nearly 2×, so these stand beside measured figures, not among them.
    if a100 := [
        _Line(r.name, r.percent, r.a100_energy_mj, r.a100_time_ms, _PUBLISHED) for r in records
    ]:
        yield "A100, as published", _ranking(a100, exact=False)
    if costless:
        yield "no cost to rank", (["Entry", "Accuracy"], costless)


def _earned(entry: Result, implementation: Implementation, target: int) -> Accuracy | None:
    """The accuracy behind an implementation's figure, if that meets the target."""
    if not (findings := entry.implementations.get(implementation)):
        return None
    # One that could not run here is taken at its word, but only as far as its word goes.
    vouched = findings.claimed != "accuracy" or target <= (entry.accuracy_target or 0)
    accuracy = findings.accuracy or (entry.accuracy if vouched else None)
    return accuracy if accuracy and accuracy.meets(target) else None


def _ranking(lines: list[_Line], exact: bool) -> Table:
    ranked = [line.energy for line in lines if line.note != _PUBLISHED]
    units = ["Energy, fJ", "Cycles"] if exact else ["Energy, mJ", "Time, ms"]
    return ["Rank", "Entry", "Accuracy", *units, "Note"], [
        [
            DASH if line.note == _PUBLISHED else str(1 + sum(e < line.energy for e in ranked)),
            line.name,
            f"{line.percent:.2f}%",
            *(f"{cost:,}" if exact else two_figures(cost) for cost in (line.energy, line.time)),
            line.note,
        ]
        for line in sorted(lines, key=lambda line: (line.energy, line.time, line.name))
    ]
