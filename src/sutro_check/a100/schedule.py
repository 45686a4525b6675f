"""The calls of one run, chosen as upstream chooses them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sutro_check.a100.scoring import HOLDOUT_CALLS, MNIST_CALLS
from sutro_check.data import mnist, whitened
from sutro_check.data.whitened import Draw, Split
from sutro_check.errors import UnavailableError


class PlannedCall(NamedTuple):
    number: int
    warm_up: Draw
    draw: Draw

    def __str__(self) -> str:
        return f"call {self.number} ({mnist.TITLES[self.draw.data_set]})"


@dataclass(frozen=True)
class CallSchedule:
    calls: list[PlannedCall]
    holdout: str | None
    mnist: Split
    warm_up: Split
    generator: np.random.Generator
    """The source of later draws from the same splits, such as those of the energy window."""


def missing_sets() -> dict[str, str]:
    """For Fashion-MNIST and KMNIST, why each is unavailable, if it is. Raises if MNIST is."""
    whitened.table("mnist")
    missing = {}
    for name in mnist.FOREIGN_MIRRORS:
        try:
            whitened.table(name)
        except UnavailableError as error:
            missing[name] = str(error)
    return missing


def of_a_run(seed: int, missing: dict[str, str]) -> CallSchedule:
    """Plans a run. Fashion-MNIST or KMNIST, at random, is the hold-out; warm-ups use the other.

    With one set missing, the other does both jobs. With both missing there is no hold-out, and the
    warm-ups are on MNIST.
    """
    generator = np.random.default_rng(seed)
    foreign = [name for name in mnist.FOREIGN_MIRRORS if name not in missing]
    splits = {name: Split.of(name, generator) for name in ("mnist", *foreign)}
    generator.shuffle(foreign)
    warm_up = splits[foreign[0] if foreign else "mnist"]
    order = ["mnist"] * MNIST_CALLS + foreign[-1:] * HOLDOUT_CALLS
    generator.shuffle(order)
    calls = [
        PlannedCall(number, warm_up.draw(generator), splits[name].draw(generator))
        for number, name in enumerate(order, 1)
    ]
    return CallSchedule(
        calls, foreign[-1] if foreign else None, splits["mnist"], warm_up, generator
    )
