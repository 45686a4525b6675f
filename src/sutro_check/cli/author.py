"""An author's commands, in the order that they are used."""

import enum
import shlex
from pathlib import Path
from typing import Annotated

import typer

from sutro_check.base import layout
from sutro_check.cli.options import Difficulty, Entry, Folder, MemoryLimit, PilotDraws, TimeLimit
from sutro_check.errors import InputError
from sutro_check.views.text import printable


class LastStep(enum.StrEnum):
    protocol = enum.auto()
    draws = enum.auto()
    predictions = enum.auto()
    accuracy = enum.auto()


def new(
    folder: Folder,
    shipped: Annotated[
        str | None, typer.Option("--from", metavar="NAME", help="Copy this shipped entry.")
    ] = None,
    difficulty: Difficulty = None,
) -> None:
    """Start an entry that works. With --difficulty, it is for the A100 track."""
    from sutro_check.a100 import new as a100
    from sutro_check.submission.new import create

    if difficulty and shipped:
        raise InputError("no shipped entry is for the A100 track: leave out --from")
    if difficulty:
        a100.create(folder, difficulty)
        files, commands = "submission.py, which passes difficulty 1", ["pilot", "gate"]
    else:
        create(folder, shipped)
        files, commands = "learner.py and submission.toml", ["pilot", "freeze", "gate"]
    name = printable(shlex.quote(str(folder)))
    print(f"Created {name}. Edit its {files}, and then:")
    for command in commands:
        print(f"  sutro-check {command} {name}")


def pilot(
    folder: Entry,
    difficulty: Difficulty = None,
    against: Annotated[
        Path | None,
        typer.Option(metavar="ENTRY", help="For the A100 track: compare on the same splits."),
    ] = None,
    draws: PilotDraws = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="NAME=VALUE",
            help="Replace a parameter. Several values, as in width=16,32, run side by side.",
        ),
    ] = None,
    time_limit: TimeLimit = None,
    memory_limit: MemoryLimit = None,
) -> None:
    """Try an entry on pilot seeds, never the declared ones."""
    from sutro_check.cli import a100
    from sutro_check.cli.progress import runner_for
    from sutro_check.judge import pilot as piloting
    from sutro_check.run.limits import Allowance
    from sutro_check.submission import settings
    from sutro_check.submission.folder import load
    from sutro_check.tracks import A100, track_of
    from sutro_check.views import pilot as view

    if track_of(folder) is A100:
        if assignments:
            raise InputError("the A100 track has no parameters: compare two files with --against")
        a100.pilot(folder, against, difficulty, draws, Allowance(time_limit, memory_limit))
        return
    if difficulty or against:
        layout.locate(folder)
        raise InputError("--difficulty and --against are for entries to the A100 track")
    pilots = {}
    variants = settings.variants(load(layout.locate(folder)), assignments or [])
    for setting, submission in variants.items():
        with runner_for(submission, Allowance(time_limit, memory_limit)) as runner:
            pilots[setting] = tried = piloting.pilot(runner, draws)
        if tried.result.pilot:  # the others get as many draws as the first had time for
            draws = len(tried.result.pilot.per_draw)
    if len(pilots) > 1:
        view.show_side_by_side(pilots)
    else:
        view.show(tried)
    for tried in pilots.values():
        if tried.error:
            raise tried.error


def freeze(
    folder: Folder,
    until: Annotated[LastStep, typer.Option(help="The last step to write.")] = LastStep.accuracy,
    again: Annotated[
        bool, typer.Option("--again", help="Start a new attempt, and keep the old one.")
    ] = False,
    time_limit: TimeLimit = None,
    memory_limit: MemoryLimit = None,
) -> None:
    """Write an entry's evidence, or finish writing it."""
    from sutro_check.cli.progress import running
    from sutro_check.evidence import freeze as freezing

    written: list[str] = []
    with running(layout.writable(folder), time_limit, memory_limit) as runner:
        attempt = freezing.freeze(runner, until, again, written.append)
    print("\n".join(f"Wrote {name}" for name in written) or "The evidence is already there.")
    if written and LastStep.accuracy in attempt.steps:
        outcome, target = (
            attempt.record(LastStep.accuracy),
            runner.submission.manifest.accuracy_target,
        )
        verb = "meets" if outcome.meets_target else "MISSES"
        print(f"{outcome.accuracy} {verb} the target of {target}%")


COMMANDS = (new, pilot, freeze)
