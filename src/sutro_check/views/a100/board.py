"""The A100 track's ranking. Entries compete by time, within a difficulty and a kind of card."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sutro_check.judge.result import Result, TimedRun
from sutro_check.tracks.a100 import A100, BANDS_BP
from sutro_check.views.a100 import facts
from sutro_check.views.published import A100_RECORDS
from sutro_check.views.text import Table


@dataclass(frozen=True)
class _Line:
    """One entry's runs on one kind of card."""

    result: Result
    runs: list[TimedRun]

    @property
    def time(self) -> float:
        return statistics.median(facts.times_ms(self.runs))

    @property
    def energy(self) -> float:
        return facts.median_energy_mj(self.runs) or 0

    @property
    def range_ms(self) -> tuple[float, float]:
        return min(facts.times_ms(self.runs)), max(facts.times_ms(self.runs))

    def is_close_to(self, other: "_Line") -> bool:
        spread_ms = max(most - least for least, most in (self.range_ms, other.range_ms))
        return abs(self.time - other.time) < spread_ms


def sections(passed: Sequence[Result]) -> Iterator[tuple[str, Table]]:
    for difficulty in BANDS_BP:
        entries = [r for r in passed if r.a100 and r.a100.difficulty == difficulty]
        contests, untimed = defaultdict[str, list[_Line]](list), []
        for entry in entries:
            for card, runs in (by_card := _by_card(entry)).items():
                contests[card].append(_Line(entry, runs))
            if not by_card and entry.accuracy:
                untimed.append([entry.name, f"{entry.accuracy.mean_percent:.2f}%"])
        title = facts.level(difficulty)
        for card in sorted(contests):
            yield f"{title}: {card}", _ranking(contests[card])
        if untimed:
            yield f"{title}: no time to rank", (["Entry", "Accuracy"], untimed)
        if entries:
            name, time_ms, energy_mj = A100_RECORDS[difficulty]
            row = [name, facts.number(time_ms, 3), facts.number(energy_mj, 0)]
            yield f"{title}: the published record", (["Entry", "Time, ms", "Energy, mJ"], [row])


def _by_card(entry: Result) -> dict[str, list[TimedRun]]:
    """The entry's countable runs, by card. Runs timed here replace stored ones on the same card."""
    runs = facts.countable(entry.a100) if entry.a100 else []
    here = {run.card for run in runs if run.origin == "here"}
    by_card = defaultdict(list)
    for run in runs:
        if run.origin == "here" or run.card not in here:
            by_card[run.card].append(run)
    return by_card


def _ranking(lines: list[_Line]) -> Table:
    lines = sorted(lines, key=lambda line: (A100.rank_key(line), line.result.name))
    return ["Rank", "Entry", "Time, ms", "Runs, ms", "Energy, mJ", "Note"], [
        [
            str(1 + sum(A100.rank_key(other) < A100.rank_key(line) for other in lines)),
            line.result.name,
            facts.number(line.time, 3),
            " to ".join(dict.fromkeys(facts.number(end, 3) for end in line.range_ms)),
            facts.number(line.energy or None, 0),
            _note(line, lines),
        ]
        for line in lines
    ]


def _note(line: _Line, lines: list[_Line]) -> str:
    close = [other.result.name for other in lines if other is not line and line.is_close_to(other)]
    failed = sum(run.score_ms is None for run in line.result.a100.runs) if line.result.a100 else 0
    notes = [
        f"within the runs' spread of {', '.join(close)}" * bool(close),
        facts.provenance(line.runs),
        f"failed runs: {failed}" * bool(failed),
        "no sandbox" * (not line.result.sandbox),
    ]
    return "; ".join(filter(None, notes))
