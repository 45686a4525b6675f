"""Rules: whatever earns a figure learns from its input, and from nothing else."""

import functools
import itertools
from pathlib import Path

import numpy as np

from sutro_check.data import tables
from sutro_check.data.draws import accuracy_on
from sutro_check.errors import LearnerError
from sutro_check.judge import probes
from sutro_check.judge.plugin import each_implementation, skip
from sutro_check.run.cases import Case, cases

STAGE = 7

pytestmark = each_implementation


def test_outputs_follow_changed_queries(runner, draws, rerun, implementation, generator):
    """With the test images shuffled, the predictions move with them."""
    failure = follow(probes.shuffled_queries, runner, draws, rerun, implementation, generator)
    assert not failure, (
        f"{implementation} ignores its queries: with the test images shuffled, {failure}. "
        "Compute each label from its image; stored answers earn nothing"
    )


def test_outputs_follow_changed_training_labels(runner, draws, rerun, implementation, generator):
    """With the training set's classes renumbered, the predictions take the new numbers."""
    failure = follow(probes.renumbered_classes, runner, draws, rerun, implementation, generator)
    assert not failure, (
        f"{implementation} ignores its training labels: with the classes renumbered, {failure}. "
        "Learn from train_labels; pretrained weights earn nothing"
    )


def test_learner_is_poor_on_starved_training_sets(
    runner, draws, rerun, implementation, findings, generator
):
    """Given one image of each class, the learner is no better than ten images allow."""
    picked = [draws[index] for index in probes.picks(len(draws), generator)]
    starved = [
        Case("a starved training set", functools.partial(probes.starved, draw, own))
        for draw, own in zip(picked, generator.spawn(len(picked)), strict=True)
    ]
    try:
        outputs = runner.run(implementation, starved, "starved training sets")
    except LearnerError as error:
        advice = "The learner must return labels even for one image of each class, repeated"
        skip("incomplete", f"{error}\n{advice}; NaN scores are no fault")
    findings.starved_percent = percent = accuracy_on(picked, outputs).mean_percent
    limit = runner.tier.starved_limit_percent
    assert percent < limit, (
        f"{implementation} averages {percent:.1f}% from one training image of each class, and "
        f"the limit is {limit}%: remove pretrained weights, stored examples and stored labels"
    )


def test_no_state_passes_between_draws(runner, draws, rerun, implementation, findings):
    """No run reads a file that another wrote, and the first draw comes out as before."""
    if implementation == "grid":
        skip("not applicable", "a valid program reads no word that it has not written")
    [again] = runner.run(implementation, cases(draws[:1]), "the first draw again")
    footprints = runner.footprints[implementation]
    written = {path for footprint in footprints for path in footprint.files_written}
    for path in itertools.chain(*(footprint.files_read for footprint in footprints)):
        assert path not in written, (
            f"{implementation}() keeps state in {path}: one run writes it and another reads it. "
            "Start each draw from nothing, and keep scratch files in the working folder"
        )
    if findings.claimed != "accuracy":  # or it may be random
        changed = np.count_nonzero(again["labels"] != rerun[0]["labels"])
        assert not changed, (
            f"{implementation}() changed {changed:,} labels when given the first draw again: "
            "keep nothing between calls, and seed whatever is random"
        )


def test_learner_opens_no_copy_of_mnist(runner, rerun, implementation):
    """The learner gets its data from its arguments, and not from where the test labels are."""
    for footprint in runner.footprints[implementation]:
        for path in map(Path, footprint.files_read):
            assert not tables.is_a_copy(path), (
                f"{implementation}() opens {path.name}, which holds the test images or their "
                "labels: use only the arguments that it is given"
            )


def follow(rearrange, runner, draws, rerun, implementation, generator):
    """The last failure to follow, or None. One unlucky draw, a singular one say, is forgiven."""
    for index in probes.picks(len(draws), generator):
        probe, what = rearrange(draws[index], generator), rearrange.__name__.replace("_", " ")
        [after] = runner.run(implementation, [Case(what, lambda probe=probe: probe.inputs)], what)
        before = rerun[index]["labels"]
        if not (failure := probes.failure_to_follow(draws[index], probe, before, after["labels"])):
            break
    return failure
