"""How a rule ends. It passes by returning, and has any other outcome by raising an exception."""

from typing import NoReturn

import pytest

from sutro_check.errors import InputError, LearnerError, NotCheckedError, UnavailableError
from sutro_check.judge.result import Outcome


class Undecided(pytest.skip.Exception):  # type: ignore[name-defined, misc]
    """A skip that carries the rule's outcome."""

    def __init__(self, outcome: Outcome, reason: str) -> None:
        super().__init__(f"{outcome}: {reason}")
        self.outcome, self.reason = outcome, reason


def skip(outcome: Outcome, reason: str) -> NoReturn:
    """End a rule that neither passes nor fails."""
    __tracebackhide__ = True
    raise Undecided(outcome, reason)


def outcome_of(error: BaseException) -> tuple[Outcome, str] | None:
    """The outcome and the message of a rule that raised `error`. None for a bug in the suite."""
    match error:
        case AssertionError():
            return "failed", str(error).partition("\nassert ")[0]  # pytest appends the expression
        case InputError() | LearnerError():
            return "failed", str(error)
        case NotCheckedError():
            return "not checked", str(error)
        case UnavailableError():
            return "incomplete", str(error)
        case Undecided():
            return error.outcome, error.reason
        case pytest.skip.Exception():
            return "incomplete", str(error)
    return None
