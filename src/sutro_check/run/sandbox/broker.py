"""Answers, outside the sandbox, the system calls that Landlock can't judge.

Landlock allows all of a folder or none of it, does not cover a file's mode and times, and covers
signals and Unix sockets only on recent kernels. So seccomp holds these calls until the broker has
answered. The broker gives a job its own /dev/shm and its own part of /proc, and keeps the other
calls to the job's own files and processes.

A learner can change a path in its memory after the broker has read it. So the broker either does
the work itself, on its own copy of the path, or passes the call on to be checked by Landlock.
"""

import contextlib
import ctypes
import errno
import os
import re
import select
import socket
import struct
from collections.abc import Callable, Iterator
from pathlib import Path

from seccompy.notify import AddFdFlag, FdFlag, Listener, Notification, RespFlag

from sutro_check.run.sandbox import syscalls

_AT_FDCWD, _AT_SYMLINK_NOFOLLOW = -100, 0x100
_PATH_MAX = 4096
_SHARED_MEMORY = re.compile(r"/dev/shm/[^/]+")
_ABOUT_THE_MACHINE = re.compile(
    r"/proc/(cgroups|cpuinfo|devices|filesystems|loadavg|meminfo|misc|modules|stat|swaps|uptime"
    r"|version|vmstat|zoneinfo|(bus/pci|driver|sys)/.+)"
)
_ABOUT_A_PROCESS = re.compile(
    r"/proc/(?P<process>[0-9]+)(/task/[0-9]+)?"
    r"/(?!(cwd|exe|root|mem|pagemap|stack)$)(?P<file>[a-z_]+)"
)
_libc = ctypes.CDLL(None, use_errno=True)


class Broker:
    """Serves the descendants of this process, whose files are in `folder`."""

    def __init__(self, descriptor: int, folder: Path) -> None:
        self._listener, self._folder = Listener(descriptor), folder
        with contextlib.suppress(OSError):  # faster, from Linux 6.6
            self._listener.set_flags(FdFlag.SYNC_WAKE_UP)
        self._waiting = select.poll()
        self._waiting.register(descriptor, select.POLLIN)
        self._shared_memory: dict[str, int] = {}
        """The job's /dev/shm: an anonymous file for each path."""

    def fileno(self) -> int:
        return self._listener.fileno()

    def answer(self, patience_ms: int = 0) -> None:
        """Answer one call, if one is waiting."""
        if not any(events & select.POLLIN for _, events in self._waiting.poll(patience_ms)):
            return
        with contextlib.suppress(OSError):  # the caller may be killed at any moment
            call = self._listener.recv()
            try:
                self._dispatch(call)
            except OSError as error:
                self._listener.respond(call.id, error=error.errno or errno.EINVAL)

    def _dispatch(self, call: Notification) -> None:
        match syscalls.names()[call.nr], call.args:
            case ("open", (path, flags, *_)) | ("openat", (_, path, flags, *_)):
                self._open(call, path, _int(flags))
            case ("link", (old, new, *_)) | ("linkat", (_, old, _, new, *_)):
                self._link(call, _path(call, old), _path(call, new))
            case ("unlink", (path, *_)) | ("unlinkat", (_, path, *_)):
                self._unlink(call, _path(call, path))
            case "chmod", (path, mode, *_):
                self._change(call, _AT_FDCWD, path, lambda file: file.chmod(mode & 0o777))
            case "fchmod", (descriptor, mode, *_):
                self._change(call, descriptor, 0, lambda file: file.chmod(mode & 0o777))
            case "fchmodat", (folder, path, mode, *_):
                self._change(call, folder, path, lambda file: file.chmod(mode & 0o777))
            case "truncate", (path, size, *_):
                self._change(call, _AT_FDCWD, path, lambda file: os.truncate(file, size % 2**63))
            case "utimensat", (folder, path, address, flags, *_):
                times = _read(call, address, 32).ljust(32) if address else None
                follow = not flags & _AT_SYMLINK_NOFOLLOW
                self._change(call, folder, path, lambda file: _set_times(file, times), follow)
            case "connect", (descriptor, address, size, *_):
                self._connect(call, _int(descriptor), _read(call, address, min(size, 110)))
            case "flock" | "fcntl", (descriptor, *_):  # another run could see a shared file's locks
                with self._own_file(call, descriptor, ""):
                    self._pass_on(call)
            case name, (process, *_) if name in syscalls.AIMED_AT_A_PROCESS:
                _require_descendant(abs(_int(process)))  # a group has the id of its first process
                self._pass_on(call)
            case _:
                raise OSError(errno.ENOSYS, "")

    def _pass_on(self, call: Notification) -> None:
        self._listener.respond(call.id, flags=RespFlag.CONTINUE)

    def _open(self, call: Notification, address: int, flags: int) -> None:
        path = ""  # a call whose path can't be read is left to Landlock
        with contextlib.suppress(OSError):
            path = _path(call, address)
        if _SHARED_MEMORY.fullmatch(path):
            opened = self._open_shared_memory(path, flags)
        elif _ABOUT_THE_MACHINE.fullmatch(path := _in_callers_terms(call, path)):
            opened = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        elif about := _ABOUT_A_PROCESS.fullmatch(path):
            _require_descendant(int(about["process"]))
            # CUDA names its threads by writing to `comm`.
            mode = flags & os.O_ACCMODE if about["file"] == "comm" else os.O_RDONLY
            opened = os.open(path, mode | os.O_NOFOLLOW)
        else:
            self._pass_on(call)
            return
        try:
            inherit = flags & os.O_CLOEXEC
            self._listener.addfd(call.id, opened, flags=AddFdFlag.SEND, newfd_flags=inherit)
        finally:
            os.close(opened)

    def _open_shared_memory(self, path: str, flags: int) -> int:
        if path not in self._shared_memory:
            if not flags & os.O_CREAT:
                raise OSError(errno.ENOENT, "")
            self._shared_memory[path] = os.memfd_create("shm")
        elif flags & os.O_EXCL:
            raise OSError(errno.EEXIST, "")
        mode = flags & (os.O_ACCMODE | os.O_TRUNC | os.O_APPEND)
        return os.open(f"/proc/self/fd/{self._shared_memory[path]}", mode)

    def _link(self, call: Notification, old: str, new: str) -> None:
        """glibc makes a semaphore under a temporary name, and then links it to the real one."""
        if old not in self._shared_memory or not _SHARED_MEMORY.fullmatch(new):
            self._pass_on(call)
            return
        if new in self._shared_memory:
            raise OSError(errno.EEXIST, "")
        self._shared_memory[new] = os.dup(self._shared_memory[old])
        self._listener.respond(call.id)

    def _unlink(self, call: Notification, path: str) -> None:
        if path not in self._shared_memory:
            self._pass_on(call)
            return
        os.close(self._shared_memory.pop(path))
        self._listener.respond(call.id)

    def _change(
        self,
        call: Notification,
        folder: int,
        address: int,
        change: Callable[[Path], None],
        follow: bool = True,
    ) -> None:
        path = _path(call, address) if address else ""
        with self._own_file(call, folder, path, follow) as file:
            change(file)
        self._listener.respond(call.id)

    def _connect(self, call: Notification, descriptor: int, address: bytes) -> None:
        """Connect a new socket to one in the job's folder, and put it in place of the caller's."""
        path = os.fsdecode(address[2:].partition(b"\0")[0])
        if not path:  # an abstract address, which any process on the machine may hold
            raise OSError(errno.EACCES, "")
        about = Path(f"/proc/{call.pid}/fdinfo/{descriptor}").read_text().split()
        flags = int(about[about.index("flags:") + 1], 8)
        with self._own_file(call, _AT_FDCWD, path) as file, socket.socket(socket.AF_UNIX) as new:
            # A listener with a full queue must not hold the broker up for long.
            new.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 2, 0))
            new.connect(str(file))
            new.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 0, 0))
            new.setblocking(not flags & os.O_NONBLOCK)
            self._listener.addfd(
                call.id,
                new.fileno(),
                flags=AddFdFlag.SETFD,
                newfd=descriptor,
                newfd_flags=flags & os.O_CLOEXEC,
            )
        self._listener.respond(call.id)

    @contextlib.contextmanager
    def _own_file(
        self, call: Notification, folder: int, path: str, follow: bool = True
    ) -> Iterator[Path]:
        """A name for the file that can't be redirected, provided that the file is the job's.

        `path` is relative to the caller's descriptor `folder`. If it is empty, that is the file.
        """
        start = "cwd" if _int(folder) == _AT_FDCWD else f"fd/{_int(folder)}"
        full = Path(f"/proc/{call.pid}", start, _in_callers_terms(call, path))
        held = os.open(full, os.O_PATH | (0 if follow else os.O_NOFOLLOW))
        try:
            file = Path(f"/proc/self/fd/{held}")
            if not str(file.readlink()).startswith((f"{self._folder}/", "/memfd:")):
                raise OSError(errno.EACCES, "")
            yield file
        finally:
            os.close(held)


def _int(argument: int) -> int:
    return ctypes.c_int(argument).value


def _read(call: Notification, address: int, size: int) -> bytes:
    memory = os.open(f"/proc/{call.pid}/mem", os.O_RDONLY)
    try:
        return os.pread(memory, size, address % 2**56)  # Arm keeps a tag in the top byte
    finally:
        os.close(memory)


def _path(call: Notification, address: int) -> str:
    return os.fsdecode(_read(call, address, _PATH_MAX).partition(b"\0")[0])


def _in_callers_terms(call: Notification, path: str) -> str:
    """In /proc, `self` would mean the broker, and `..` could lead out of an allowed folder."""
    if not path.startswith("/proc/"):
        return path
    path = os.path.normpath(path).replace("/proc/mounts", "/proc/self/mounts")
    if path.startswith("/proc/self/"):
        return path.replace("self", str(_status(call.pid, "Tgid")), 1)
    return path.replace("/proc/thread-self/", f"/proc/{call.pid}/task/{call.pid}/")


def _require_descendant(process: int) -> None:
    while (process := _status(process, "PPid")) != os.getpid():
        if not process:
            raise OSError(errno.EPERM, "")


def _status(process: int, field: str) -> int:
    try:
        status = Path(f"/proc/{process}/status").read_bytes()
    except FileNotFoundError:
        raise OSError(errno.ESRCH, "") from None
    # A process chooses its own name, which comes first, but the kernel escapes line ends in it.
    return int(status.partition(f"\n{field}:".encode())[2].split()[0])


def _set_times(file: Path, times: bytes | None) -> None:
    """`os.utime` can't take the kernel's marks for "now" and "leave as it is"."""
    if _libc.utimensat(_AT_FDCWD, bytes(file), times, 0):
        raise OSError(ctypes.get_errno(), "")
