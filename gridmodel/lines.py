"""Finding the line of the author's source that a builder or the tracer is working for."""

import inspect
import traceback
from functools import cache
from pathlib import PurePath

from sutro_check.errors import InputError


class LocatedInputError(InputError):
    """An `InputError` whose message starts with the author's file and line."""

    def __init__(self, line: str, reason: str) -> None:
        super().__init__(line, reason)
        self.line, self.reason = line, reason

    def __str__(self) -> str:
        return f"{self.line}: {self.reason}"


def author_line() -> str:
    """The innermost caller that is not one of our tools or NumPy, such as "learner.py:97"."""
    frame = inspect.currentframe()
    while frame is not None and _is_tool(frame.f_globals.get("__name__", "")):
        frame = frame.f_back
    return "" if frame is None else _name(frame.f_code.co_filename, frame.f_lineno)


def failing_line(error: BaseException) -> str:
    """The author's innermost line in an error's traceback."""
    found = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        if not _is_tool(frame.f_globals.get("__name__", "")):
            found = _name(frame.f_code.co_filename, line)
    return found


def fault(reason: str) -> LocatedInputError:
    """An error at the author's line that is running now."""
    return LocatedInputError(author_line(), reason)


@cache
def _is_tool(module: str) -> bool:
    """Whether to skip a module's frames. We skip the library's helpers, but not its learners."""
    match module.split("."):
        case ["sutro_check", "gridmodel", "learners", *_]:
            return False
        case ["sutro_check", "gridmodel", *_] | ["sutro_check", "reference", _]:
            return True
        case ["numpy" | "contextlib", *_]:
            return True
    return False


@cache
def _name(path: str, line: int) -> str:
    """ "file:line". It has no folder, so a program says nothing of the machine that built it."""
    return f"{PurePath(path).name}:{line}"
