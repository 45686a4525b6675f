"""An author's commands, in the order that they are used."""

import enum
import shlex
from typing import Annotated

import typer

from sutro_check.base import layout
from sutro_check.cli.options import Folder, MemoryLimit, PilotDraws, TimeLimit
from sutro_check.views.text import printable


class Step(enum.StrEnum):
    protocol = enum.auto()
    draws = enum.auto()
    predictions = enum.auto()
    accuracy = enum.auto()


def new(
    folder: Folder,
    shipped: Annotated[
        str | None, typer.Option("--from", metavar="NAME", help="Copy this shipped entry.")
    ] = None,
) -> None:
    """Start an entry that works, with fresh seeds."""
    from sutro_check.submission.new import create

    create(folder, shipped)
    name = printable(shlex.quote(str(folder)))
    print(f"Created {name}. Edit its learner.py and submission.toml, and then:")
    for command in ("pilot", "freeze", "gate"):
        print(f"  sutro-check {command} {name}")


def pilot(
    folder: Folder,
    draws: PilotDraws = None,
    time_limit: TimeLimit = None,
    memory_limit: MemoryLimit = None,
) -> None:
    """Try an entry on pilot seeds, never the declared ones."""
    from sutro_check.cli.progress import running
    from sutro_check.judge import pilot as piloting
    from sutro_check.views.terminal import show_pilot

    with running(folder, time_limit, memory_limit) as runner:
        result = piloting.pilot(runner, draws)
    show_pilot(result)


def freeze(
    folder: Folder,
    until: Annotated[Step, typer.Option(help="The last step to write.")] = Step.accuracy,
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
    if written and Step.accuracy in attempt.steps:
        outcome, target = attempt.record(Step.accuracy), runner.submission.manifest.accuracy_target
        verb = "meets" if outcome.meets_target else "MISSES"
        print(f"{outcome.accuracy} {verb} the target of {target}%")


COMMANDS = (new, pilot, freeze)
