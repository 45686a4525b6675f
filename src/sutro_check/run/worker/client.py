"""The judge's side of the worker."""

import contextlib
import functools
import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from sutro_check.base import wire
from sutro_check.base.files import (
    JUDGES_COMPILED_VARIABLE,
    cache_folder,
    can_write_in,
    numba_folder,
    remove_folder,
)
from sutro_check.data import mnist
from sutro_check.errors import UnavailableError
from sutro_check.run.limits import Allowance, Limits
from sutro_check.run.worker import caches, child, preload
from sutro_check.run.worker.job import Job, no_room
from sutro_check.run.worker.messages import Fork, Start
from sutro_check.submission import manifest, source
from sutro_check.tiers import Tier

__all__ = ["Job", "Worker"]

# Only these reach a learner: the rest may hold tokens, or say where the test labels are.
_PASSED_NAMES = ("CC", "CXX", "HOME", "LANG", "OMP_WAIT_POLICY", "PATH", "PYTHONUSERBASE", "TZ")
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
_SOURCE_TIME = (1e9, 1e9)
"""Every copy of the source has this date, since Python and numba check their caches against it."""


class Worker:
    """Starts jobs for one entry, from any thread. Close it when done.

    `files` is the entry's source, and a task finds its functions in `learner.py`. Its jobs can't
    read what is `hidden`, such as the folder that the files came from.
    """

    def __init__(
        self,
        files: Mapping[str, bytes],
        tier: Tier,
        params: dict[str, Any],
        allowance: Allowance,
        hidden: Sequence[Path] = (),
    ) -> None:
        self._files = {name: files[name] for name in files if name != manifest.FILE_NAME}
        self._tier, self._params = tier, params
        self._packages = allowance.packages.resolve() if allowance.packages else None
        self._lock = threading.RLock()
        self._mechanisms: list[str] | None = None
        self._frozen: dict[str, caches.Frozen | None] = {}
        self._imported: set[str] = set()
        self._preloaded: set[str] = set()
        try:
            self._folder = Path(tempfile.mkdtemp(prefix="sutro-check-")).resolve()
        except OSError as error:
            raise no_room("the worker", os.environ.get("TMPDIR", "/tmp"), error.strerror) from None
        can_write_in(numba_folder())  # the sandbox can only name a folder that exists
        self._channel, theirs = socket.socketpair()
        with theirs:
            arguments = [str(theirs.fileno()), str(self._folder)]
            self._server = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "sutro_check.run.worker.server", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd=self._folder,
                env=_environment() | _thread_counts(self._files, tier),
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C must not stop it before it has cleaned up
            )
            data = mnist.folders()
            readable = [numba_folder(), *([self._packages] if self._packages else [])]
            start = Start(allowance.sandbox, *map(_absolute, (data, hidden, readable)))
            wire.send(self._channel, start)

    @property
    def sandbox(self) -> list[str]:
        """The mechanisms that confine each job. It is empty if none works here, or is wanted."""
        with self._lock:
            if self._mechanisms is None:
                try:
                    self._mechanisms = wire.receive(self._channel, list[str])
                except (EOFError, OSError):
                    raise UnavailableError("the worker's server did not start") from None
            return self._mechanisms

    @property
    def side_by_side(self) -> bool:
        """Whether jobs that run at the same time are kept apart. If not, run one at a time."""
        return "user" not in self.sandbox

    def is_warm(self, cache: str) -> bool:
        """Whether a warm-up has filled this compile cache, for this source and this software."""
        frozen = self._cache(cache)
        return frozen is not None and frozen.software == caches.software(self._packages)

    @contextlib.contextmanager
    def job(
        self, title: str, limits: Limits, cache: str = "import", warming: bool = False
    ) -> Iterator[Job]:
        """`title` begins the job's error messages. The time limit is for each call.

        The job gets a private copy of the compile cache of that name. What a `warming` job leaves
        in its copy becomes the cache, and what it imports is preloaded for later jobs. Both could
        spell out labels, so such a job must never be given the task's data.
        """
        with contextlib.ExitStack() as stack:
            with self._lock:  # or `close` could come between, and the copy would outlive it
                sandboxed, frozen = bool(self.sandbox), self._cache(cache)
                try:
                    folder = Path(tempfile.mkdtemp(prefix="", dir=self._folder))
                    stack.callback(remove_folder, folder)
                    self._fill(folder, frozen)
                except OSError as error:
                    raise no_room(title, self._folder.parent, error.strerror) from None
                learner, keeper = map(stack.enter_context, self._fork(folder, limits))
            job = Job(title, (learner, keeper), folder, limits.time_s, sandboxed)
            try:
                yield job
            finally:
                job.end()
                if warming:
                    with self._lock:
                        self._imported.update(preload.allowed(job.libraries))
                        self._freeze(cache, job, folder)

    def preloads(self, library: str) -> bool:
        """Whether the server will have imported the library before the next job starts."""
        with self._lock:
            return library in self._imported

    def expect_torch(self, emulated: bool) -> None:
        """Have the server import torch, and the stand-in if `emulated`, before the next job."""
        may_shadow = any(name.startswith(("torch", "triton")) for name in self._files)
        if not (self._packages or may_shadow):
            with self._lock:
                self._imported.add(preload.STAND_IN if emulated else "torch")

    def close(self) -> None:
        """End every job. The server does the same by itself if the judge is killed."""
        with self._lock:
            self._channel.close()
            self._server.wait()
            remove_folder(self._folder)

    @functools.cached_property
    def _key(self) -> str:
        # A warm-up with no sandbox could have read the data, so its cache serves no other.
        return caches.key(self._files, self._tier, self._params, self.sandbox)

    def _cache(self, name: str) -> caches.Frozen | None:
        with self._lock:
            if name not in self._frozen:
                self._frozen[name] = frozen = caches.load(f"{self._key}-{name}")
                self._imported.update(frozen.libraries if frozen else ())
            return self._frozen[name]

    def _freeze(self, name: str, job: Job, folder: Path) -> None:
        software = caches.software(self._packages)
        if job.interrupted:  # nothing is kept, but this worker is not asked to warm up again
            self._frozen[name] = caches.Frozen({}, str(folder), [], software)
        else:
            self._frozen[name] = frozen = caches.freeze(folder, sorted(self._imported), software)
            caches.save(f"{self._key}-{name}", frozen)

    def _fill(self, folder: Path, frozen: caches.Frozen | None) -> None:
        for name in child.FOLDERS:
            (folder / name).mkdir()
        source.write(self._files, folder / "source")
        for name in self._files:
            os.utime(folder / "source" / name, _SOURCE_TIME)
        if frozen:
            frozen.copy_to(folder)

    def _fork(self, folder: Path, limits: Limits) -> tuple[socket.socket, socket.socket]:
        (learner, its_end), (keeper, keepers_end) = socket.socketpair(), socket.socketpair()
        with its_end, keepers_end:
            libraries = sorted(self._imported - self._preloaded)
            self._preloaded.update(libraries)
            packages = str(self._packages) if self._packages else None
            request = Fork(str(folder), self._tier, self._params, limits, packages, libraries)
            try:
                self._channel.settimeout(None)
                socket.send_fds(self._channel, [b"+"], [its_end.fileno(), keepers_end.fileno()])
                wire.send(self._channel, request)
            except OSError:
                learner.close()
                keeper.close()
                raise UnavailableError("the worker's server was killed") from None
        return learner, keeper


def _absolute(paths: Sequence[Path | str]) -> list[str]:
    return [str(Path(path).expanduser().absolute()) for path in paths]


def _environment() -> dict[str, str]:
    passed = {
        name: value
        for name, value in os.environ.items()
        if (name in _PASSED_NAMES or name.startswith(_PASSED_PREFIXES))
        and not name.endswith(("_CACHE_DIR", "TRITON_HOME"))  # each job has its own
    }
    paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    return {
        **passed,
        "PYTHONHASHSEED": "0",
        "PYTHONPATH": os.pathsep.join(_absolute([path for path in paths if path])),
        "PYTHONUTF8": "1",
        "USER": "learner",  # torch.compile needs a name, and the job's user id may have none
        "SUTRO_CACHE_DIR": str(cache_folder()),
        JUDGES_COMPILED_VARIABLE: str(numba_folder()),
        # Both would be paid for in every job, even one that finds all that it needs compiled.
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        "TORCHINDUCTOR_CPP_CACHE_PRECOMPILE_HEADERS": "0",
    }


def _thread_counts(files: Mapping[str, bytes], tier: Tier) -> dict[str, str]:
    """Draws run side by side, and a thread count that follows the machine can change bits."""
    counts = dict.fromkeys(_THREAD_COUNTS if tier.draws > 1 else (), "1")
    # numba's variable is also the most that `numba.set_num_threads` will accept.
    code = b"".join(content for name, content in files.items() if name.endswith(".py"))
    if b"numba" in code and b"set_num_threads" in code:
        counts["NUMBA_NUM_THREADS"] = str(max(64, os.cpu_count() or 1))
    return counts
