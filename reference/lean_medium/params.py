"""The constants of `lean-medium`: all that its implementations share. Chosen on pilot seeds."""

from sutro_check.errors import InputError

SIDE = 9
REACH = 3
"""Only pixels within this many rows and columns of the centre are used: the 7×7 window."""
WINDOW = 2 * REACH + 1

LIFT, KNEE = 0.25, 0.02
"""Ink is `pixel + (LIFT - LIFT * KNEE / (pixel + KNEE))`: like a root, it raises faint pixels."""

FLOOR = 2.0**-10
"""Added to the two divisors that a blank or one-row image would leave at zero."""

PITCH_BASE, PITCH_GAIN = 0.275, 0.125
"""The pitch, in pixels, is `PITCH_BASE + PITCH_GAIN * variance` about the digit's own axis."""

SAMPLES = {
    -3: (1,),
    -2: (-3, 1),
    -1: (-3, -1, 1, 4),
    0: (-3, -1, 2),
    1: (-3, -1),
    2: (-3, -1, 3),
}
"""For rows counted down from the centre: where to sample, in pitches to the right of the axis."""

SIZE = 1 + sum(map(len, SAMPLES.values()))
"""A feature vector is the number 1, and then the samples."""
TERMS = SIZE * (SIZE + 1) // 2
"""The coefficients of a quadratic form in a feature vector."""

BLOCK = 10
"""From each run of this many training rows, a class learns only from the last that is its own."""

PRIOR = 2.0
"""Added to the diagonal of a class's summed products, so that even an empty class can invert."""


def blocks(train_rows: int, side: int) -> int:
    """How many blocks the training rows make. Refuses a task that the constants don't fit."""
    if side != SIDE:
        raise InputError(
            f"lean-medium needs the medium tier's {SIDE}×{SIDE} images, not {side}×{side}"
        )
    if train_rows % BLOCK:
        raise InputError(
            f"lean-medium needs a multiple of {BLOCK} training rows, not {train_rows:,}"
        )
    return train_rows // BLOCK
