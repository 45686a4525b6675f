"""QDA's constants: all that its implementations share."""

import math

LOG_LOW, LOG_HIGH = 0.75, 1.5
"""A logarithm's argument is halved or doubled into this range…"""
LOG_STEPS = 40
"""…at most this many times…"""
LOG_POWERS = range(3, 16, 2)
"""…and then the series for atanh takes these powers, after the first."""
LN_2 = math.log(2)

FAST_FIT_ROWS = 512
"""Fast QDA learns from this many of the first training rows."""
FAST_VARIANCE_FLOOR = 3e-4
"""Fast QDA adds this to each variance, so that no class with a row in it is singular."""
