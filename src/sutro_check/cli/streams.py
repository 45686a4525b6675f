"""Where the commands' output goes. A reader who leaves early costs no verdict and no file."""

import contextlib
import io
import os
import sys
from pathlib import Path
from typing import Any

from sutro_check.base.files import can_write_in, write_atomically


class _Unread(io.FileIO):
    """Drops what is written once the reader has gone, as `head` does after ten lines."""

    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except BrokenPipeError:
            return len(content)


def protect() -> None:
    """Let stdout and stderr take any text, even if they are closed now or later."""
    # A closed standard descriptor would be given to the next file that is opened.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(
            io.BufferedWriter(_Unread(descriptor, "w", closefd=False)),
            encoding=getattr(stream, "encoding", None),
            errors="backslashreplace",
            line_buffering=True,
        )
        for descriptor, stream in ((1, sys.stdout), (2, sys.stderr))
    )


def write(path: Path, content: bytes) -> None:
    """Write a file that the user named: atomically, unless it can't be replaced."""
    if _is_stream(path):
        with contextlib.suppress(BrokenPipeError), path.open("ab") as stream:
            stream.write(content)
    elif path.exists() and not can_write_in(path.resolve().parent):
        path.write_bytes(content)
    else:
        write_atomically(path.resolve(), content)


def _is_stream(path: Path) -> bool:
    """Whether others may be writing to it too: a pipe, a descriptor, or CI's own summary."""
    return (
        (path.exists() and not path.is_file())
        or str(path).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))
        or str(path) == os.environ.get("GITHUB_STEP_SUMMARY")
    )
