"""The constants of QDA's logarithm: all that its implementations share."""

import math

LOG_LOW, LOG_HIGH = 0.75, 1.5
"""The argument is halved or doubled into this range…"""
LOG_STEPS = 40
"""…at most this many times…"""
LOG_POWERS = range(3, 16, 2)
"""…and then the series for atanh takes these powers, after the first."""
LN_2 = math.log(2)
