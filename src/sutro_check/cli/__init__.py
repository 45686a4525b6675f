"""The `sutro-check` command. Commands import what they need when run, so that help is quick."""

import os
import sys

import typer

from sutro_check.base import layout
from sutro_check.cli import streams
from sutro_check.errors import InputError, LearnerError, UnavailableError
from sutro_check.views.text import lines


def build() -> typer.Typer:
    from sutro_check.cli import author, grid, maintainer, measure

    app = typer.Typer(
        help="Judge entries to the MNIST energy challenge.\n\n"
        "Exit codes: 0 pass, 1 fail, 2 bad usage or unreadable input, 3 incomplete.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for command in (*author.COMMANDS, measure.measure, *maintainer.COMMANDS):
        app.command()(command)
    app.add_typer(grid.app, name="grid")
    return app


def main() -> None:
    streams.protect()
    # As NumPy is imported, OpenBLAS starts a thread for each core, and by default each spins for
    # about 0.1 s before it sleeps. This shortens the spin to 2**16 cycles, and changes no result.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    try:
        layout.require_whole_install()
        build()(prog_name="sutro-check")
    except LearnerError as error:
        _exit(1, str(error))
    except InputError as error:
        _exit(2, str(error))
    except UnavailableError as error:
        _exit(3, str(error))
    except OSError as error:  # a full disk, or a path that can't be used
        _exit(2, f"{error.filename}: {error.strerror}" if error.filename else str(error))


def _exit(code: int, message: str) -> None:
    print("sutro-check:", "\n  │ ".join(lines(message)), file=sys.stderr)
    sys.exit(code)
