"""The warm interpreter that jobs are forked from. Run as `python -m … CHANNEL_FD TEMP_FOLDER`."""

import contextlib
import gc
import importlib
import os
import shutil
import socket
import sys

from sutro_check.base import wire
from sutro_check.run.worker import keeper, processes
from sutro_check.run.worker.messages import Fork


def serve(channel: socket.socket) -> None:
    """Fork a keeper for each request, until the judge hangs up or dies."""
    while descriptors := socket.recv_fds(channel, 1, 2)[1]:
        to_learner, to_keeper = (socket.socket(fileno=number) for number in descriptors)
        request = wire.receive(channel, Fork)
        _preload(request.preload)
        processes.reap()
        if os.fork() == 0:
            try:
                channel.close()
                keeper.keep(request, to_keeper, to_learner)
            finally:
                os._exit(0)
        to_learner.close()
        to_keeper.close()


def _preload(libraries: list[str]) -> None:
    for name in libraries:
        with contextlib.suppress(Exception):  # the job that needs it will say what is wrong
            importlib.import_module(name)
    if "numba" in libraries:
        from numba.core.registry import cpu_target

        cpu_target.target_context.refresh()  # or each fork spends its first call on this
    gc.freeze()  # a collection in a fork would copy every page that it looks at


if __name__ == "__main__":
    processes.adopt_orphans()
    try:
        with contextlib.suppress(EOFError, ConnectionError):
            serve(socket.socket(fileno=int(sys.argv[1])))
    finally:
        processes.kill_descendants()
        shutil.rmtree(sys.argv[2], ignore_errors=True)
    os._exit(0)  # tearing down a preloaded library can take longer than the jobs did
