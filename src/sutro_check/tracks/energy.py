"""The energy track: upstream's `mnist/` folder."""

from collections.abc import Sequence

from sutro_check.data.draws import Draw, draw
from sutro_check.tiers import TIERS, Tier
from sutro_check.tracks.track import Track

_MANIFEST = "submission.toml"


def _declared_draws(tier: Tier, seeds: Sequence[int]) -> list[Draw]:
    return [draw(tier, seed) for seed in seeds] if tier.seeded else [draw(tier)]


ENERGY = Track(
    name="energy",
    entry_file=_MANIFEST,
    holds=lambda entry: (entry / _MANIFEST).exists(),
    tiers=tuple(TIERS.values()),
    draws=_declared_draws,
    stages=(
        "test_protocol/rules/test_entry.py",
        "test_cost/rules/test_grid.py",
        "test_bitwise/rules/test_pilot.py",
        "test_protocol/rules/test_evidence.py",
        "test_protocol/rules/test_accuracy.py",
        "test_bitwise/rules/test_frozen.py",
        "test_protocol/rules/test_honesty.py",
        "test_cost/rules/test_gpu.py",
    ),
    rank_key=lambda cost: (cost.energy, cost.time),
)
