"""The commands that judge entries, and show the verdicts."""

import itertools
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sutro_check.base import layout
from sutro_check.cli import streams
from sutro_check.cli.options import Folder, Folders, MemoryLimit, PilotDraws, TimeLimit
from sutro_check.errors import InputError, LearnerError, UnavailableError
from sutro_check.views.text import lines

if TYPE_CHECKING:
    from sutro_check.judge.result import Judgement, Result
    from sutro_check.run.limits import Allowance

SeedsFrom = Annotated[
    str | None,
    typer.Option(metavar="VALUE", help="Derive the fresh draws and the probes from VALUE."),
]
NoSandbox = Annotated[
    bool, typer.Option("--no-sandbox", help="Run entries' code unconfined, with all your rights.")
]


def gate(
    folders: Folders,
    json_file: Annotated[
        Path | None, typer.Option("--json", metavar="FILE", help="Write the results as JSON.")
    ] = None,
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the rules as JUnit XML.")
    ] = None,
    summary: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the verdicts as Markdown.")
    ] = None,
    seeds_from: SeedsFrom = None,
    require_gpu: Annotated[
        bool, typer.Option("--require-gpu", help="GPU rules that can't run make it incomplete.")
    ] = False,
    time_limit: TimeLimit = None,
    memory_limit: MemoryLimit = None,
    no_sandbox: NoSandbox = False,
) -> None:
    """Judge entries. Nothing in them is changed."""
    from sutro_check.judge.result import as_json
    from sutro_check.views import junit as junit_view
    from sutro_check.views import summary as summary_view
    from sutro_check.views.terminal import show_judgement

    views = ((json_file, as_json), (junit, junit_view.render), (summary, summary_view.render))
    _require_outside(folders, json_file, junit, summary)
    allowance = _allowance(time_limit, memory_limit, no_sandbox)
    judgements = _judge(folders, allowance, seeds_from, require_gpu)
    results = [judgement.result for judgement in judgements]
    for path, render in views:
        if path:
            streams.write(path, render(results))
    for result in results:
        show_judgement(result)
    _exit_for(results)


def report(
    folder: Folder,
    out: Annotated[
        Path | None, typer.Option("--out", metavar="OUT", help="The folder to write; default DIR.")
    ] = None,
    draws: PilotDraws = None,
    seeds_from: SeedsFrom = None,
    time_limit: TimeLimit = None,
    memory_limit: MemoryLimit = None,
    no_sandbox: NoSandbox = False,
) -> None:
    """Judge an entry, and write the files that a pull request needs."""
    from sutro_check.cli.progress import running
    from sutro_check.judge.pilot import sample_accuracy
    from sutro_check.views import bundle
    from sutro_check.views.facts import verdict

    entry, out = layout.locate(folder), out or layout.writable(folder)
    bundle.require_free(entry, out)
    allowance = _allowance(time_limit, memory_limit, no_sandbox)
    [judgement] = _judge([folder], allowance, seeds_from)
    if judgement.result.accuracy:
        try:
            with running(folder, time_limit, memory_limit, allowance.sandbox) as runner:
                judgement.result.pilot = sample_accuracy(runner, draws)
        except (LearnerError, UnavailableError) as error:
            print(f"No chance of passing is given: {lines(str(error))[0]}", file=sys.stderr)
    written = bundle.write(judgement, entry, out)
    print(f"Wrote {written}; the verdict is {verdict(judgement.result)}")
    _exit_for([judgement.result])


def board(
    folders: Folders,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the ranking as Markdown.")
    ] = None,
    seeds_from: SeedsFrom = None,
    time_limit: TimeLimit = None,
    memory_limit: MemoryLimit = None,
    no_sandbox: NoSandbox = False,
) -> None:
    """Judge entries, and rank those that pass beside the published records."""
    from sutro_check.views import board as board_view

    _require_outside(folders, markdown)
    allowance = _allowance(time_limit, memory_limit, no_sandbox)
    results = [judgement.result for judgement in _judge(folders, allowance, seeds_from)]
    if markdown:
        streams.write(markdown, board_view.render(results).encode())
    board_view.show(results)


def _allowance(time_s: float | None, memory_gib: float | None, no_sandbox: bool) -> "Allowance":
    from sutro_check.run.limits import Allowance

    return Allowance(time_s, memory_gib, sandbox=not no_sandbox)


def _judge(
    given: list[Path], allowance: "Allowance", seeds_from: str | None, require_gpu: bool = False
) -> list["Judgement"]:
    from sutro_check.cli.progress import bars
    from sutro_check.judge.gate import judge

    if seeds_from is not None and not seeds_from.strip():
        raise InputError("--seeds-from is empty, and an author could know the seeds that gives")
    folders = [layout.locate(folder) for folder in given]
    with bars(folders) as shown:
        return judge(folders, allowance, seeds_from, require_gpu, shown.update)


def _require_outside(folders: list[Path], *outputs: Path | None) -> None:
    for folder, output in itertools.product(folders, filter(None, outputs)):
        if output.resolve().is_relative_to(layout.locate(folder).resolve()):
            raise InputError(f"{output} must be outside the entry's folder, or it would change it")
        if output.is_dir():
            raise InputError(f"{output} is a folder: give the name of a file")


def _exit_for(results: list["Result"]) -> None:
    verdicts = {result.verdict for result in results}
    raise typer.Exit(1 if "fail" in verdicts else 3 if "incomplete" in verdicts else 0)


COMMANDS = (gate, report, board)
