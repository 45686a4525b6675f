"""Finding, weighing and ending everything that this process has started."""

import bisect
import contextlib
import ctypes
import os
import signal
import sys
import time
from pathlib import Path

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_NOT_ASLEEP = (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)


class Clock:
    """The time that a job has used: its processor time, and the time that it chose to sleep.

    What is left of the wall time, it spent waiting for a processor or a disk.
    """

    def __init__(self) -> None:
        self._times, self._used_s = [time.monotonic()], [0.0]
        self._processor_s = 0.0

    def read(self, tree: list[psutil.Process]) -> None:
        now = time.monotonic()
        processor_s = sum(os.times()[2:4])  # of the orphans that ended in this process's care
        for process in tree:
            with contextlib.suppress(psutil.Error):
                processor_s += sum(process.cpu_times()[:4])  # with its children that have ended
        worked_s = max(processor_s - self._processor_s, 0)
        used_s = worked_s if worked_s or any(map(_wants_to_run, tree)) else now - self._times[-1]
        self._processor_s = processor_s
        self._times.append(now)
        self._used_s.append(self._used_s[-1] + used_s)

    def used_since(self, moment: float) -> float:
        before = max(bisect.bisect(self._times, moment) - 1, 0)
        return self._used_s[-1] - self._used_s[before]


def _wants_to_run(process: psutil.Process) -> bool:
    """A process has the status of its main thread, which may be waiting for the others."""
    with contextlib.suppress(psutil.Error):
        ids = [each.id for each in process.threads()] if sys.platform == "linux" else [process.pid]
        return any(psutil.Process(thread).status() in _NOT_ASLEEP for thread in ids)
    return False


def adopt_orphans() -> None:
    """Keep descendants in this process's tree, even those that detach themselves as daemons."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def descendants() -> list[psutil.Process]:
    """psutil reads about every process on the machine, which would take a tenth of a processor."""
    if not Path(f"/proc/self/task/{os.getpid()}/children").exists():
        return psutil.Process().children(recursive=True)
    found, waiting = [], _children(os.getpid())
    while waiting:
        with contextlib.suppress(psutil.Error):
            found.append(psutil.Process(waiting.pop()))
            waiting += _children(found[-1].pid)
    return found


def _children(process: int) -> list[int]:
    children: list[int] = []
    with contextlib.suppress(OSError):  # the process, or a thread of it, may end meanwhile
        for thread in Path(f"/proc/{process}/task").iterdir():
            with contextlib.suppress(OSError):
                children += map(int, (thread / "children").read_bytes().split())
    return children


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
    while _has_children():
        signal_all(descendants(), signal.SIGKILL)
        os.wait()
        reap()


def _has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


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
