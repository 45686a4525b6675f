"""QDA as a serialized program: its definition, traced."""

from sutro_check.gridmodel.serial.program import SerialProgram
from sutro_check.gridmodel.tracing.compiler import trace
from sutro_check.reference.qda import plain
from sutro_check.tiers import Tier


def program(tier: Tier) -> SerialProgram:
    """Train and predict. Its regions are the arrays that `plain.learn` returns."""
    return trace(plain.learn, tier)
