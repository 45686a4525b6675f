"""The judge's handle on one running job: calls, the time limit, and whose fault a failure is."""

import contextlib
import errno
import os
import re
import selectors
import shutil
import socket
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from sutro_check.base import wire
from sutro_check.errors import LearnerError, LimitError, UnavailableError
from sutro_check.run.worker.messages import Call, Ending, Fault, Order, Reply, TimeUsed

SLOWEST_MACHINE = 4
"""A job that is kept waiting for a processor gets up to this many times its time limit."""
_KEEPER_PATIENCE_S = 60
_MESSAGE_CHARACTERS = 6_000
_FULL_BELOW_BYTES = 1 << 20
_ERRORS: dict[Fault, type[Exception]] = {
    "learner": LearnerError,
    "limit": LimitError,
    "machine": UnavailableError,
}
_OWN_FRAMES = re.compile(
    r'  File "[^"]*/keywords.py", line \d+ in call_with_params\n(  File .*\n)*'
)
"""The end of a stack dump, from where the worker called the learner."""
_REFUSAL = re.compile(r"PermissionError|Permission denied|Operation not permitted")
_SANDBOX_ALLOWS = (
    "In the sandbox a learner can read its own source, Python, installed packages and compilers. "
    "It can write only in its own folders (the working folder, HOME and TMPDIR), which are deleted "
    "after each run. It can't read MNIST or other files, use the network, or reach other processes"
)


class Job:
    """One fresh process with the submission's source, ready to run `tasks`."""

    def __init__(
        self,
        title: str,
        channels: tuple[socket.socket, socket.socket],
        folder: Path,
        time_s: float,
        sandboxed: bool,
    ) -> None:
        self.libraries: set[str] = set()
        """What it says that it has imported."""
        self.interrupted = False
        """Whether a call stopped short, and so may have left files half written."""
        self._title, self._folder, self._time_s = title, folder, time_s
        self._learner, self._keeper = channels
        self._sandboxed = sandboxed
        self._ending: Ending | None = None

    def call(self, task: Callable[..., Any], returns: Any, /, **arguments: Any) -> Any:
        """`task(learner, **arguments)` in the job's process, with its result checked for type."""
        self.interrupted = True
        try:
            reply = self._exchange(Call(f"{task.__module__}:{task.__name__}", arguments))
            self.libraries.update(reply.libraries)
            if not reply.fault:
                self.interrupted = False
                return msgspec.convert(reply.value, returns)
        except TimeoutError:
            cause = f"ran past the time limit of {self._time_s:g} s (--time-limit)"
            raise self._error("limit", cause, self.end("dump stack and end").printed) from None
        except (EOFError, ConnectionError):
            ending = self.end()
            raise self._error(ending.fault, ending.cause or "was ended", ending.printed) from None
        except (ValueError, msgspec.ValidationError) as error:
            raise self._error("learner", f"broke the worker's channel: {error}") from None
        if reply.fault == "machine":
            raise self._error(reply.fault, str(reply.value)[:_MESSAGE_CHARACTERS])
        detail = str(reply.value)
        if "CalledProcessError" in detail:  # the command printed its reason
            detail += self.end().printed
        failure = self._error(reply.fault, "failed", detail)
        self.interrupted = isinstance(failure, UnavailableError)
        raise failure

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Every process of the job is stopped meanwhile."""
        self._order("pause")
        try:
            yield
        finally:
            self._order("resume")

    def end(self, order: Order = "end") -> Ending:
        """Returns once no process of the job is left."""
        self._order(order)
        return self._ending or Ending(None, "machine")

    def _exchange(self, call: Call) -> Reply:
        self._learner.settimeout(SLOWEST_MACHINE * self._time_s + _KEEPER_PATIENCE_S)
        wire.send(self._learner, call)
        self._await_reply()
        deadline = time.monotonic() + self._time_s
        reply: Reply = wire.receive(self._learner, Reply, deadline)
        return reply

    def _await_reply(self) -> None:
        """Raises TimeoutError once the job has had its time. Waits for a processor don't count."""
        start, left_s = time.monotonic(), self._time_s
        with selectors.PollSelector() as selector:
            selector.register(self._learner, selectors.EVENT_READ)
            while not selector.select(left_s):
                used_s = self._order(TimeUsed(start))
                if used_s is None:
                    raise EOFError
                if used_s >= self._time_s:
                    raise TimeoutError
                if (waited_s := time.monotonic() - start) >= SLOWEST_MACHINE * self._time_s:
                    raise self._error(
                        "machine",
                        f"got only {used_s:.1f} s of processor time in {waited_s:.0f} s: run it "
                        "again when the machine is less busy, or raise --time-limit",
                    )
                left_s = self._time_s - used_s + 0.05

    def _order(self, order: Order) -> float | None:
        with contextlib.suppress(OSError):  # the keeper may have ended the job, and said why
            wire.send(self._keeper, order)
        try:
            deadline = time.monotonic() + _KEEPER_PATIENCE_S
            answer: Ending | float | None = wire.receive(
                self._keeper, Ending | float | None, deadline
            )
        except (EOFError, OSError):
            return None
        if isinstance(answer, Ending):
            self._ending = answer
            return None
        return answer

    def _error(self, fault: Fault, cause: str, detail: str = "") -> Exception:
        if fault == "learner" and self._disk_is_full(detail):
            return no_room(self._title, self._folder.parents[1], os.strerror(errno.ENOSPC))
        detail = _OWN_FRAMES.sub("", detail.replace(f"{self._folder}/source/", ""))
        detail = detail.strip()[-_MESSAGE_CHARACTERS:]
        if self._sandboxed and _REFUSAL.search(detail):
            detail += f"\n{_SANDBOX_ALLOWS}"
        separator = ":\n" if "\n" in detail else ": "
        return _ERRORS[fault](f"{self._title} {cause}{separator if detail else ''}{detail}")

    def _disk_is_full(self, detail: str) -> bool:
        """A compiler may report a full disk in any words, or delete its files as it gives up."""
        if any(os.strerror(number) in detail for number in (errno.ENOSPC, errno.EDQUOT)):
            return True
        return shutil.disk_usage(self._folder.parents[1]).free < _FULL_BELOW_BYTES


def no_room(title: str, folder: Path | str, reason: str | None) -> UnavailableError:
    return UnavailableError(
        f"{title} can't write its temporary files in {folder} ({reason}): free some space, or "
        "set TMPDIR to another folder"
    )
