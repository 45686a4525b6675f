"""The commands that judge entries, and show the verdicts."""

import itertools
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sutro_check.base import layout
from sutro_check.cli.options import Folder, Folders, MemoryLimit, PilotDraws, TimeLimit
from sutro_check.errors import InputError, LearnerError
from sutro_check.views.text import lines

if TYPE_CHECKING:
    from sutro_check.judge.result import Judgement, Result

SeedsFrom = Annotated[
    str | None,
    typer.Option(metavar="VALUE", help="Also require the target on seeds derived from VALUE."),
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
) -> None:
    """Judge entries. Nothing in them is changed."""
    from sutro_check.judge.result import as_json
    from sutro_check.views import junit as junit_view
    from sutro_check.views import summary as summary_view
    from sutro_check.views.terminal import show_judgement

    views = ((json_file, as_json), (junit, junit_view.render), (summary, summary_view.render))
    _require_outside(folders, json_file, junit, summary)
    judgements = _judge(folders, time_limit, memory_limit, seeds_from, require_gpu)
    results = [judgement.result for judgement in judgements]
    for path, render in views:
        _write(path, render(results))
    for result in results:
        show_judgement(result)
    _exit_for(results)


def report(
    folder: Folder,
    out: Annotated[Path, typer.Option(metavar="OUT", help="The folder to write, outside DIR.")],
    draws: PilotDraws = None,
    seeds_from: SeedsFrom = None,
    time_limit: TimeLimit = None,
    memory_limit: MemoryLimit = None,
) -> None:
    """Judge an entry, and write the files that a pull request needs."""
    from sutro_check.cli.progress import running
    from sutro_check.judge.pilot import sample_accuracy
    from sutro_check.views import report as report_view
    from sutro_check.views.facts import verdict

    _require_outside([folder], out)
    report_view.require_free(out)
    [judgement] = _judge([folder], time_limit, memory_limit, seeds_from)
    if judgement.result.accuracy:
        try:
            with running(folder, time_limit, memory_limit) as runner:
                judgement.result.pilot = sample_accuracy(runner, draws)
        except LearnerError as error:
            print(f"No chance of passing is given: {lines(str(error))[0]}", file=sys.stderr)
    print(f"Wrote {report_view.write(judgement, out)}; the verdict is {verdict(judgement.result)}")
    _exit_for([judgement.result])


def board(
    folders: Folders,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the ranking as Markdown.")
    ] = None,
    time_limit: TimeLimit = None,
    memory_limit: MemoryLimit = None,
) -> None:
    """Judge entries, and rank those that pass beside the published records."""
    from sutro_check.views import board as board_view

    _require_outside(folders, markdown)
    results = [judgement.result for judgement in _judge(folders, time_limit, memory_limit)]
    _write(markdown, board_view.render(results).encode())
    board_view.show(results)


def _judge(
    given: list[Path],
    time_limit: float | None,
    memory_limit: float | None,
    seeds_from: str | None = None,
    require_gpu: bool = False,
) -> list["Judgement"]:
    from sutro_check.cli.progress import bars
    from sutro_check.judge.gate import judge
    from sutro_check.run.limits import Allowance

    if seeds_from is not None and not seeds_from.strip():
        raise InputError("--seeds-from is empty, and an author could know the seeds that gives")
    folders = [layout.locate(folder) for folder in given]
    with bars(folders) as shown:
        return judge(
            folders, Allowance(time_limit, memory_limit), seeds_from, require_gpu, shown.update
        )


def _require_outside(folders: list[Path], *outputs: Path | None) -> None:
    for folder, output in itertools.product(folders, filter(None, outputs)):
        if output.resolve().is_relative_to(layout.locate(folder).resolve()):
            raise InputError(f"{output} must be outside the entry's folder, or it would change it")


def _write(path: Path | None, content: bytes) -> None:
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)  # in place: it may be a pipe, or CI's own file


def _exit_for(results: list["Result"]) -> None:
    verdicts = {result.verdict for result in results}
    raise typer.Exit(1 if "fail" in verdicts else 3 if "incomplete" in verdicts else 0)


COMMANDS = (gate, report, board)
