"""An entry's measurements on disk, and the code that each belongs to.

They are a chain of their own, so one can't be changed or taken from the middle unnoticed.
"""

import functools
from pathlib import Path

from sutro_check import kernels
from sutro_check.energy.readings import Measurement
from sutro_check.errors import InputError
from sutro_check.evidence import chain, steps
from sutro_check.evidence.steps import Step
from sutro_check.submission import source
from sutro_check.submission.folder import Submission

FOLDER = f"{chain.FOLDER}/measurements"
MAX_MEASUREMENTS = 1_000


def read(folder: Path) -> list[Step[Measurement]]:
    """Oldest first."""
    present = {f"{FOLDER}/{path.name}" for path in folder.glob(f"{FOLDER}/[!.]*.json")}
    if len(present) > MAX_MEASUREMENTS:
        raise InputError(f"{FOLDER} holds more than the limit of {MAX_MEASUREMENTS:,} files")
    names = [_name(number + 1) for number in range(len(present))]
    for name in names:
        if name not in present:
            raise InputError(f"{name} is missing: measurements are numbered from 1, and all kept")
    stored = [steps.read(folder, name, Measurement) for name in names]
    chain.check_links(stored)
    return stored


def add(folder: Path, stored: list[Step[Measurement]], new: Measurement) -> Step[Measurement]:
    """The caller holds `chain.writing`, and has since it read `stored`."""
    return steps.write(folder, _name(len(stored) + 1), new, stored[-1] if stored else None)


def why_stale(measurement: Measurement, submission: Submission) -> str | None:
    if measurement.source_sha256 != submission.source_sha256:
        return "the entry's source has changed since"
    for module, digest in measurement.code.kernel_sha256.items():
        if kernel_hashes().get(module) != digest:
            return f"{module} has changed since"
    return None


@functools.cache
def kernel_hashes() -> dict[str, str]:
    """Of this package's kernel modules, by name. None of them is imported for this."""
    root, modules = Path(kernels.__file__).parent, {}
    for path in sorted(root.rglob("*.py")):
        name = ".".join([kernels.__name__, *path.relative_to(root).with_suffix("").parts])
        modules[name.removesuffix(".__init__")] = path.read_bytes()
    return source.hashes(modules)


def _name(number: int) -> str:
    return f"{FOLDER}/{number}.json"
