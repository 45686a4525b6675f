"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer


def _positive(value: float | None) -> float | None:
    if value is not None and not 0 < value <= 10**6:
        raise typer.BadParameter("must be more than 0, and at most 1,000,000")
    return value


Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The entry's folder.")]
Entry = Annotated[
    Path,
    typer.Argument(metavar="ENTRY", help="The entry's folder, or for the A100 track FILE[:FUNC]."),
]
Entries = Annotated[
    list[Path],
    typer.Argument(
        metavar="ENTRY...",
        help="Folders, shipped entries' names, or for the A100 track FILE[:FUNC].",
    ),
]
PilotDraws = Annotated[
    int | None,
    typer.Option(
        min=1,
        max=100_000,
        metavar="N",
        help="How many pilot draws; default up to 440, or 15 s. A100 track: 64, or 60 s.",
    ),
]
TimeLimit = Annotated[
    float | None,
    typer.Option(
        metavar="SECONDS", callback=_positive, help="For one run, in place of the tier's."
    ),
]
MemoryLimit = Annotated[
    float | None,
    typer.Option(metavar="GIB", callback=_positive, help="For one run, in place of the tier's."),
]
NoSandbox = Annotated[
    bool, typer.Option("--no-sandbox", help="Run entries' code unconfined, with all your rights.")
]
Difficulty = Annotated[
    int | None,
    typer.Option(min=1, max=5, metavar="N", help="For the A100 track: the difficulty, 1 to 5."),
]
