"""The A100 track: upstream's `mnist-a100/` folder. The package `a100` judges its entries."""

import re
from collections.abc import Sequence
from pathlib import Path

from sutro_check.data import whitened
from sutro_check.tiers import MEDIUM, Tier
from sutro_check.tracks.energy import ENERGY
from sutro_check.tracks.track import Track

ENTRY_FILE = "submission.py"
_ENERGY_LEARNER = "learner.py"
BANDS_BP = {1: 540, 2: 340, 3: 270, 4: 230, 5: 190}
"""For each difficulty, the most error that a run may have, in hundredths of a percent."""

TIER = Tier(
    "a100",
    train_rows=whitened.ROWS,
    test_rows=whitened.ROWS,
    side=MEDIUM.side,
    draws=11,
    time_limit_s=180,
    memory_limit_gib=8,
)


def path_and_function(entry: Path) -> tuple[Path, str | None]:
    """Takes `:FUNC` off the end of an entry's path, unless it is part of a file's name."""
    name, _, function = entry.name.rpartition(":")
    if name and function.isidentifier() and not entry.exists():
        return entry.parent / name, function
    return entry, None


def difficulties_in(name: str) -> set[int]:
    """As in `fisher-d3-20261020` or `ladder_d4`."""
    return {int(digit) for digit in re.findall(r"(?<![^\W_])d([1-5])(?![^\W_])", name)}


def _holds(entry: Path) -> bool:
    path, _ = path_and_function(entry)
    if path.is_file():
        return path.suffix == ".py" and not ENERGY.holds(path.parent)
    if (path / _ENERGY_LEARNER).exists() and not (path / ENTRY_FILE).exists():
        return False  # it is for the energy track, and lacks its manifest
    sources = [*path.glob("*.py")]
    names = [path.resolve().name, *(source.stem for source in sources)]
    marked = (path / ENTRY_FILE).exists() or "mnist-a100" in path.resolve().parts[-3:]
    has_records = any(
        any(path.glob(f"{place}/run-*.json")) for place in ("evidence/**", "official")
    )
    return bool(sources) and (marked or has_records or any(map(difficulties_in, names)))


def _pilot_draws(tier: Tier, seeds: Sequence[int]) -> list[whitened.Draw]:
    return [whitened.draw("mnist", seed) for seed in seeds]


A100 = Track(
    name="a100",
    entry_file=ENTRY_FILE,
    holds=_holds,
    tiers=(TIER,),
    draws=_pilot_draws,
    stages=(
        "test_protocol/rules/test_a100_source.py",
        "test_cost/rules/test_a100_records.py",
        "test_protocol/rules/test_a100_accuracy.py",
        "test_cost/rules/test_a100_timing.py",
    ),
    rank_key=lambda cost: (cost.time,),
)
