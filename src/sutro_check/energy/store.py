"""An entry's measurements on disk.

They form a hash chain, separate from the attempts', so changing or removing any but the last is
detected.
"""

from pathlib import Path

from sutro_check.energy.readings import Measurement
from sutro_check.errors import InputError
from sutro_check.evidence import chain, steps
from sutro_check.evidence.steps import Step

FOLDER = f"{chain.FOLDER}/measurements"
MAX_MEASUREMENTS = 1_000


def read(folder: Path) -> list[Step[Measurement]]:
    """Oldest first."""
    present = {f"{FOLDER}/{path.name}" for path in folder.glob(f"{FOLDER}/[!.]*.json")}
    if len(present) > MAX_MEASUREMENTS:
        raise InputError(f"{FOLDER} holds more than the limit of {MAX_MEASUREMENTS:,} files")
    names = [file_name(number + 1) for number in range(len(present))]
    for name in names:
        if name not in present:
            raise InputError(f"{name} is missing: measurements are numbered from 1, and all kept")
    stored = [steps.read(folder, name, Measurement) for name in names]
    chain.check_links(stored)
    return stored


def add(folder: Path, stored: list[Step[Measurement]], new: Measurement) -> Step[Measurement]:
    """Stores a measurement. The caller has held `chain.writing` since it read `stored`."""
    return steps.write(folder, file_name(len(stored) + 1), new, stored[-1] if stored else None)


def file_name(number: int) -> str:
    return f"{FOLDER}/{number}.json"
