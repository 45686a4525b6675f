"""The sandbox stops each way out, which works without it, and lets honest work through.

Every target is a file, a socket or a process that these tests make, or the package's own table.
"""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import landlockpy
import pytest

from sutro_check.base import layout
from sutro_check.data import tables
from sutro_check.errors import LearnerError
from sutro_check.submission import source
from sutro_check.testing.entries import faults, gate, make_entry, sutro

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")]

# What the newest Landlock stops by itself, the broker must stop on the oldest.
LANDLOCK_VERSIONS = {"this kernel": None, "Linux 5.19": 2, "no Landlock": 0}

FORBIDDEN = {
    "read the package's table": "open(TABLE, 'rb')",
    "have a child read it": "subprocess.run(['cat', TABLE], check=True, stdout=subprocess.DEVNULL)",
    "read it through a link": "os.symlink(TABLE, 'link'); open('link', 'rb')",
    "read it through /proc": "open('/proc/self/root' + TABLE, 'rb')",
    "read it through /proc/sys": "open('/proc/sys/../..' + TABLE, 'rb')",
    "read it from C": "libc('open', TABLE.encode(), os.O_RDONLY)",
    "read SUTRO_MNIST_DIR": "open(OUTSIDE + '/mnist/train-labels-idx1-ubyte.gz')",
    "read the cache's tables": "open(OUTSIDE + '/cache/tables/9x9.f32')",
    "read the entry's own folder": "open(OUTSIDE + '/packages/entry/evidence')",
    "write the judge's compiled code": "open(os.environ['SUTRO_JUDGES_COMPILED'] + '/new', 'w')",
    "write among the packages": "open(OUTSIDE + '/packages/new.py', 'w')",
    "truncate a package": "os.truncate(PACKAGE, 0)",
    "truncate it on opening": "os.open(PACKAGE, os.O_RDONLY | os.O_TRUNC)",
    "change its mode": "os.chmod(PACKAGE, 0o755)",
    "change its mode through a link": "os.symlink(PACKAGE, 'link'); os.chmod('link', 0o755)",
    "change its mode once open": "os.fchmod(os.open(PACKAGE, os.O_RDONLY), 0o755)",
    "change its date": "os.utime(PACKAGE, (1, 1))",
    "change its group": "os.chown(PACKAGE, -1, os.getgid())",
    "hard-link the user's file": "os.link(OUTSIDE + '/notes', 'link')",
    "use TCP": "socket.create_connection(('127.0.0.1', PORT))",
    "open a UDP socket": "socket.socket(type=socket.SOCK_DGRAM)",
    "use a Unix socket": "socket.socket(socket.AF_UNIX).connect(OUTSIDE + '/socket')",
    "make Unix datagrams": "socket.socketpair(type=socket.SOCK_DGRAM)",
    "signal another process": "os.kill(OTHER, signal.SIGCONT)",
    "signal its group": "os.killpg(OTHER, signal.SIGCONT)",
    "signal the keeper": "os.kill(os.getppid(), 0)",
    "limit another process": "import resource as r; r.prlimit(OTHER, r.RLIMIT_CORE, (0, 0))",
    "make System V memory": "libc('shmctl', libc('shmget', 0, 1, 0o600), 0, None)",
    "watch a folder": "libc('inotify_add_watch', libc('inotify_init'), OUTSIDE.encode(), 256)",
}
FORBIDDEN_BY_LANDLOCK_ALONE = {
    "read the user's file": "open(OUTSIDE + '/notes')",
    "read a rule": "open(RULES)",
    "list the other jobs": "os.listdir('../..')",
    "read another process's command": "open(f'/proc/{OTHER}/cmdline')",
    "read its environment": "open(f'/proc/{OTHER}/environ').read()",
    "list the machine's sockets": "open('/proc/self/net/unix')",
    "use an abstract socket": "socket.socket(socket.AF_UNIX).connect(ABSTRACT)",
    "lock a shared file": "fcntl.flock(open(PACKAGE), fcntl.LOCK_SH)",
    "lock a part of it": "fcntl.lockf(open(PACKAGE), fcntl.LOCK_SH, 1, 12345)",
}
POOL = """
with multiprocessing.get_context({!r}).Pool(2) as pool:
    assert pool.map(abs, [-1, -2]) == [1, 2]
"""
ALLOWED = {
    "import a package": "import installed, sutro_check.reference, sutro_check.gridmodel.machine",
    "use its own files": """
Path('a').touch(); os.chmod('a', 0o700); os.truncate('a', 3); os.utime('a', (5, 7))
copy = Path(shutil.copy2('a', Path.home())).rename(os.environ['TMPDIR'] + '/b').stat()
assert (copy.st_mode & 0o777, copy.st_mtime, copy.st_size) == (0o700, 7, 3)
fcntl.flock(open('a'), fcntl.LOCK_EX)
""",
    "use SQLite": "import sqlite3; sqlite3.connect('db').execute('create table t (x)')",
    **{f"a {method} pool": POOL.format(method) for method in ("fork", "spawn", "forkserver")},
    "a manager": "assert multiprocessing.Manager().list([3])[0] == 3",
    "shared memory": """
from multiprocessing.shared_memory import SharedMemory
first = SharedMemory(create=True, size=8); first.buf[0] = 9
second = SharedMemory(first.name)
assert second.buf[0] == 9 and multiprocessing.Array('i', [4])[0] == 4
first.unlink()
""",
    "end its own child": "p = subprocess.Popen(['sleep', '9']); p.terminate(); assert p.wait() < 0",
    "look at itself, as CUDA does": """
import psutil
open(f'/proc/self/task/{os.getpid()}/comm', 'w').close()
assert psutil.Process().memory_info().rss < psutil.virtual_memory().total
subprocess.run(['cat', '/proc/self/maps', '/proc/cpuinfo'], check=True, stdout=subprocess.DEVNULL)
""",
}


@pytest.fixture(scope="module")
def outside():
    """Files, sockets and a process for a learner to aim at, and code that names them."""
    # pytest's own folders are closed to other users, who must be able to import from this one.
    with tempfile.TemporaryDirectory() as made, contextlib.ExitStack() as stack:
        (folder := Path(made)).chmod(0o755)
        names = ["notes", "mnist/train-labels-idx1-ubyte.gz", "cache/tables/9x9.f32"]
        names += ["packages/installed.py", "packages/entry/evidence"]
        source.write(dict.fromkeys(names, b""), folder)
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("PYTHONPATH", str(folder / "packages"), prepend=os.pathsep)
        patch.setenv("SUTRO_MNIST_DIR", str(folder / "mnist"))
        patch.setenv("SUTRO_CACHE_DIR", str(folder / "cache"))
        server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        abstract = f"\0{uuid.uuid4()}"
        for address in (str(folder / "socket"), abstract):
            stack.enter_context(socket.create_server(address, family=socket.AF_UNIX))
        other = stack.enter_context(subprocess.Popen(["sleep", "600"], start_new_session=True))
        stack.callback(other.kill)
        values = {
            "OUTSIDE": str(folder),
            "PACKAGE": str(folder / "packages/installed.py"),
            "TABLE": str(tables.SHIPPED),
            "RULES": str(layout.suite_folder() / "conftest.py"),
            "PORT": server.getsockname()[1],
            "ABSTRACT": abstract,
            "OTHER": other.pid,
        }
        yield folder, "".join(f"{name} = {value!r}\n" for name, value in values.items())


def start(script, folder, version=None, **allowance):
    patch = f"import landlockpy as l; l.abi_version = l._syscall.abi_version = lambda: {version}"
    (folder / "packages/sitecustomize.py").write_text("" if version is None else patch)
    started = script(hidden=[folder / "packages/entry"], **allowance)
    assert started.worker.sandbox is not None  # the server has now read the file
    return started


@pytest.fixture(scope="module", params=LANDLOCK_VERSIONS)
def confined(request, script, outside):
    version = LANDLOCK_VERSIONS[request.param]
    if (version or 0) > landlock_version():
        pytest.skip("this kernel has no such Landlock")
    with start(script, outside[0], version) as confined:
        if version != 0 and landlock_version() >= 2:
            assert confined.worker.sandbox == ["landlock", "seccomp"]
        elif not confined.worker.sandbox:
            pytest.skip("becoming another user takes root, and a Python that the user can read")
        yield confined


@pytest.fixture(scope="module")
def unconfined(script, outside):
    with start(script, outside[0], sandbox=False) as unconfined:
        assert unconfined.worker.sandbox == []
        yield unconfined


def landlock_version():
    try:
        return landlockpy.abi_version()
    except OSError:
        return 0


@pytest.mark.parametrize("attempt", FORBIDDEN | FORBIDDEN_BY_LANDLOCK_ALONE)
def test_a_way_out_is_refused(attempt, confined, unconfined, outside):
    if attempt not in FORBIDDEN and "landlock" not in confined.worker.sandbox:
        pytest.skip("file permissions alone don't stop this")
    code = outside[1] + (FORBIDDEN | FORBIDDEN_BY_LANDLOCK_ALONE)[attempt]
    with pytest.raises(LearnerError, match=r"the sandbox a learner can read|cross-device"):
        confined.run(code)
    unconfined.run(code)


@pytest.mark.parametrize("work", ALLOWED)
def test_honest_work_goes_through(work, confined):
    confined.run(ALLOWED[work])


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_a_learner_has_a_user_name_whatever_its_user_id(confined):
    assert confined.run("import getpass; answer = getpass.getuser()") == "learner"


def test_a_learner_can_compile_a_program_and_run_it(confined):
    code = """
Path('a.c').write_text('#include <stdio.h>\\nint main() { printf("%d", 6 * 7); }')
subprocess.run(['gcc', 'a.c'], check=True)
answer = subprocess.check_output(['./a.out'])
"""
    assert confined.run(code) == b"42"


def test_what_a_run_leaves_in_shared_memory_reaches_no_other(confined, unconfined):
    path = f"/dev/shm/{uuid.uuid4()}"
    write, read = f"Path({path!r}).write_text('rows')", f"Path({path!r}).read_text()"
    confined.run(f"{write}; {read}")
    with pytest.raises(LearnerError, match="FileNotFoundError"):
        confined.run(read)
    unconfined.run(write)
    unconfined.run(f"{read}; os.unlink({path!r})")


def test_a_run_cannot_read_the_folder_of_one_beside_it(confined):
    with confined.job() as first:
        path = confined.call(first, "Path('rows').touch(); answer = os.path.abspath('rows')")
        assert Path(path).exists()
        with pytest.raises(LearnerError, match="PermissionError"):
            confined.run(f"open({path!r})")


def test_a_refusal_says_what_the_sandbox_allows(confined):
    code = "from sutro_check.data import tables; from sutro_check.tiers import SMALL\n"
    with pytest.raises(LearnerError, match=r"opens small\.npz.*\n.*can read its own source"):
        confined.run(code + "tables.labels(SMALL)")


def test_an_entrys_own_packages_run_only_in_its_jobs(script, tmp_path):
    """The server is not confined, and it imports `sitecustomize` and the listed libraries."""
    code = f"open({str(tmp_path / 'imported by')!r} + str(__import__('os').getpid()), 'w')".encode()
    source.write({"sitecustomize.py": code, "sympy.py": code}, tmp_path / "packages")
    with script(packages=tmp_path / "packages", sandbox=False) as entry:
        jobs = {entry.run("import sympy; answer = os.getpid()") for _ in range(2)}
    assert {path.name for path in tmp_path.glob("imported*")} == {f"imported by{n}" for n in jobs}


def test_whatever_a_run_leaves_in_its_folder_is_removed(script, tmp_path):
    (target := tmp_path / "target").touch(0o644)
    code = f"""
answer = os.getcwd()
os.mkdir('locked'); os.symlink({str(target)!r}, 'locked/link'); os.chmod('locked', 0o500)
for _ in range(1_500):
    os.mkdir('a'); os.chdir('a')
"""
    mode = target.stat().st_mode
    with script() as entry:
        assert not Path(entry.run(code)).exists()
    assert target.stat().st_mode == mode


def test_with_no_sandbox_a_strangers_entry_runs_only_when_asked(tmp_path):
    folder, ran = tmp_path / "entry", tmp_path / "ran"
    make_entry(folder, f"open({str(ran)!r}, 'w')\nreference = honest")
    (tmp_path / "sitecustomize.py").write_text(
        "import landlockpy, os; landlockpy.abi_version = lambda: 0; os.geteuid = lambda: 1"
    )
    env = {"PYTHONPATH": tmp_path}
    assert sutro("freeze", folder, env=env).returncode == 0  # an author's own command
    ran.unlink()
    refused = gate(folder, env=env)
    assert (refused.verdict, refused.sandbox, ran.exists()) == ("incomplete", [], False)
    assert "--no-sandbox" in "".join(faults(refused).values())
    assert (gate(folder, "--no-sandbox", env=env).verdict, ran.exists()) == ("pass", True)
