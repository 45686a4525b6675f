"""Prints the accuracy table of docs/lean-qda.md. It takes about a minute, so it is not a test."""

import runpy

import numpy as np

from sutro_check.base.accuracy import Accuracy
from sutro_check.base.layout import shipped_entries
from sutro_check.data.draws import draw
from sutro_check.tiers import CLASSES, SMALL

ENTRIES = "lean-qda", "lean-qda-row", "lean-qda-chip"
SETS = np.arange(40_000, 42_200).reshape(-1, SMALL.draws)
FLIPS = {"As drawn": (), "Left to right": (3,), "Upside down": (2,), "Both": (2, 3)}


def counts(learners, seed):
    """For each learner, how many it gets right on each flip, and with the classes renumbered."""
    one = draw(SMALL, seed)
    train, labels, test = one.inputs
    numbers = np.random.default_rng(seed).permutation(CLASSES)
    for learn in learners:
        found = [
            learn(np.flip(train, axes), labels, np.flip(test, axes))["labels"]
            for axes in FLIPS.values()
        ]
        found.append(numbers.argsort()[learn(train, numbers[labels], test)["labels"]])
        yield [one.correct(predictions) for predictions in found]


def cell(correct):
    sets = [Accuracy.of(one.tolist(), SMALL.test_rows) for one in correct.reshape(SETS.shape)]
    return f"{100 * correct.mean() / SMALL.test_rows:.2f}%, {sum(one.meets(67) for one in sets)}"


if __name__ == "__main__":
    files = (shipped_entries()[entry] / "learner.py" for entry in ENTRIES)
    learners = [runpy.run_path(str(file))["reference"] for file in files]
    correct = np.array([list(counts(learners, int(seed))) for seed in SETS.flat])
    print("| Entry |", " | ".join(FLIPS), "| Classes renumbered |")
    print("|---|" + "--:|" * (len(FLIPS) + 1))
    for entry, variants in zip(ENTRIES, correct.transpose(1, 2, 0), strict=True):
        print(f"| `{entry}` |", " | ".join(map(cell, variants)), "|")
