"""The warm interpreter that jobs are forked from. Run as `python -m … CHANNEL_FD TEMP_FOLDER`."""

import contextlib
import os
import socket
import sys
from pathlib import Path

from sutro_check.base import wire
from sutro_check.base.files import remove_folder
from sutro_check.run.sandbox import confine
from sutro_check.run.worker import keeper, preload, processes
from sutro_check.run.worker.messages import Fork, Start


def serve(channel: socket.socket, folder: Path) -> None:
    """Fork a keeper for each request, until the judge hangs up or dies."""
    sandbox = _sandbox(wire.receive(channel, Start), folder)
    wire.send(channel, sandbox.mechanisms)
    while descriptors := socket.recv_fds(channel, 1, 2)[1]:
        to_learner, to_keeper = (socket.socket(fileno=number) for number in descriptors)
        request = wire.receive(channel, Fork)
        preload.load(request.preload)
        processes.reap()
        if os.fork() == 0:
            try:
                channel.close()
                keeper.keep(request, sandbox, to_keeper, to_learner)
            finally:
                os._exit(0)
        to_learner.close()
        to_keeper.close()


def _sandbox(start: Start, folder: Path) -> confine.Sandbox:
    if not start.sandbox:
        return confine.Sandbox()
    data, hidden, readable = ([*map(Path, p)] for p in (start.data, start.hidden, start.readable))
    return confine.choose(data, hidden, readable, folder)


if __name__ == "__main__":
    processes.adopt_orphans()
    try:
        with contextlib.suppress(EOFError, ConnectionError):
            serve(socket.socket(fileno=int(sys.argv[1])), Path(sys.argv[2]))
    finally:
        processes.kill_descendants()
        remove_folder(Path(sys.argv[2]))
    os._exit(0)  # tearing down a preloaded library can take longer than the jobs did
