"""One pytest session's entries, and the outcome of each rule on each of them."""

import contextlib
import os
import socket
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest

from sutro_check.base import wire
from sutro_check.data.progress import DownloadBar
from sutro_check.errors import NotCheckedError
from sutro_check.judge.outcomes import outcome_of, skip
from sutro_check.judge.result import Judgement, Rule, Tick
from sutro_check.tracks import Track


@dataclass
class Entry:
    """An entry that the session judges."""

    folder: Path
    track: Track[Any]
    judgement: Judgement
    reported: dict[BaseException, str] = field(default_factory=dict)
    """Each fault so far, and the rule that reported it."""

    def stage_of(self, rule_file: Path) -> int | None:
        """When that file's rules run. None if they are not of this entry's track."""
        return next(
            (n for n, stage in enumerate(self.track.stages) if rule_file.match(stage)), None
        )


@dataclass(frozen=True)
class Check:
    """One rule, as it applies to one entry."""

    entry: Entry
    rule: Rule
    sentence: str
    """The first line of the rule's docstring."""

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """Record whatever the block raises as the rule's outcome.

        pytest then shows the message without our traceback. Fixtures and runs are shared, so
        several rules can meet the same exception object. The first reports it, and the others
        are blocked by it.
        """
        rule = self.rule
        try:
            yield
            return
        except (Exception, pytest.skip.Exception) as error:
            if not (ending := outcome_of(error)):
                rule.message = f"the suite itself failed, which is a bug in it: {error!r}"
                raise
            rule.outcome, rule.message = ending
            if isinstance(error, NotCheckedError):
                gpu = self.entry.judgement.result.implementations["gpu"]
                gpu.unchecked = gpu.unchecked or rule.message
            if rule.outcome in ("failed", "incomplete"):
                first = self.entry.reported.setdefault(error, rule.id)
                if first != rule.id:
                    rule.outcome, rule.message = "blocked", f"see {first}"
        if rule.outcome == "failed":
            pytest.fail(rule.message, pytrace=False)
        skip(rule.outcome, rule.message)

    def passed(self) -> None:
        self.rule.outcome, self.rule.message = "passed", self.sentence


class GateChannel:
    """The socket to `sutro-check gate`, when that command has started this pytest process."""

    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        DownloadBar.relay = self.progress
        threading.Thread(target=_exit_with_the_gate, daemon=True).start()

    def progress(self, what: str, done: int, total: int) -> None:
        wire.send(self._socket, Tick(what, done, total))

    def finish(self, judgement: Judgement) -> None:
        wire.send(self._socket, judgement)


def _exit_with_the_gate() -> None:
    """The gate holds the other end of stdin. When this process exits, its learners are ended."""
    os.read(0, 1)
    os._exit(pytest.ExitCode.INTERRUPTED)
