"""`sutro-check pilot`, for an entry to the A100 track."""

import math
from pathlib import Path

from sutro_check.a100 import pilot as piloting
from sutro_check.a100.caller import Caller
from sutro_check.a100.chances import Sample
from sutro_check.a100.entry import A100Entry, load
from sutro_check.cli.progress import bars
from sutro_check.judge.result import Tick
from sutro_check.run.limits import Allowance
from sutro_check.views.a100 import pilot as view


def pilot(
    given: Path,
    against: Path | None,
    difficulty: int | None,
    splits: int | None,
    allowance: Allowance,
) -> None:
    entry = load(given, difficulty)
    other = load(against, entry.difficulty) if against else None
    sample = sample_of(entry, splits, allowance)
    view.show(str(given), sample, entry.difficulty)
    if other:
        others = sample_of(other, len(sample.counts), allowance)
        view.show(str(against), others, entry.difficulty)
        view.show_difference(str(given), sample, str(against), others)


def sample_of(entry: A100Entry, splits: int | None, allowance: Allowance) -> Sample:
    with bars([entry.path]) as shown:

        def progress(what: str, done: int, total: int) -> None:
            shown.update(0, Tick(what, done, total))

        with Caller(entry, allowance, progress, budget_s=math.inf) as caller:
            return piloting.sample(caller, splits)
