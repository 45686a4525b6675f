"""Whether a stored measurement is still about the code that would run today."""

import contextlib
import functools
from collections import defaultdict
from pathlib import Path

import sutro_check
from sutro_check.energy import checks
from sutro_check.energy.readings import Code, Measurement
from sutro_check.errors import InputError
from sutro_check.evidence import chain
from sutro_check.evidence.freeze import source_changes
from sutro_check.submission import source
from sutro_check.submission.folder import Submission

LIBRARIES = (
    *("kernels/**/*.py", "reference/**/*.py", "gridmodel/**/*.py"),
    *("keywords.py", "tiers.py"),
)
"""The parts of this package that entries import. Any of them can hold a kernel's constants."""


def why(measurement: Measurement, submission: Submission) -> str | None:
    """Why the measurement is stale, or None if it is not."""
    if not _is_todays_source(measurement.source_sha256, submission):
        return "the entry's source has changed since"
    for module, digest in measurement.code.kernel_sha256.items():
        if library_hashes().get(module) != digest:
            return f"{module} has changed since"
    timing = measurement.timing
    unsampled = timing and any(trial.sampled_net_w is None for trial in timing.every_trial)
    if unsampled and not checks.calibrated(measurement.card.name):
        return "it has no power readings, which this kind of card needs to check its counter"
    return None


def _is_todays_source(digest: str, submission: Submission) -> bool:
    """Whether a measurement's source hash is that of the entry's current source.

    Version 0.1 also hashed files that are not source, so its hash can differ. Its protocol lists
    each file, and they are compared one by one.
    """
    if digest == submission.source_sha256:
        return True
    with contextlib.suppress(InputError):  # another rule reports damaged evidence
        protocols = [attempt.record("protocol") for attempt in chain.read(submission.folder)]
        return any(
            source.one_hash(protocol.source_sha256) == digest
            and not source_changes(protocol, submission)
            for protocol in protocols
        )
    return False


def changed_kernel(earlier: Measurement, later: Measurement) -> str | None:
    """The name of a Triton kernel that compiled to different PTX in the two, if there is one.

    A run may compile only some of a kernel's variants, when an autotuner's choice is cached.
    """
    before, after = _variants(earlier.code), _variants(later.code)
    for name in sorted(before.keys() & after.keys()):
        if before[name] - after[name] and after[name] - before[name]:
            return name
    return None


@functools.cache
def library_hashes() -> dict[str, str]:
    """The hash of each module in `LIBRARIES`, by name. None of them is imported for this."""
    root, modules = Path(sutro_check.__file__).parent, {}
    for path in sorted(path for pattern in LIBRARIES for path in root.glob(pattern)):
        name = ".".join([sutro_check.__name__, *path.relative_to(root).with_suffix("").parts])
        modules[name.removesuffix(".__init__")] = path.read_bytes()
    return source.hashes(modules)


def _variants(code: Code) -> dict[str, set[str]]:
    digests = defaultdict(set)
    if code.ptx_stripped:
        for key, digest in code.ptx_sha256.items():
            digests[key.partition(":")[2].removesuffix(".ptx")].add(digest)
    return digests
