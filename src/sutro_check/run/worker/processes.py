"""Finding, weighing and ending everything that this process has started."""

import contextlib
import ctypes
import os
import signal
import sys

import psutil

_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Keep descendants in this process's tree, even those that detach themselves as daemons."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def descendants() -> list[psutil.Process]:
    return psutil.Process().children(recursive=True)


def signal_all(processes: list[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with contextlib.suppress(ProcessLookupError):
            os.kill(process.pid, number)


def reap() -> dict[int, int]:
    """The exit code of each child that has ended, by process id; minus the signal, if killed."""
    codes = {}
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            codes[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    return codes


def kill_descendants() -> None:
    while alive := descendants():
        signal_all(alive, signal.SIGKILL)
        with contextlib.suppress(ChildProcessError):
            os.wait()
        reap()


def use_more_than(processes: list[psutil.Process], limit_bytes: float) -> bool:
    """Forks share pages, so resident sizes overstate. Exact shares are slow, and only confirm."""
    return (
        _total(processes, exact=False) > limit_bytes and _total(processes, exact=True) > limit_bytes
    )


def _total(processes: list[psutil.Process], exact: bool) -> int:
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            sizes = process.memory_full_info() if exact else process.memory_info()
            total += getattr(sizes, "pss", sizes.rss)
    return total
