"""Rules: what runs today is what was frozen."""

from sutro_check.judge import claims
from sutro_check.judge.plugin import each_implementation


@each_implementation
def test_rerun_agrees_with_the_frozen_outputs(
    runner, draws, predictions, rerun, implementation, findings
):
    """On the declared draws, the outputs match the frozen ones as closely as is claimed."""
    first = runner.first
    assert predictions.implementation == first, (
        f"the frozen outputs are marked as {predictions.implementation}'s, and should be "
        f"{first}'s: run `sutro-check freeze --again`"
    )
    pairs = zip(predictions.draws, runner.declared(first), strict=True)
    frozen = [stored.as_run(run) for stored, run in pairs]
    problem = claims.check(
        runner, implementation, findings, draws, rerun, frozen, f"frozen {first}"
    )
    assert not problem, problem
