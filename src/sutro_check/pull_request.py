"""Gates the entries that a pull request changes. The workflow runs this from the base branch."""

import importlib.metadata
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer
from packaging.requirements import InvalidRequirement, Requirement

from sutro_check.base import layout
from sutro_check.errors import InputError
from sutro_check.judge.gate import judge
from sutro_check.judge.result import Result, Rule
from sutro_check.run.limits import Allowance
from sutro_check.submission import source
from sutro_check.views import summary
from sutro_check.views.terminal import show_judgement


def changed_entries(checkout: Path, base: str) -> list[Path]:
    """The folders in submissions/ that differ from the commit `base`, and still exist."""
    command = [
        "git",
        "diff",
        "--name-only",
        "--no-renames",
        "-z",
        base,
        "HEAD",
        "--",
        "submissions",
    ]
    git = subprocess.run(command, cwd=checkout, stdout=subprocess.PIPE)
    if git.returncode:
        raise typer.BadParameter(f"git can't compare {checkout} with {base}")
    paths = (Path(os.fsdecode(name)) for name in git.stdout.split(b"\0") if name)
    return sorted(f for f in {checkout.joinpath(*path.parts[:2]) for path in paths} if f.is_dir())


def missing_requirements(content: bytes) -> list[str]:
    """Those of a requirements.txt that are not installed. Options and URLs could run code."""
    missing = []
    for number, line in enumerate(content.decode("utf-8-sig", errors="replace").splitlines(), 1):
        if not (text := line.partition("#")[0].strip()):
            continue
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            requirement = None
        if requirement is None or requirement.url or text.endswith((".gz", ".zip", ".whl", ".tar")):
            raise InputError(f"requirements.txt, line {number}: give a package's name and version")
        if not _is_installed(requirement):
            missing.append(str(requirement))
    return missing


def _is_installed(requirement: Requirement) -> bool:
    try:
        version = importlib.metadata.version(requirement.name)
    except importlib.metadata.PackageNotFoundError:
        return False
    return not requirement.extras and requirement.specifier.contains(version, prereleases=True)


def _install(folder: Path, target: Path) -> None:
    """Wheels only, and away from the judge's own packages, which they could otherwise replace."""
    if wanted := missing_requirements(source.read(folder).get("requirements.txt", b"")):
        pin = target / "constraints.txt"  # a package's own NumPy must suit the suite's numba
        pin.write_text(f"numpy=={importlib.metadata.version('numpy')}")
        pip = [sys.executable, "-P", "-m", "pip", "install", "--only-binary=:all:", "--quiet"]
        done = subprocess.run(
            [*pip, f"--target={target}", f"--constraint={pin}", *wanted],
            cwd=target,
            capture_output=True,
        )
        if done.returncode:
            said = done.stderr.decode(errors="replace")[-2_000:]
            raise InputError(f"requirements.txt can't be installed from wheels:\n{said}")


def _judged(folder: Path, seeds_from: str | None, require_gpu: bool) -> Result:
    with tempfile.TemporaryDirectory() as packages:
        try:
            if folder.is_symlink():  # its files could then change with no change in submissions/
                raise InputError(f"{folder.name} is a link: put the folder itself in its place")
            _install(layout.locate(folder), Path(packages))
        except InputError as error:
            rule = Rule("entry_can_be_installed", "failed", str(error))
            return Result(folder.name, folder.name, "fail", rules=[rule])
        allowance = Allowance(packages=Path(packages))
        return judge([folder], allowance, seeds_from, require_gpu)[0].result


def main(
    checkout: Path,
    base: str,
    summary_file: Annotated[Path, typer.Option(envvar="GITHUB_STEP_SUMMARY")],
    output_file: Annotated[Path, typer.Option(envvar="GITHUB_OUTPUT")],
    seeds_from: Annotated[str | None, typer.Option(envvar="SEEDS_FROM")] = None,
    require_gpu: bool = False,
) -> None:
    """Fails unless each changed entry passes, or waits only for the GPU job."""
    results = []
    for folder in changed_entries(checkout, base):
        results.append(_judged(folder, seeds_from, require_gpu))
        show_judgement(results[-1])
    summary_file.write_bytes(summary.render(results) if results else b"No entry has changed.\n")
    waiting = [result for result in results if result.needs_gpu_job and not require_gpu]
    output_file.write_text(f"needs_gpu={'true' if waiting else 'false'}\n")
    raise typer.Exit(any(r.verdict != "pass" and r not in waiting for r in results))


if __name__ == "__main__":
    typer.run(main)
