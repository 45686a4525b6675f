"""A submission folder, read once."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sutro_check.data.draws import Draw
from sutro_check.errors import InputError
from sutro_check.submission import manifest, source
from sutro_check.submission.manifest import Manifest
from sutro_check.tracks import ENERGY

LEARNER = "learner.py"
PROGRAM_FILES = ("program.spatial.json", "program.spatial.json.gz", "program.parallel.npz")


@dataclass(frozen=True)
class Submission:
    folder: Path
    manifest: Manifest
    files: dict[str, bytes]

    @cached_property
    def file_hashes(self) -> dict[str, str]:
        return source.hashes(self.files)

    @cached_property
    def source_sha256(self) -> str:
        return source.one_hash(self.file_hashes)

    @cached_property
    def draws(self) -> list[Draw]:
        """The declared draws."""
        manifest.check_seeds(self.manifest)
        return ENERGY.draws(self.manifest.tier, self.manifest.seeds)


def load(folder: Path) -> Submission:
    try:
        files = source.read(folder)
    except OSError as error:
        raise InputError(f"{error.filename} can't be read: {error.strerror}") from None
    if manifest.FILE_NAME not in files:
        raise InputError(f"{folder} has no {manifest.FILE_NAME}")
    return Submission(folder, manifest.parse(files[manifest.FILE_NAME]), files)
