"""Run a plan through the real launcher, on CPU tensors, in Triton's interpreter.

Triton chooses between compiling and interpreting when it is imported, so the interpreter lives in
a child process. It checks a kernel's logic. It sees neither fusion nor a missing barrier.
"""

import atexit
import functools
import importlib.util
import os
import pkgutil
import subprocess
import sys
from multiprocessing.connection import Connection, Pipe
from multiprocessing.reduction import ForkingPickler

from triton import JITFunction

from sutro_check.base.arrays import Array, Outputs
from sutro_check.errors import UnavailableError
from sutro_check.kernels.plan import Plan

# A kernel travels by name, and the child imports its own, interpreted, version.
ForkingPickler.register(
    JITFunction, lambda kernel: (pkgutil.resolve_name, (f"{kernel.__module__}:{kernel.__name__}",))
)


def interpret(plan: Plan, *draws: tuple[Array, Array, Array]) -> Outputs:
    """Set the task up once, call it on each draw's inputs in turn, and return the last outputs."""
    if importlib.util.find_spec("torch") is None:
        raise UnavailableError("the interpreter needs torch: install the `gpu` extra")
    process, connection = _child()
    try:
        connection.send((plan, draws))
        reply: Outputs | Exception = connection.recv()
    except BaseException:
        # Whether it died or we were interrupted, its next reply would not be to our next request.
        _child.cache_clear()
        _stop(process)
        raise
    if isinstance(reply, Exception):
        raise reply
    return reply


@functools.cache
def _child() -> tuple[subprocess.Popen[bytes], Connection]:
    ours, theirs = Pipe()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__name__}.child", str(theirs.fileno())],
            env=os.environ | {"TRITON_INTERPRET": "1", "PYTHONPATH": os.pathsep.join(sys.path)},
            pass_fds=[theirs.fileno()],
        )
    atexit.register(_stop, process)
    return process, ours


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()
