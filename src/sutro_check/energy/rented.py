"""Runs `sutro-check measure` on an A100 rented from Modal, and brings its readings back."""

import importlib.metadata
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from packaging.requirements import Requirement

import sutro_check
from sutro_check.base.files import write_atomically
from sutro_check.energy import store
from sutro_check.energy.errors import NotMeasuredError
from sutro_check.energy.readings import Measurement
from sutro_check.errors import InputError, LearnerError, UnavailableError
from sutro_check.evidence.steps import Step
from sutro_check.submission import requirements, source
from sutro_check.submission.folder import Submission

GPU = "A100-40GB"
"""The kind of card that the H32 report used."""
TIME_LIMIT_S = 1_800
_ROOT = "/root"
"""Modal puts this folder on the container's PYTHONPATH."""
_ERRORS = {1: LearnerError, 2: InputError}


def measure(
    submission: Submission, stored: list[Step[Measurement]], options: list[str]
) -> Step[Measurement]:
    """Add one measurement after `stored`. The caller holds `chain.writing`."""
    name = store.file_name(len(stored) + 1)
    packages = [*map(str, requirements.check(submission.files))]
    with tempfile.TemporaryDirectory() as scratch:
        entry = _stage(submission, stored, Path(scratch))
        status, printed, content = _call(Path(scratch), packages, name, options)
        if content is None:
            raise _ERRORS.get(status, UnavailableError)(f"on Modal:\n{printed}")
        # The file is read in the copy first, so that a damaged one never joins the evidence.
        write_atomically(entry / name, content)
        step = store.read(entry)[-1]
    write_atomically(submission.folder / name, content)
    return step


def in_the_container(entry: str, name: str, options: list[str]) -> tuple[int, str, bytes | None]:
    """Returns the command's exit status, the end of its errors, and the file if it wrote one."""
    command = [sys.executable, "-P", "-m", "sutro_check", "measure", entry, *options]
    command.append("--no-sandbox")  # the container is the sandbox, and is used only once
    done = subprocess.run(command, stderr=subprocess.PIPE, text=True, errors="replace")
    file = Path(entry, name)
    return done.returncode, done.stderr[-6_000:], file.read_bytes() if file.exists() else None


def _stage(submission: Submission, stored: list[Step[Measurement]], root: Path) -> Path:
    """Copy what is uploaded: this package, the entry's source and its earlier measurements."""
    package = Path(sutro_check.__file__).parent
    shutil.copytree(
        package, root / package.name, ignore=shutil.ignore_patterns("__pycache__", ".*")
    )
    version = importlib.metadata.version("sutro-check")  # which each measurement records
    metadata = f"Metadata-Version: 2.1\nName: sutro-check\nVersion: {version}\n"
    source.write({f"sutro_check-{version}.dist-info/METADATA": metadata.encode()}, root)
    earlier = {step.name: (submission.folder / step.name).read_bytes() for step in stored}
    source.write(submission.files | earlier, root / "entry")
    return root / "entry"


def _call(
    root: Path, packages: list[str], name: str, options: list[str]
) -> tuple[int, str, bytes | None]:
    try:
        import modal
    except ModuleNotFoundError:
        raise NotMeasuredError(
            "install sutro-check with its `modal` extra, and run `modal setup`"
        ) from None
    image = modal.Image.debian_slim().pip_install(_requirements())
    if packages:  # building one from source would run its code outside the restricted container
        image = image.pip_install(packages, extra_options="--only-binary=:all:")
    app = modal.App("sutro-check")
    function = app.function(
        image=image.add_local_dir(root, _ROOT),
        gpu=GPU,
        timeout=TIME_LIMIT_S,
        include_source=False,
        single_use_containers=True,
        # The container runs the entry's code, so it gets no hold on the account or on this process.
        restrict_modal_access=True,
        allow_pickle=False,
    )(in_the_container)
    try:
        with modal.enable_output(), app.run():
            status, printed, content = function.remote(f"{_ROOT}/entry", name, options)
    except modal.Error as error:
        raise NotMeasuredError(f"Modal answers: {error}") from None
    return status, printed, content


def _requirements() -> list[str]:
    """What `pip install 'sutro-check[gpu]'` would add to the package itself."""
    every = map(Requirement, importlib.metadata.requires("sutro-check") or [])
    needed = (each for each in every if not each.marker or each.marker.evaluate({"extra": "gpu"}))
    return [f"{each.name}{each.specifier}" for each in needed]
