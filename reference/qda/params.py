"""QDA's constants: all that its implementations share."""

LOG_STEPS = 40
"""A logarithm's argument is halved or doubled at most this many times."""

FAST_FIT_ROWS = 512
"""Fast QDA learns from this many of the first training rows."""
FAST_VARIANCE_FLOOR = 3e-4
"""Fast QDA adds this to each variance, so that no class with a row in it is singular."""
