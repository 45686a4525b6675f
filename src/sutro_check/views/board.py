"""The ranking. Entries compete within a tier, a target and one way of counting cost."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from sutro_check.judge.result import Grid, Result
from sutro_check.tiers import Tier
from sutro_check.tracks import ENERGY
from sutro_check.views import facts, terminal
from sutro_check.views.a100 import board as a100_board
from sutro_check.views.published import RECORDS
from sutro_check.views.text import DASH, Table, markdown, table, two_figures


@dataclass(frozen=True)
class _Contest:
    """One way of counting cost. Each has its own table."""

    title: str
    cost: Literal["grid", "gpu", "none"]


_SERIALIZED = _Contest("grid model, serialized", "grid")
_REFUSED = _Contest("grid model, serialized, refused by upstream's scorer", "grid")
_PARALLEL = _Contest("grid model, parallel", "grid")
_PUBLISHED_A100 = _Contest("A100, as published", "gpu")
_COSTLESS = _Contest("no cost to rank", "none")


@dataclass(frozen=True)
class _Line:
    name: str
    accuracy: str
    energy: float
    time: float
    note: str = ""
    ranked: bool = True

    @property
    def rank_key(self) -> tuple[float, ...]:
        """The least comes first, and equal keys share a rank."""
        return ENERGY.rank_key(self)


def sections(results: Sequence[Result]) -> Iterator[tuple[str, Table]]:
    """Titles and tables, with each passing entry under every target that it holds."""
    passed = [result for result in results if result.verdict == "pass"]
    only_a100 = bool(results) and all(result.track != ENERGY.name for result in results)
    for tier in () if only_a100 else ENERGY.tiers:
        for target in reversed(tier.targets):
            for pretrained in (False, True):
                entries = [r for r in passed if (r.tier, r.pretrained) == (tier.name, pretrained)]
                contests = _contests(entries, target)
                if not pretrained:
                    _add_records(contests, tier, target)
                title = f"{tier.name.capitalize()} tier, {target}%{', pretrained' * pretrained}"
                for contest in sorted(contests, key=lambda c: (c.cost != "grid", c.title)):
                    yield f"{title}: {contest.title}", _ranking(contest, contests[contest])
    yield from a100_board.sections(passed)
    unranked = [[r.name, facts.verdict(r)] for r in results if r.verdict != "pass"]
    unranked += [
        [r.name, f"GPU figure: {why}"] for r in passed if (why := facts.why_gpu_is_unranked(r))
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


def _contests(entries: list[Result], target: int) -> dict[_Contest, list[_Line]]:
    """The entries' lines, by the way in which their cost was counted."""
    contests: dict[_Contest, list[_Line]] = defaultdict(list)
    for entry in entries:
        lines = dict(_costs(entry, target))
        if not lines and facts.holds(entry, first := facts.first_implementation(entry), target):
            lines[_COSTLESS] = _Line(entry.name, facts.earned(entry, first), 0, 0)
        for contest, line in lines.items():
            contests[contest].append(line)
    return contests


def _costs(entry: Result, target: int) -> Iterator[tuple[_Contest, _Line]]:
    if (grid := entry.grid) and facts.holds(entry, "grid", target):
        accuracy = facts.earned(entry, "grid", spread=False)
        # Upstream's scorer refuses every parallel program, so that needs no note.
        refused = grid.upstream_refusal and grid.form == "serialized"
        note = _note(entry, f"the scorer {facts.upstream_scorer(grid)}" if refused else "")
        yield _grid_contest(grid), _Line(entry.name, accuracy, grid.energy_fj, grid.cycles, note)
    gpu = None if facts.why_gpu_is_unranked(entry) else entry.gpu
    if gpu and gpu.energy_mj is not None and gpu.time_ms is not None:
        accuracy = facts.earned(entry, "gpu", spread=False)
        note = _note(entry, "" if gpu.remeasured else "not remeasured")
        if facts.holds(entry, "gpu", target):
            line = _Line(entry.name, accuracy, gpu.energy_mj, gpu.time_ms, note)
            yield _Contest(gpu.card, "gpu"), line


def _grid_contest(grid: Grid) -> _Contest:
    if grid.form == "parallel":
        return _PARALLEL
    return _REFUSED if grid.upstream_refusal else _SERIALIZED


def _note(entry: Result, about_the_figure: str) -> str:
    return "; ".join(filter(None, [about_the_figure, "" if entry.sandbox else "no sandbox"]))


def _add_records(contests: dict[_Contest, list[_Line]], tier: Tier, target: int) -> None:
    """Adds the published figures that meet this target.

    Each is shown under the highest target that it meets, and under lower ones that have entries.
    """
    contested = bool(contests)
    for record in (record for record in RECORDS if record.tier == tier):
        # Kinds of A100 differ by nearly 2×, so published A100 figures get a table of their own.
        for contest, figure in ((_SERIALIZED, record.grid), (_PUBLISHED_A100, record.a100)):
            if not figure or figure.percent < target:
                continue
            if contested or target == max(t for t in tier.targets if t <= figure.percent):
                note = "published, rounded" if figure.rounded else "published"
                costs = figure.energy, figure.time
                line = _Line(record.name, f"{figure.percent:.2f}%", *costs, note, ranked=False)
                contests[contest].append(line)


def _ranking(contest: _Contest, lines: list[_Line]) -> Table:
    if contest == _COSTLESS:
        return ["Entry", "Accuracy"], [[line.name, line.accuracy] for line in lines]
    keys, exact = [line.rank_key for line in lines if line.ranked], contest.cost == "grid"
    units = ["Energy, fJ", "Cycles"] if exact else ["Energy, mJ", "Time, ms"]
    return ["Rank", "Entry", "Accuracy", *units, "Note"], [
        [
            str(1 + sum(key < line.rank_key for key in keys)) if line.ranked else DASH,
            line.name,
            line.accuracy,
            *(f"{cost:,}" if exact else two_figures(cost) for cost in (line.energy, line.time)),
            line.note,
        ]
        for line in sorted(lines, key=lambda line: (line.rank_key, line.name))
    ]
