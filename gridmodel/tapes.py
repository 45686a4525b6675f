"""A task's input as a tape, and the checks that tapes have the right length."""

from collections.abc import Sequence

import numpy as np

from sutro_check.base.arrays import Floats, Ints, Uint32s
from sutro_check.errors import InputError
from sutro_check.gridmodel.results import Score
from sutro_check.tiers import TAPE_ORDER, Tier


def require_tapes(price: Score, tier: Tier) -> None:
    """A tier's program reads the whole input, and sends one label for each test image."""
    found = price.input_tape_words, price.output_tape_words
    if found != (tier.input_words, tier.test_rows):
        raise InputError(
            f"the program receives {found[0]:,} words and sends {found[1]:,}, but on the "
            f"{tier.name} tier it must receive {tier.input_words:,} and send {tier.test_rows:,}"
        )


def tape(
    train_images: Floats, train_labels: Ints, test_images: Floats, order: Sequence[str] = TAPE_ORDER
) -> Uint32s:
    """A task's input tape, with the three arrays in the order named."""
    if sorted(order) != sorted(TAPE_ORDER):
        raise InputError(
            f"a tape's order names each of {', '.join(TAPE_ORDER)} once: {order!r:.80}"
        )
    parts = {
        "train_images": np.asarray(train_images, np.float32).view(np.uint32),
        "train_labels": np.asarray(train_labels).astype(np.uint32),
        "test_images": np.asarray(test_images, np.float32).view(np.uint32),
    }
    return np.concatenate([parts[name].ravel() for name in order])


def require_tape(given: Uint32s, words: int) -> None:
    """Checks a tape's type and length. Executors rely on this: they check no bound as they run."""
    if given.dtype != np.uint32 or given.shape != (words,):
        raise InputError(
            f"the program reads a flat tape of {words:,} uint32 words, and this one is "
            f"{given.dtype} of shape {given.shape}"
        )
