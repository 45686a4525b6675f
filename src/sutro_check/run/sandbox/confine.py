"""The ways to confine a job, and the choice of the best one that works on this machine."""

import contextlib
import ctypes
import os
import shutil
import socket
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import landlockpy
from landlockpy import AccessFS, AccessNet, Ruleset, Scope

from sutro_check.run.sandbox import paths, syscalls
from sutro_check.run.sandbox.broker import Broker

_READ_FILE = AccessFS.READ_FILE | AccessFS.EXECUTE
_READ_FOLDER = _READ_FILE | AccessFS.READ_DIR
_USE_DEVICE = AccessFS.READ_FILE | AccessFS.WRITE_FILE | AccessFS.TRUNCATE | AccessFS.IOCTL_DEV
_OWN = ~(AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK)
_OLDEST_LANDLOCK = 2
"""Linux 5.19. Before that no file could move between folders, as every compile cache needs."""
_CAP_DAC_OVERRIDE = 1 << 1
_PR_SET_DUMPABLE = 4
_FIRST_USER, _LEARNERS_GROUP = 50_000, 49_999
"""Below 65,536, which is all that many containers have, and above the ids of people."""
_OPEN_TO_ALL = ("/tmp", "/var/tmp", "/dev/shm", "/run/lock", "/dev/mqueue")
_DATA_FILES = ("*ubyte*", "*/*ubyte*", "tables/*")
_libc = ctypes.CDLL(None, use_errno=True)


class Sandbox:
    """No confinement. A subclass supplies some."""

    mechanisms: Sequence[str] = ()

    def fork(self, folder: Path) -> tuple[int, Broker | None]:
        """As `os.fork`, with the child confined to `folder` and leading a session of its own.

        The parent must answer the broker, if there is one. It gets an OSError if the child could
        not be confined, and then the child has run nothing.
        """
        ours, theirs = socket.socketpair()
        with ours, theirs:
            if (child := os.fork()) == 0:
                try:
                    os.setsid()
                    with self._enter(folder) as descriptors:
                        if descriptors:
                            socket.send_fds(theirs, [b"+"], descriptors)
                        else:
                            theirs.send(b"+")
                except BaseException as error:
                    theirs.send(f"-{error}".encode(errors="replace"))
                    os._exit(1)
                return 0, None
            theirs.close()
            answer, received, _, _ = socket.recv_fds(ours, 1_000, 1)
        if answer != b"+":
            os.waitpid(child, 0)
            raise OSError(answer[1:].decode(errors="replace"))
        return child, Broker(received[0], folder) if received else None

    def clean_up(self, folder: Path) -> None:
        """Remove what the job could leave outside its folder. Its processes are gone."""

    @contextlib.contextmanager
    def _enter(self, folder: Path) -> Iterator[list[int]]:
        """Confine this process, and lend the broker's descriptor if there is one."""
        yield []


class Landlock(Sandbox):
    mechanisms = ("landlock", "seccomp")

    def __init__(self, readable: paths.Readable) -> None:
        if landlockpy.abi_version() < _OLDEST_LANDLOCK:
            raise OSError("this kernel's Landlock is too old")
        self._filter = syscalls.build(brokered=True)
        self._shared_rules = [
            *((path, _READ_FOLDER if path.is_dir() else _READ_FILE) for path in readable.whole),
            *((path, AccessFS.READ_DIR) for path in (*readable.listable, Path("/proc"))),
        ]

    @contextlib.contextmanager
    def _enter(self, folder: Path) -> Iterator[list[int]]:
        devices = [(path, _USE_DEVICE) for path in paths.devices()]
        # seccomp refuses network sockets, and leaves Landlock none to judge.
        scopes = Scope.SIGNAL | Scope.ABSTRACT_UNIX_SOCKET
        with Ruleset(handled_net=AccessNet.NONE, scoped=scopes) as ruleset:
            for path, access in (*self._shared_rules, *devices, (folder, _OWN)):
                with contextlib.suppress(FileNotFoundError, PermissionError):  # it stays unreadable
                    ruleset.allow_path(path, access)
            ruleset.restrict()
        _drop_capabilities()
        listener = self._filter.load()
        assert listener
        with listener:
            yield [listener.fileno()]


class OtherUser(Sandbox):
    """For root on a kernel without Landlock, such as gVisor. File permissions keep the data hidden.

    Each job runs as a user of its own. Jobs that run side by side could meet in /tmp, so they
    must take turns.
    """

    mechanisms = ("seccomp", "user")

    def __init__(self, hidden: Iterable[Path], also: Iterable[Path], jobs_folder: Path) -> None:
        if os.geteuid() != 0:
            raise PermissionError("only root can become another user")
        if not all(folder.stat().st_mode & stat.S_IXOTH for folder in Path(os.__file__).parents):
            raise PermissionError("another user could not run this interpreter")
        self._filter = syscalls.build(brokered=False)
        needed = [*paths.needed(), jobs_folder]
        for path in hidden:
            if not any(each.is_relative_to(path.resolve()) for each in needed):
                with contextlib.suppress(OSError):  # the trial finds any data that stays readable
                    _bar_learners(path)
        for folder in also:
            with contextlib.suppress(OSError):  # a temporary folder is made for its owner alone
                folder.chmod(stat.S_IMODE(folder.stat().st_mode) | stat.S_IROTH | stat.S_IXOTH)
        with contextlib.suppress(OSError):  # pools need its usual mode, which gVisor may not set
            Path("/dev/shm").chmod(0o1777)
        jobs_folder.chmod(0o711)

    def clean_up(self, folder: Path) -> None:
        user = folder.stat().st_uid
        for top in _OPEN_TO_ALL if user else ():
            _remove_files_of(user, Path(top))

    @contextlib.contextmanager
    def _enter(self, folder: Path) -> Iterator[list[int]]:
        user = _FIRST_USER + os.getpid() % 10_000
        for path in (folder, *folder.rglob("*")):
            os.lchown(path, user, _LEARNERS_GROUP)
        os.setgroups([])
        os.setgid(_LEARNERS_GROUP)
        os.setuid(user)
        _libc.prctl(_PR_SET_DUMPABLE, 1, 0, 0, 0)  # or its own files in /proc would stay root's
        self._filter.load()
        yield []


def choose(data: list[Path], hidden: list[Path], also: list[Path], jobs_folder: Path) -> Sandbox:
    """The first sandbox that passes a trial here, or else none.

    The folders in `data` hold data sets, and a sandbox that leaves one readable is not used.
    `hidden` is unreadable too, and `also` is readable. Each job's folder will be in `jobs_folder`.
    """
    data = [*data, paths.SYSTEM_DATA_SETS]
    out = [paths.TABLE, *data, *hidden]
    candidates = (
        lambda: Landlock(paths.readable([*out, jobs_folder, jobs_folder.parent], also)),
        lambda: OtherUser(out, also, jobs_folder),
    )
    for make in candidates if sys.platform == "linux" else ():
        with contextlib.suppress(OSError):
            if _passes_trial(sandbox := make(), data, jobs_folder):
                return sandbox
    return Sandbox()


def _passes_trial(sandbox: Sandbox, data: list[Path], jobs_folder: Path) -> bool:
    """Whether a confined process can do what a learner must, and can't read the data."""
    samples = [paths.TABLE, *(file for path in data for n in _DATA_FILES for file in path.glob(n))]
    with tempfile.TemporaryDirectory(dir=jobs_folder) as folder:
        child, broker = sandbox.fork(Path(folder))
        if child == 0:
            passed = False
            try:
                Path(folder, "trial").touch()
                modules = (os, ctypes, landlockpy)  # the last stands for the installed packages
                needed = (*(str(each.__file__) for each in modules), __file__, "/proc/self/status")
                passed = all(map(_opens, needed)) and not any(map(_opens, samples))
            finally:
                os._exit(0 if passed else 1)
        while not (ended := os.waitpid(child, os.WNOHANG if broker else 0))[0]:
            assert broker
            broker.answer(patience_ms=1)
    return ended[1] == 0


def _opens(path: str | Path) -> bool:
    try:
        os.close(os.open(path, os.O_RDONLY))
    except OSError:
        return False
    return True


def _drop_capabilities() -> None:
    """Root keeps only its way past file permissions, for packages that another user installed."""
    header = (ctypes.c_uint32 * 2)(0x20080522, 0)  # version 3 of the call, about this process
    sets = (ctypes.c_uint32 * 6)()  # effective, permitted and inheritable, in two halves
    _libc.capget(header, sets)
    kept = sets[0] & _CAP_DAC_OVERRIDE
    if _libc.capset(header, (ctypes.c_uint32 * 6)(kept, kept)):
        raise OSError(ctypes.get_errno(), "capabilities can't be dropped")


def _bar_learners(path: Path) -> None:
    """Give the path to the learners' group, with no rights. Other users keep theirs."""
    os.chown(path, -1, _LEARNERS_GROUP)
    path.chmod(stat.S_IMODE(path.stat().st_mode) & ~(stat.S_IRWXG | stat.S_ISGID))


def _remove_files_of(user: int, top: Path) -> None:
    """Remove all that the user owns in a folder that is open to all, and in such folders in it."""
    with contextlib.suppress(OSError):
        for path in top.iterdir():
            with contextlib.suppress(OSError):
                status = path.lstat()
                is_folder = stat.S_ISDIR(status.st_mode)
                if (status.st_uid, status.st_gid) == (user, _LEARNERS_GROUP):
                    shutil.rmtree(path) if is_folder else path.unlink()
                elif is_folder and status.st_mode & stat.S_IWOTH:
                    _remove_files_of(user, path)
