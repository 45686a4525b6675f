"""Gates the entries that a pull request changes. The workflow runs this from a trusted suite."""

import contextlib
import fnmatch
import os
import re
import secrets
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from sutro_check.a100.entry import separately
from sutro_check.cli import streams
from sutro_check.cli.options import NoSandbox
from sutro_check.errors import InputError, UnavailableError
from sutro_check.judge.gate import judge
from sutro_check.judge.result import Result, Rule, verdict_of
from sutro_check.run.limits import Allowance
from sutro_check.submission import manifest, requirements, source
from sutro_check.tracks import A100, ENERGY, track_of
from sutro_check.views import summary
from sutro_check.views.terminal import show_judgement


def changed_folders(checkout: Path, base: str) -> list[Path]:
    """The entries, and the folders that should be entries, that differ from the commit `base`.

    The paths are relative to `checkout`. A folder that was deleted is not among them.
    """
    names = _git(checkout, "diff", "--name-only", "--no-renames", "-z", base, "HEAD", "--")
    paths = (Path(os.fsdecode(name)) for name in names.split(b"\0") if name)
    return sorted({folder for path in paths for folder in _folders_of(checkout, path)})


def _folders_of(checkout: Path, path: Path) -> Iterator[Path]:
    """Each entry that holds a changed file or, failing that, the folder that should be one.

    An entry with no manifest, as in the A100 track, is known by lying in a `submissions` folder.
    """
    around = [folder for folder in (path, *path.parents) if (checkout / folder).is_dir()]
    if entries := [folder for folder in around if ENERGY.holds(checkout / folder)]:
        yield from entries
    else:
        lost_its_manifest = path.parent if path.name == manifest.FILE_NAME else None
        yield from (f for f in around if f.parent.name == "submissions" or f == lost_its_manifest)


def _git(checkout: Path, *arguments: str) -> bytes:
    done = subprocess.run(["git", "-C", checkout, *arguments], capture_output=True)
    if done.returncode:
        raise typer.BadParameter(f"git {arguments[0]}: {done.stderr.decode(errors='replace')}")
    return done.stdout


def _source(folder: Path) -> dict[str, bytes]:
    """The entry's source files. Empty if they can't be read, which a rule will then report."""
    with contextlib.suppress(InputError, OSError):
        return source.read(folder)
    return {}


def may_need_torch(folder: Path) -> bool:
    """Whether judging the entry may need torch and Triton. It reads the source, and runs none."""
    if track_of(folder) is A100 or separately(folder) != [folder]:
        return True  # its function is given tensors, even if its source never says so
    python = (content for name, content in _source(folder).items() if name.endswith(".py"))
    return any(re.search(rb"\b(gpu|torch|triton)\b", content) for content in python)


def _judged(folder: Path, allowance: Allowance, seeds_from: str, require_gpu: bool) -> Result:
    with tempfile.TemporaryDirectory() as packages:
        if obstacle := _prepare(folder, Path(packages)):
            result = Result(folder.name, folder.name, rules=[obstacle])
            result.verdict = verdict_of(result, require_gpu)
            return result
        allowance = replace(allowance, packages=Path(packages))
        return judge([folder], allowance, seeds_from, require_gpu)[0].result


def _prepare(folder: Path, packages: Path) -> Rule | None:
    """Install the entry's requirements. Returns what keeps the gate from judging it, if any."""
    if folder != folder.resolve():  # its files could then change with no change in the folder
        message = f"{folder.name} is a link: put the folder itself in its place"
        return Rule("folder_is_an_entry", "failed", message)
    if not track_of(folder):
        message = f"{folder.name} has changed, but has no {manifest.FILE_NAME}: nothing was checked"
        message += f". An entry to the A100 track has a {A100.entry_file}"
        return Rule("folder_is_an_entry", "failed", message)
    try:
        if ENERGY.holds(folder):  # upstream installs nothing for an entry to the A100 track
            requirements.install(_source(folder), packages)
    except InputError as error:
        return Rule("entry_can_be_installed", "failed", str(error))
    except UnavailableError as error:
        return Rule("entry_can_be_installed", "incomplete", str(error))
    return None


@contextlib.contextmanager
def _no_workflow_commands() -> Iterator[None]:
    """Switches off GitHub's workflow commands, so that an entry's printed name can't inject one."""
    token = secrets.token_hex(16)
    print(f"::stop-commands::{token}", flush=True)
    yield
    print(f"::{token}::", flush=True)


def _matches(folder: Path, patterns: Sequence[str]) -> bool:
    return any(fnmatch.fnmatchcase(f"{folder}/", f"{each.rstrip('/')}/*") for each in patterns)


def main(
    checkout: Path,
    base: str,
    summary_file: Annotated[Path, typer.Option(envvar="GITHUB_STEP_SUMMARY")],
    output_file: Annotated[Path, typer.Option(envvar="GITHUB_OUTPUT")],
    seeds_from: Annotated[
        str, typer.Option(envvar="SEEDS_FROM", help="Default: the commit that is checked out.")
    ] = "",
    skip: Annotated[
        str, typer.Option(envvar="SUTRO_SKIP", help="Folders not to judge, a pattern a line.")
    ] = "",
    survey: Annotated[
        bool, typer.Option("--survey", help="Judge nothing: only say whether torch is needed.")
    ] = False,
    gpu_runner: Annotated[
        bool,
        typer.Option(
            "--gpu-runner",
            envvar="SUTRO_GPU_RUNNER",
            help="A GPU job follows, and every entry with a `gpu` needs it.",
        ),
    ] = False,
    require_gpu: bool = False,
    no_sandbox: NoSandbox = False,
) -> None:
    """Fails unless each changed entry passes, or waits only for the GPU job."""
    checkout, changed = checkout.resolve(), changed_folders(checkout, base)
    patterns = [line.strip() for line in skip.splitlines() if line.strip()]
    skipped = [folder for folder in changed if _matches(folder, patterns)]
    folders = [folder for folder in changed if folder not in skipped]
    if survey:
        needed = any(may_need_torch(checkout / folder) for folder in folders)
        streams.write(output_file, f"needs_torch={str(needed).lower()}\n".encode())
        return

    seeds_from = seeds_from.strip() or _git(checkout, "rev-parse", "HEAD").decode().strip()
    allowance, results = Allowance(sandbox=not no_sandbox), []
    for entry in (part for folder in folders for part in separately(checkout / folder)):
        results.append(_judged(entry, allowance, seeds_from, require_gpu))
        results[-1].folder = str(entry.relative_to(checkout))
        with _no_workflow_commands():
            show_judgement(results[-1])
    streams.write(summary_file, summary.render(results, skipped))
    waiting = [result for result in results if result.needs_gpu_job and not require_gpu]
    has_gpu = any("gpu" in result.implementations for result in results)
    needs_gpu = bool(waiting) or (gpu_runner and has_gpu and not require_gpu)
    streams.write(output_file, f"needs_gpu={str(needs_gpu).lower()}\n".encode())
    raise typer.Exit(any(r.verdict != "pass" and r not in waiting for r in results))


if __name__ == "__main__":
    streams.protect()
    typer.run(main)
