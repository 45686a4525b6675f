"""The parent of one job: it enforces the limits on the job's processes, and ends them all."""

import contextlib
import os
import select
import signal
import socket
import time

from sutro_check.base import wire
from sutro_check.run.limits import Limits
from sutro_check.run.worker import child, processes
from sutro_check.run.worker.messages import Ending, Fork, Order

_POLL_S = 0.05
_KEPT_BYTES = 4_000


class _Printed:
    """Drains the job's stdout and stderr, counting them and keeping their end."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor, self.size, self.tail = descriptor, 0, b""
        os.set_blocking(descriptor, False)

    def drain(self) -> None:
        with contextlib.suppress(BlockingIOError):
            chunk = os.read(self.descriptor, 1 << 20)
            self.size += len(chunk)
            self.tail = (self.tail + chunk)[-_KEPT_BYTES:]


def keep(request: Fork, judge: socket.socket, to_learner: socket.socket) -> None:
    processes.adopt_orphans()
    read_end, write_end = os.pipe()  # the write end stays open here, so reads never see its end
    if (learner := os.fork()) == 0:
        try:
            judge.close()
            os.close(read_end)
            os.setpgid(0, 0)
            os.dup2(write_end, 1)
            os.dup2(write_end, 2)
            child.serve(request, to_learner)
        finally:
            os._exit(0)
    printed = _Printed(read_end)
    try:
        cause = _watch(learner, judge, printed, request.limits)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(learner, signal.SIGKILL)  # one stroke, which no fork can outrun
        processes.kill_descendants()
    printed.drain()
    # `to_learner` closes only when this process exits, so the judge finds the ending waiting.
    wire.send(judge, Ending(cause, printed.tail.decode(errors="replace")))


def _watch(learner: int, judge: socket.socket, printed: _Printed, limits: Limits) -> str | None:
    next_check = time.monotonic() + _POLL_S
    while True:
        ready, _, _ = select.select([judge.fileno(), printed.descriptor], [], [], _POLL_S)
        printed.drain()
        if (code := processes.reap().get(learner)) is not None:
            return _exit_cause(code)
        if judge.fileno() in ready and not _obey(wire.receive(judge, Order), learner, judge):
            return None
        if printed.size > limits.printed_mib << 20:
            return f"printed more than the limit of {limits.printed_mib} MiB"
        if time.monotonic() >= next_check:
            if cause := _excess(limits):
                return cause
            next_check = time.monotonic() + _POLL_S


def _obey(order: Order, learner: int, judge: socket.socket) -> bool:
    """Returns whether the job goes on."""
    if order in ("pause", "resume"):
        number = signal.SIGSTOP if order == "pause" else signal.SIGCONT
        os.killpg(learner, number)
        processes.signal_all(processes.descendants(), number)
        wire.send(judge, None)
        return True
    if order == "dump stack and end":
        os.kill(learner, child.DUMP_SIGNAL)
        time.sleep(0.2)
    return False


def _excess(limits: Limits) -> str | None:
    tree = processes.descendants()
    if len(tree) > limits.processes:
        return f"started more than the limit of {limits.processes} processes"
    if processes.use_more_than(tree, limits.memory_gib * 2**30):
        return f"used more than the memory limit of {limits.memory_gib:g} GiB (--memory-limit)"
    return None


def _exit_cause(code: int) -> str:
    if code < 0:
        return f"was killed by signal {-code} ({signal.strsignal(-code)})"
    return f"exited with code {code} before it returned"
