"""Prints the accuracy tables of docs/lean-qda.md and docs/records.md, for the entries named.

It takes minutes, so it is not a test. No seed here played a part in choosing any constant.
"""

import runpy
import sys
from typing import NamedTuple

import numpy as np

from sutro_check.base.accuracy import Accuracy
from sutro_check.base.layout import shipped_entries
from sutro_check.data.draws import trial_draw
from sutro_check.submission.folder import load
from sutro_check.tiers import CLASSES
from sutro_check.views.facts import chance_in_words


class Sample(NamedTuple):
    seeds: range
    changed: int
    """How many of the first draws are run again with each change."""


SMALL_SAMPLE = Sample(range(40_000, 42_200), 2_200)
SAMPLES = {
    "lean-qda": SMALL_SAMPLE,
    "lean-qda-row": SMALL_SAMPLE,
    "lean-qda-chip": SMALL_SAMPLE,
    "lean-medium": Sample(range(20_000, 20_220), 44),
    "lean-97": Sample(range(20_000, 20_220), 44),
    "lean-98": Sample(range(20_000, 20_165), 33),
    "lean-99": Sample(range(101, 125), 4),
}
AS_DRAWN, RENUMBERED = "As drawn", "Classes renumbered"
CHANGES = {
    AS_DRAWN: lambda images: images,
    "Left to right": lambda images: images[..., ::-1],
    "Upside down": lambda images: images[..., ::-1, :],
    "Both": lambda images: images[..., ::-1, ::-1],
    RENUMBERED: lambda images: images,
    "Transposed": lambda images: images.swapaxes(2, 3),
}


class Entry:
    def __init__(self, name):
        folder = shipped_entries()[name]
        manifest = load(folder).manifest
        self.tier, self.target = manifest.tier, manifest.accuracy_target
        self.learn = runpy.run_path(str(folder / "learner.py"))["reference"]

    def correct(self, seed, change):
        draw, altered = trial_draw(self.tier, seed), CHANGES[change]
        train, labels, test = draw.inputs
        shuffled = np.random.default_rng(seed).permutation(CLASSES)
        numbers = shuffled if change == RENUMBERED else np.arange(CLASSES)
        predicted = self.learn(altered(train), numbers[labels], altered(test))["labels"]
        return draw.correct(numbers.argsort()[predicted])

    def accuracy(self, counts):
        return Accuracy.of(counts, self.tier.test_rows)

    def sets_that_pass(self, counts):
        sets = np.reshape(counts, (-1, self.tier.draws)).tolist()
        return f"{sum(self.accuracy(each).meets(self.target) for each in sets)} of {len(sets)}"


def rows(name):
    """The entry's row in each of the two tables."""
    entry, (seeds, changed) = Entry(name), SAMPLES[name]
    plain = [entry.correct(seed, AS_DRAWN) for seed in seeds]
    accuracy = entry.accuracy(plain)
    first = [
        f"{seeds[0]} to {seeds[-1]}",
        accuracy.percent_text,
        entry.sets_that_pass(plain),
        chance_in_words(accuracy.chance_of_meeting(entry.target, entry.tier.draws)),
    ]
    again = [[entry.correct(seed, how) for seed in seeds[:changed]] for how in [*CHANGES][1:]]
    second = [
        f"{entry.accuracy(counts).mean_percent:.2f}%, {entry.sets_that_pass(counts)}"
        for counts in [plain[:changed], *again]
    ]
    return [f"`{name}`", *first], [f"`{name}`", *second]


def print_table(titles, body):
    for cells in (["Entry", *titles], ["---", *["--:"] * len(titles)], *body):
        print("|", " | ".join(cells), "|")
    print()


if __name__ == "__main__":
    fresh, altered = zip(*map(rows, sys.argv[1:] or SAMPLES), strict=True)
    titles = "Seeds", "Mean ± sd of a draw", "Sets that meet the target", "Chance for a set"
    print_table(titles, fresh)
    print_table(CHANGES, altered)
