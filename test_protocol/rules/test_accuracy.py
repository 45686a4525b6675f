"""Rules: each implementation earns the target itself, on its own draws and on others."""

import pytest

from sutro_check.data.draws import accuracy_on
from sutro_check.judge import claims, fresh, probes
from sutro_check.judge.outcomes import skip
from sutro_check.judge.plugin import each_implementation
from sutro_check.run.cases import Case

pytestmark = each_implementation


def test_rerun_meets_the_target(runner, draws, rerun, result, implementation, findings):
    """On the declared draws, the exact count of correct labels meets the target."""
    findings.accuracy = accuracy = accuracy_on(draws, [run.labels for run in rerun])
    if implementation == runner.first:
        result.accuracy = accuracy
    assert claims.meets_target(runner, implementation, accuracy), (
        f"{implementation} on the declared draws got {accuracy.miss(result.accuracy_target)}. "
        "Improve the learner with `sutro-check pilot`, not by trying other seeds"
    )


@pytest.fixture(scope="session")
def sampled():
    """Each `FreshRuns` so far. The two rules below share the draws that are not mirrored."""
    return {}


@pytest.fixture
def fresh_runs(sampled, folder, runner, implementation, on_target, seed_value):
    """On fresh draws, and on their mirror images."""
    pair = [fresh.FreshRuns(runner, implementation, seed_value, flip) for flip in (False, True)]
    return sampled.setdefault((folder, implementation), pair)


def test_target_is_met_on_seeds_that_the_author_did_not_choose(
    runner, result, implementation, findings, fresh_runs
):
    """On fresh draws, there is no strong evidence that the true mean is under the target."""
    (plain, _), target = fresh_runs, result.accuracy_target
    answer = fresh.target_holds(runner.tier, target, plain, fresh.within(runner.budget_s))
    findings.fresh_accuracy = plain.accuracy
    found = f"{implementation} gets {plain.accuracy.on_draws('fresh')}"
    require_an_answer(answer, found, runner)
    assert answer == "holds", (
        f"{found}, which is clearly under its target of {target}%. It meets the target only on "
        "its declared draws: improve the learner with `sutro-check pilot`"
    )


def test_target_is_met_with_the_images_mirrored(
    runner, result, implementation, findings, not_pretrained, fresh_runs
):
    """With every image flipped, the learner still meets its target, or it loses little."""
    (plain, mirrored), target = fresh_runs, result.accuracy_target
    has_time = fresh.within(runner.budget_s)
    answer = fresh.target_holds_mirrored(runner.tier, target, plain, mirrored, has_time)
    findings.mirrored_accuracy = accuracy = mirrored.accuracy
    findings.unflipped_percent = float(plain(len(accuracy.per_draw)).mean())
    found = (
        f"{implementation} gets {accuracy.on_draws('mirrored')}, and "
        f"{findings.unflipped_percent:.2f}% on the same draws as they are"
    )
    require_an_answer(answer, found, runner)
    assert answer == "holds", (
        f"{found}. So it meets {target}% only by knowing what digits look like: remove stored "
        "labels and constants that were fitted to MNIST, or put `pretrained = true` at the top of "
        "submission.toml"
    )


def test_official_test_images_are_not_memorised(
    runner, result, draws, rerun, implementation, on_target, generator
):
    """On the original tier, the target survives faint noise on the test images, and a flip."""
    tier = runner.tier
    if tier.seeded:
        skip("not applicable", "fresh draws take the place of this on the other tiers")
    [draw], [run] = draws, rerun
    dithered = probes.dithered(draw.inputs, generator)
    copies = {"faint noise on the test images": (dithered, 0)}
    if not result.pretrained:
        tolerance = tier.mirror_tolerance_pp * tier.test_rows / 100
        flipped = probes.mirrored(dithered, generator.integers(len(probes.FLIPS)))
        copies["every image flipped"] = (flipped, tolerance)
    cases = [Case(f"the draw with {how}", lambda c=copy: c[0]) for how, copy in copies.items()]
    predictions = runner.labels(implementation, cases, "changed copies of the test set")
    for (how, (_, tolerance)), labels in zip(copies.items(), predictions, strict=True):
        truth, accuracy = draw.test_labels, accuracy_on(draws, [labels])
        lost = fresh.lost_labels(run.labels == truth, labels == truth, tolerance)
        assert not lost or accuracy.meets(result.accuracy_target), (
            f"with {how}, {implementation} loses {lost:,} labels and gets {accuracy}: remove "
            "whatever it has stored about the test set or learned from it"
        )


def require_an_answer(answer, found, runner):
    if answer == "out of time":
        budget = f"more draws would not fit the budget of {runner.budget_s:g} s"
        skip("incomplete", f"{found}. That is too low to pass, and {budget} (--time-limit)")
