"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer


def _positive(value: float | None) -> float | None:
    if value is not None and not 0 < value <= 10**6:
        raise typer.BadParameter("must be more than 0, and at most 1,000,000")
    return value


Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The entry's folder.")]
Folders = Annotated[
    list[Path],
    typer.Argument(metavar="DIR...", help="Entries' folders, or shipped entries' names."),
]
PilotDraws = Annotated[
    int | None,
    typer.Option(
        min=1, max=100_000, metavar="N", help="How many pilot draws; default up to 440, or 15 s."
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
