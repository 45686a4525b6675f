"""Rules: each implementation earns the target itself, in a run made here."""

from sutro_check.data.draws import accuracy_on, draw, seeds_from
from sutro_check.judge.plugin import each_implementation, skip
from sutro_check.run.cases import cases

STAGE = 5

pytestmark = each_implementation


def test_rerun_meets_the_target(runner, draws, rerun, result, implementation, findings):
    """On the declared draws, the exact count of correct labels meets the target."""
    findings.accuracy = accuracy_on(draws, rerun)
    if implementation == runner.implementations()[0]:
        result.accuracy = findings.accuracy
    assert_meets(
        findings.accuracy, result.accuracy_target, f"{implementation} on the declared draws"
    )


def test_target_is_met_on_seeds_that_the_author_did_not_choose(
    pytestconfig, runner, result, implementation, findings
):
    """On the draws that --seeds-from gives, the count meets the target too."""
    value, tier = pytestconfig.option.seeds_from, runner.tier
    if value is None or not tier.seeded:
        skip("not applicable", "no --seeds-from" if tier.seeded else "the tier has no seeds")
    runner.pilot(implementation)
    fresh = [draw(tier, seed) for seed in seeds_from(value, tier.draws)]
    outputs = runner.run(implementation, cases(fresh), "fresh draws")
    result.seeds_from, findings.fresh_accuracy = value, accuracy_on(fresh, outputs)
    assert_meets(
        findings.fresh_accuracy, result.accuracy_target, f"{implementation} on fresh draws"
    )


def assert_meets(accuracy, target, what):
    required = accuracy.required(target)
    assert accuracy.meets(target), (
        f"{what} got {accuracy}, and a target of {target}% needs {required:,}: "
        f"{required - accuracy.correct:,} short. Improve the learner with `sutro-check pilot`, "
        "not by trying other seeds"
    )
