"""The commands that judge entries, and show the verdicts."""

import contextlib
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from sutro_check.base import layout
from sutro_check.cli import streams
from sutro_check.cli.options import (
    Difficulty,
    Entries,
    Entry,
    MemoryLimit,
    NoSandbox,
    PilotDraws,
    TimeLimit,
)
from sutro_check.errors import InputError, LearnerError, UnavailableError
from sutro_check.views.text import lines

if TYPE_CHECKING:
    from sutro_check.judge.result import Judgement, Result
    from sutro_check.run.limits import Allowance

SeedsFrom = Annotated[
    str | None,
    typer.Option(metavar="VALUE", help="Derive the fresh draws and the probes from VALUE."),
]
Runs = Annotated[
    int | None,
    typer.Option(
        min=1, max=100, metavar="N", help="For the A100 track: default 3 on a card, or else 1."
    ),
]


class _A100Options(NamedTuple):
    difficulty: int | None = None
    runs: int | None = None
    records: Path | None = None


def gate(
    folders: Entries,
    difficulty: Difficulty = None,
    runs: Runs = None,
    records: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For the A100 track: keep timed runs here.")
    ] = None,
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
    a100 = _A100Options(difficulty, runs, records)
    judgements = _judge(folders, allowance, seeds_from, a100, require_gpu)
    results = [judgement.result for judgement in judgements]
    for path, render in views:
        if path:
            streams.write(path, render(results))
    for result in results:
        show_judgement(result)
    _exit_for(results)


def report(
    folder: Entry,
    difficulty: Difficulty = None,
    runs: Runs = None,
    out: Annotated[
        Path | None,
        typer.Option("--out", metavar="OUT", help="The folder to write; default the entry's."),
    ] = None,
    draws: PilotDraws = None,
    seeds_from: SeedsFrom = None,
    time_limit: TimeLimit = None,
    memory_limit: MemoryLimit = None,
    no_sandbox: NoSandbox = False,
) -> None:
    """Judge an entry, and write the files that a pull request needs."""
    from sutro_check.tracks import A100, track_of
    from sutro_check.views.facts import verdict

    write = _report_a100 if track_of(folder) is A100 else _report_energy
    allowance, a100 = (
        _allowance(time_limit, memory_limit, no_sandbox),
        _A100Options(difficulty, runs),
    )
    result, written = write(folder, out, draws, allowance, seeds_from, a100)
    print(f"Wrote {written}; the verdict is {verdict(result)}")
    _exit_for([result])


def _report_energy(
    folder: Path,
    out: Path | None,
    draws: int | None,
    allowance: "Allowance",
    seeds_from: str | None,
    a100: _A100Options,
) -> tuple["Result", Path]:
    from sutro_check.cli.progress import runner_for
    from sutro_check.judge.pilot import sample_accuracy
    from sutro_check.submission.folder import load
    from sutro_check.views import bundle

    entry, out = layout.locate(folder), out or layout.writable(folder)
    bundle.require_free(entry, out)
    [judgement] = _judge([folder], allowance, seeds_from, a100)
    if judgement.result.accuracy:
        with _unless_the_pilot_fails(), runner_for(load(entry), allowance) as runner:
            judgement.result.pilot = sample_accuracy(runner, draws)
    return judgement.result, bundle.write(judgement, entry, out)


def _report_a100(
    given: Path,
    out: Path | None,
    draws: int | None,
    allowance: "Allowance",
    seeds_from: str | None,
    a100: _A100Options,
) -> tuple["Result", Path]:
    from sutro_check.a100.entry import load
    from sutro_check.a100.records import OURS
    from sutro_check.cli.a100 import sample_of
    from sutro_check.views import bundle

    entry, sample = load(given, a100.difficulty), None
    folder, out = entry.path.parent, out or entry.path.parent
    bundle.require_free(folder, out)
    a100 = a100._replace(records=out / "evidence" / OURS)
    result = _judge([given], allowance, seeds_from, a100)[0].result
    if result.accuracy:
        with _unless_the_pilot_fails():
            sample = sample_of(entry, draws, allowance)
            result.pilot = sample.accuracy
    return result, bundle.write_a100(result, sample, folder, out)


@contextlib.contextmanager
def _unless_the_pilot_fails() -> Iterator[None]:
    try:
        yield
    except (LearnerError, UnavailableError) as error:
        print(f"No chance of passing is given: {lines(str(error))[0]}", file=sys.stderr)


def board(
    folders: Entries,
    difficulty: Difficulty = None,
    runs: Runs = None,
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
    judgements = _judge(folders, allowance, seeds_from, _A100Options(difficulty, runs))
    results = [judgement.result for judgement in judgements]
    if markdown:
        streams.write(markdown, board_view.render(results).encode())
    board_view.show(results)


def _allowance(time_s: float | None, memory_gib: float | None, no_sandbox: bool) -> "Allowance":
    from sutro_check.run.limits import Allowance

    return Allowance(time_s, memory_gib, sandbox=not no_sandbox)


def _judge(
    given: list[Path],
    allowance: "Allowance",
    seeds_from: str | None,
    a100: _A100Options,
    require_gpu: bool = False,
) -> list["Judgement"]:
    from sutro_check import tracks
    from sutro_check.a100 import entry
    from sutro_check.cli.progress import bars
    from sutro_check.judge.gate import judge

    if seeds_from is not None and not seeds_from.strip():
        raise InputError("--seeds-from is empty, and an author could know the seeds that gives")
    parts = [(whole, part) for whole in given for part in entry.separately(whole, a100.difficulty)]
    folders = [tracks.locate(part) for _, part in parts]
    # What the command leaves unclear about such an entry is bad usage, and no verdict.
    loaded = [entry.load(f, a100.difficulty) for f in folders if tracks.track_of(f) is tracks.A100]
    if any(a100) and not loaded:
        raise InputError("--difficulty, --runs and --records are for entries to the A100 track")
    with bars(folders) as shown:
        judged = judge(folders, allowance, seeds_from, require_gpu, shown.update, a100._asdict())
    for (whole, part), judgement in zip(parts, judged, strict=True):
        if part != whole:  # many folders have a ladder_d3.py
            judgement.result.name = f"{whole.resolve().name}/{part.name}"
    return judged


def _require_outside(folders: list[Path], *outputs: Path | None) -> None:
    from sutro_check.tracks import locate
    from sutro_check.tracks.a100 import path_and_function

    for folder, output in itertools.product(folders, filter(None, outputs)):
        place, _ = path_and_function(folder if folder.is_dir() else locate(folder))
        if output.resolve().is_relative_to(place.resolve()):
            raise InputError(f"{output} must be outside the entry's folder, or it would change it")
        if output.is_dir():
            raise InputError(f"{output} is a folder: give the name of a file")


def _exit_for(results: list["Result"]) -> None:
    verdicts = {result.verdict for result in results}
    raise typer.Exit(1 if "fail" in verdicts else 3 if "incomplete" in verdicts else 0)


COMMANDS = (gate, report, board)
