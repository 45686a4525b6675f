"""The judge's side of the worker."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from sutro_check.base import wire
from sutro_check.base.files import cache_folder
from sutro_check.errors import LearnerError, UnavailableError
from sutro_check.run.limits import Allowance, Limits
from sutro_check.run.worker.messages import Call, Ending, Footprint, Fork, Order, Reply
from sutro_check.submission import manifest, source
from sutro_check.tiers import Tier

# Only these reach a learner: the rest may hold tokens, or say where the test labels are.
_PASSED_NAMES = ("CC", "CXX", "HOME", "LANG", "PATH", "PYTHONUSERBASE", "TZ", "USER")
_PASSED_PREFIXES = (
    "CUDA",
    "CUBLAS_",
    "LC_",
    "LD_",
    "MKL_",
    "NUMBA_",
    "NVIDIA_",
    "OPENBLAS_",
    "TRITON_",
)
_THREAD_COUNTS = ("MKL_NUM_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_KEEPER_PATIENCE_S = 60
_MESSAGE_CHARACTERS = 6_000
_OWN_FRAMES = re.compile(
    r'  File "[^"]*/keywords.py", line \d+ in call_with_params\n(  File .*\n)*'
)
"""The end of a stack dump, from where the worker called the learner."""


class Job:
    """One fresh process with the submission's source, ready to run `tasks`."""

    def __init__(
        self, title: str, learner: socket.socket, keeper: socket.socket, folder: Path, time_s: float
    ) -> None:
        self.footprint = Footprint()
        self._title, self._folder, self._time_s = title, folder, time_s
        self._learner, self._keeper = learner, keeper

    def call(self, task: Callable[..., Any], returns: Any, /, **arguments: Any) -> Any:
        """`task(learner, **arguments)` in the job's process, with its result checked for type."""
        try:
            self._learner.settimeout(self._time_s)
            wire.send(self._learner, Call(f"{task.__module__}:{task.__name__}", arguments))
            reply = wire.receive(self._learner, Reply, time.monotonic() + self._time_s)
            self.footprint = reply.footprint
            if reply.outcome == "returned":
                return msgspec.convert(reply.value, returns)
        except TimeoutError:
            cause = f"ran past the time limit of {self._time_s:g} s (--time-limit)"
            raise self._error(cause, self.end("dump stack and end").printed) from None
        except (EOFError, ConnectionError):
            ending = self.end()
            raise self._error(ending.cause or "was ended", ending.printed) from None
        except (ValueError, msgspec.ValidationError) as error:
            raise self._error(f"broke the worker's channel: {error}") from None
        message = str(reply.value)
        if reply.outcome == "unavailable":
            raise UnavailableError(f"{self._title} {message}"[:_MESSAGE_CHARACTERS])
        raise self._error("failed", message)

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
        return self._order(order) or Ending(None, "")

    def _order(self, order: Order) -> Ending | None:
        with contextlib.suppress(OSError):  # the keeper may have ended the job, and said why
            wire.send(self._keeper, order)
        try:
            deadline = time.monotonic() + _KEEPER_PATIENCE_S
            answer: Ending | None = wire.receive(self._keeper, Ending | None, deadline)
        except (EOFError, OSError):
            return None
        return answer

    def _error(self, cause: str, detail: str = "") -> LearnerError:
        detail = _OWN_FRAMES.sub("", detail.replace(f"{self._folder}/source/", ""))
        detail = detail.strip()[-_MESSAGE_CHARACTERS:]
        separator = ":\n" if "\n" in detail else ": "
        return LearnerError(f"{self._title} {cause}{separator if detail else ''}{detail}")


class Worker:
    """Starts jobs for one submission, from any thread. Close it when done."""

    def __init__(
        self,
        files: Mapping[str, bytes],
        tier: Tier,
        params: dict[str, Any],
        allowance: Allowance,
        hidden: Sequence[Path] = (),
    ) -> None:
        self._files, self._tier, self._params = files, tier, params
        self.sandbox: list[str] = []
        self.side_by_side = True
        self._lock = threading.Lock()
        self._preloaded: set[str] = set()
        self._to_preload: list[str] = []
        self._folder = Path(tempfile.mkdtemp(prefix="sutro-check-")).resolve()
        self._channel, theirs = socket.socketpair()
        with theirs:
            module = [
                "-m",
                "sutro_check.run.worker.server",
                str(theirs.fileno()),
                str(self._folder),
            ]
            self._server = subprocess.Popen(
                [sys.executable, "-P", "-u", *module],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd=self._folder,
                env=_environment(allowance.packages, one_thread=tier.draws > 1),
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C must not stop it before it has cleaned up
            )

    def is_warm(self, cache: str) -> bool:
        return True  # all jobs share one compile cache

    @contextlib.contextmanager
    def job(
        self, title: str, limits: Limits, cache: str = "import", warming: bool = False
    ) -> Iterator[Job]:
        """`title` begins the job's error messages. The time limit is for each call."""
        with self._lock:  # or `close` could come between, and the copy would outlive it
            folder = Path(tempfile.mkdtemp(dir=self._folder))
            files = self._files
            source.write({n: files[n] for n in files if n != manifest.FILE_NAME}, folder / "source")
            learner, keeper = self._fork(folder, limits)
        job = Job(title, learner, keeper, folder, limits.time_s)
        try:
            yield job
        finally:
            job.end()
            learner.close()
            keeper.close()
            shutil.rmtree(folder, ignore_errors=True)
            with self._lock:
                self._to_preload += [n for n in job.footprint.libraries if n not in self._preloaded]
                self._preloaded.update(self._to_preload)

    def close(self) -> None:
        """End every job. The server does the same by itself if the judge is killed."""
        with self._lock:
            self._channel.close()
            self._server.wait()
            shutil.rmtree(self._folder, ignore_errors=True)

    def _fork(self, folder: Path, limits: Limits) -> tuple[socket.socket, socket.socket]:
        (learner, its_end), (keeper, keepers_end) = socket.socketpair(), socket.socketpair()
        with its_end, keepers_end:
            request = Fork(str(folder), self._tier, self._params, limits, self._to_preload)
            self._to_preload = []
            try:
                socket.send_fds(self._channel, [b"+"], [its_end.fileno(), keepers_end.fileno()])
                wire.send(self._channel, request)
            except OSError:
                raise LearnerError("the worker's server was killed") from None
        return learner, keeper


def _environment(packages: Path | None, one_thread: bool) -> dict[str, str]:
    passed = {
        name: value
        for name, value in os.environ.items()
        if name in _PASSED_NAMES or name.startswith(_PASSED_PREFIXES)
    }
    paths = filter(None, [str(packages or ""), *os.environ.get("PYTHONPATH", "").split(os.pathsep)])
    cache = cache_folder()
    return {
        **passed,
        # Draws run side by side, and a thread count that follows the machine can change bits.
        **dict.fromkeys(_THREAD_COUNTS if one_thread else (), "1"),
        "PYTHONHASHSEED": "0",
        "PYTHONPATH": os.pathsep.join(str(Path(path).absolute()) for path in paths),
        "PYTHONUTF8": "1",
        "SUTRO_CACHE_DIR": str(cache),
        "TORCHINDUCTOR_CACHE_DIR": str(cache / "compiled" / "inductor"),
        "TRITON_CACHE_DIR": str(cache / "compiled" / "triton"),
    }
