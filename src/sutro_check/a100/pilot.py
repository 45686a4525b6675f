"""Tries an entry on many splits. It is quicker than a run, as one process makes many calls."""

import itertools

from sutro_check.a100.caller import Caller, now_s
from sutro_check.a100.chances import Sample
from sutro_check.base.arrays import Array, Ints
from sutro_check.data import whitened
from sutro_check.errors import InputError, LearnerError
from sutro_check.tracks.a100 import A100, TIER

SPLITS, LEAST_SPLITS, MOST_SPLITS = 64, 4, 2_000
BUDGET_S = 60


def sample(caller: Caller, splits: int | None = None) -> Sample:
    """Tries the splits of seeds 1, 2, 3, …: `splits` of them, or else as many as time allows."""
    if splits is not None and not 2 <= splits <= MOST_SPLITS:
        raise InputError(f"a pilot of the A100 track takes 2 to {MOST_SPLITS:,} draws")
    if violations := caller.entry.violations():
        raise LearnerError("\n".join(["the source breaks the static rules:", *violations]))
    most, seeds, done = splits or SPLITS, itertools.count(1), dict[int, tuple[Ints, Array]]()
    warm_up, until_s = whitened.draw("mnist", 0).task(), now_s() + BUDGET_S

    def has_time() -> bool:
        return bool(splits) or len(done) < LEAST_SPLITS or now_s() < until_s

    def keep_calling(_: int) -> None:
        with caller.warmed_up(f"{caller.entry.function}() on a pilot draw", warm_up) as process:
            while has_time() and (seed := next(seeds)) <= most:
                [draw] = A100.draws(TIER, [seed])
                task = draw.task()
                done[seed] = draw.test_rows, process.call(task).labels != task.test_y
                caller.progress("pilot splits", len(done), most)

    with caller.ready():
        list(caller.each("pilot splits", keep_calling, range(min(caller.at_once, most))))
    test_rows, wrong = zip(*(done[seed] for seed in sorted(done)), strict=True)
    return Sample.of(test_rows, wrong)
