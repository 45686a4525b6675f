"""The seccomp filter: which system calls a learner may make, and which the broker must answer."""

import contextlib
import errno
import functools
import os
import socket
from collections.abc import Iterable

from seccompy import Action, ArgCmp, CmpOp, Filter, FilterFlag, syscall_name

_LAST_REVIEWED = 469
"""The last system call of Linux 6.17. Later ones, and the x32 forms of all, seem not to exist."""

_REFUSED = {
    "reach into another process": """
        ptrace process_vm_readv process_vm_writev process_madvise process_mrelease pidfd_getfd kcmp
        perf_event_open migrate_pages move_pages ioprio_set""",
    "make objects that outlive the run": """
        shmget shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl
        mq_open mq_unlink add_key request_key keyctl""",
    "watch or open files without Landlock's check": """
        inotify_add_watch fanotify_init name_to_handle_at open_by_handle_at syslog""",
    "change a file's owner or attributes": """
        chown lchown fchown fchownat setxattr lsetxattr fsetxattr setxattrat
        removexattr lremovexattr fremovexattr removexattrat file_setattr""",
    "change the process's view of the system": """
        unshare setns mount umount2 pivot_root chroot open_tree open_tree_attr move_mount fsopen
        fspick mount_setattr bpf userfaultfd""",
}
_ABSENT = """
    clone3 openat2 io_uring_setup io_uring_enter io_uring_register pidfd_send_signal
    fchmodat2 utime utimes futimesat"""
"""These would get round a check. Libraries that find them absent use a call that is checked."""

# fmt: off
_BROKERED = (
    "link", "linkat", "unlink", "unlinkat", "connect", "flock",
    "chmod", "fchmod", "fchmodat", "utimensat", "truncate",
)
AIMED_AT_A_PROCESS = (
    "kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", "prlimit64",
    "sched_setaffinity", "sched_setattr", "sched_setparam", "sched_setscheduler",
)
"""The first argument of each is a process id, where 0 means the caller."""
# fmt: on

_CLONE_NEWUSER = 0x10000000
_LOCK_COMMANDS = (5, 6, 7, 36, 37, 38)  # F_GETLK, F_SETLK, F_SETLKW, and their F_OFD_ forms
_SIGNAL_COMMANDS = (8, 15, 1024, 1026)  # F_SETOWN, F_SETOWN_EX, F_SETLEASE, F_NOTIFY
_SIGNAL_IOCTLS = (0x8901, 0x8902)  # FIOSETOWN, SIOCSPGRP
_ATTRIBUTE_IOCTLS = (0x40006600, 0x40007600, 0x40005800)
"""The writing requests of types 'f', 'v' and 'X', which set flags on a file opened for reading."""


def build(brokered: bool) -> Filter:
    """A compiled filter. Without the broker, file permissions must do the broker's work."""
    flags = FilterFlag.NEW_LISTENER | FilterFlag.WAIT_KILLABLE_RECV if brokered else FilterFlag.NONE
    rules = Filter(Action.ERRNO | errno.ENOSYS, flags=flags)
    known = list(names().values())
    # For each call, the first rule that matches decides.
    if brokered:
        _add_brokered(rules, known)
    _add_sockets(rules)
    rules.errno("clone", errno.EPERM, args=[_bits(0, _CLONE_NEWUSER, _CLONE_NEWUSER)])
    for name in _among(" ".join(_REFUSED.values()).split(), known):
        # shutil.copy2 and cp carry on if a file system has no extended attributes.
        rules.errno(name, errno.ENOTSUP if "xattr" in name else errno.EPERM)
    for name in _among(_ABSENT.split(), known):
        rules.errno(name, errno.ENOSYS)
    for name in known:
        rules.allow(name)
    assert rules.program  # compiled here, once, and not in each job
    return rules


@functools.cache
def names() -> dict[int, str]:
    """This processor's system calls, by number."""
    found = {}
    for number in range(_LAST_REVIEWED + 1):
        with contextlib.suppress(ValueError):  # the numbers have gaps
            found[number] = syscall_name(number)
    return found


def _add_sockets(rules: Filter) -> None:
    """Unix streams only: a datagram can be sent to any address without a call to `connect`."""
    for name in ("socket", "socketpair"):
        for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):
            rules.allow(name, args=[_bits(0, socket.AF_UNIX), _bits(1, kind, 0xF)])
        rules.errno(name, errno.EPERM)


def _add_brokered(rules: Filter, known: list[str]) -> None:
    for name in _among(("open", "openat"), known):
        flags = 1 if name == "open" else 2
        # Before Linux 6.2, Landlock lets a file that is opened without write access be truncated.
        for mode in (os.O_RDONLY, os.O_ACCMODE):
            truncating = _bits(flags, os.O_TRUNC | mode, os.O_TRUNC | os.O_ACCMODE)
            rules.errno(name, errno.EACCES, args=[truncating])
        rules.notify(name, args=[_bits(flags, 0, os.O_DIRECTORY)])
    for name in _among(_BROKERED, known):
        rules.notify(name)
    for name in AIMED_AT_A_PROCESS:
        rules.allow(name, args=[_bits(0, 0)])
        rules.notify(name)
    rules.allow("setpriority", args=[_bits(0, os.PRIO_PROCESS), _bits(1, 0)])
    rules.errno("setpriority", errno.EPERM)
    for command in _LOCK_COMMANDS:
        rules.notify("fcntl", args=[_bits(1, command)])
    for command in _SIGNAL_COMMANDS:
        rules.errno("fcntl", errno.EPERM, args=[_bits(1, command)])
    for request in _SIGNAL_IOCTLS:
        rules.errno("ioctl", errno.EPERM, args=[_bits(1, request)])
    for kind in _ATTRIBUTE_IOCTLS:
        rules.errno("ioctl", errno.EPERM, args=[_bits(1, kind, 0x4000FF00)])


def _bits(argument: int, value: int, mask: int = 0xFFFFFFFF) -> ArgCmp:
    """The kernel ignores the upper half of an `int` argument, so the comparison must too."""
    return ArgCmp(argument, CmpOp.MASKED_EQ, value, mask)


def _among(wanted: Iterable[str], known: list[str]) -> list[str]:
    """Arm has only the newer form of some calls: `openat`, but not `open`."""
    return [name for name in wanted if name in known]
