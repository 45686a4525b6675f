"""Rules: what runs today is what was frozen."""

from sutro_check.judge import parity
from sutro_check.judge.plugin import each_implementation
from sutro_check.run.cases import draw_title

STAGE = 6


@each_implementation
def test_rerun_agrees_with_the_frozen_outputs(
    runner, draws, predictions, rerun, implementation, findings
):
    """On the declared draws, the outputs match the frozen ones as closely as is claimed."""
    first = runner.implementations()[0]
    assert predictions.implementation == first, (
        f"the frozen outputs are marked as {predictions.implementation}'s, and should be "
        f"{first}'s: run `sutro-check freeze --again`"
    )
    expected = [
        stored.expected(draw_title(index, draws[index].seed), runner.declared(first)[index])
        for index, stored in enumerate(predictions.draws)
    ]
    agreement = parity.compare(rerun, expected, (implementation, f"frozen {first}"))
    findings.observed, findings.arrays_compared = agreement.level, agreement.arrays
    assert agreement.supports(findings.claimed), agreement.complaint(
        implementation, findings.claimed
    )
