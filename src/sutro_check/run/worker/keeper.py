"""The parent of one job: it enforces the limits on the job's processes, and ends them all."""

import contextlib
import os
import select
import signal
import socket
import time
from pathlib import Path

from sutro_check.base import wire
from sutro_check.run.limits import Limits
from sutro_check.run.sandbox.broker import Broker
from sutro_check.run.sandbox.confine import Sandbox
from sutro_check.run.worker import child, processes
from sutro_check.run.worker.messages import Ending, Fork, Order, TimeUsed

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


def keep(request: Fork, sandbox: Sandbox, judge: socket.socket, to_learner: socket.socket) -> None:
    processes.adopt_orphans()
    read_end, write_end = os.pipe()  # the write end stays open here, so reads never see its end
    try:
        learner, broker = sandbox.fork(Path(request.folder))
    except OSError as error:
        wire.send(judge, Ending(f"could not be started: {error}", "machine"))
        return
    if learner == 0:
        try:
            judge.close()
            os.close(read_end)
            os.dup2(write_end, 1)
            os.dup2(write_end, 2)
            child.serve(request, to_learner)
        finally:
            os._exit(0)
    printed = _Printed(read_end)
    try:
        ending = _watch(learner, judge, printed, broker, request.limits)
    finally:
        with contextlib.suppress(ProcessLookupError, ChildProcessError):
            os.killpg(learner, signal.SIGKILL)  # one stroke, which no fork can outrun
            os.waitpid(learner, 0)
        processes.kill_descendants()
        sandbox.clean_up(Path(request.folder))
    printed.drain()
    ending.printed = printed.tail.decode(errors="replace")
    # `to_learner` closes only when this process exits, so the judge finds the ending waiting.
    wire.send(judge, ending)


def _watch(
    learner: int, judge: socket.socket, printed: _Printed, broker: Broker | None, limits: Limits
) -> Ending:
    clock, next_check = processes.Clock(), time.monotonic() + _POLL_S
    watched = [judge.fileno(), printed.descriptor, *([broker.fileno()] if broker else [])]
    while True:
        ready, _, _ = select.select(watched, [], [], _POLL_S)
        if broker and broker.fileno() in ready:
            broker.answer()
        if printed.descriptor in ready:
            printed.drain()
        if (code := processes.reap().get(learner)) is not None:
            return _exit(code)
        if judge.fileno() in ready and not _obey(wire.receive(judge, Order), learner, judge, clock):
            return Ending(None)
        if printed.size > limits.printed_mib << 20:
            return Ending(f"printed more than the limit of {limits.printed_mib} MiB")
        if time.monotonic() >= next_check:
            tree = processes.descendants()
            if len(tree) > limits.processes:
                return Ending(f"started more than the limit of {limits.processes} processes")
            if processes.use_more_than(tree, limits.memory_gib * 2**30):
                limit = f"the memory limit of {limits.memory_gib:g} GiB (--memory-limit)"
                return Ending(f"used more than {limit}", "limit")
            clock.read(tree)
            next_check = time.monotonic() + _POLL_S


def _obey(order: Order, learner: int, judge: socket.socket, clock: processes.Clock) -> bool:
    """Returns whether the job goes on."""
    if isinstance(order, TimeUsed):
        clock.read(processes.descendants())
        wire.send(judge, clock.used_since(order.since))
        return True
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


def _exit(code: int) -> Ending:
    if code == -signal.SIGKILL:  # within its own memory limit, so the machine has too little
        return Ending("was killed, as happens when the machine runs out of memory", "machine")
    if code < 0:
        return Ending(f"was killed by signal {-code} ({signal.strsignal(-code)})")
    return Ending(f"exited with code {code} before it returned")
