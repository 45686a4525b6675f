"""Judges entries by running the suite's rules, in one pytest process for each entry."""

import contextlib
import functools
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sutro_check import layout, wire
from sutro_check.limits import Allowance, cores
from sutro_check.result import Judgement, Result, Rule, Tick, verdict_of


def judge(
    folders: Sequence[Path],
    allowance: Allowance = Allowance(),  # noqa: B008 (frozen)
    seeds_from: str | None = None,
    require_gpu: bool = False,
    progress: Callable[[int, Tick | None], None] = lambda *_: None,
) -> list[Judgement]:
    """`progress` gets an entry's index and what it is doing, or None when it is done."""
    at_once = max(1, min(len(folders), cores()))
    options = {
        "seeds-from": seeds_from,
        "time-limit": allowance.time_s,
        "memory-limit": allowance.memory_gib,
        "learner-packages": allowance.packages,
        "draws-at-once": allowance.draws_at_once or -(-cores() // at_once),
    }
    arguments = [f"--{name}={value}" for name, value in options.items() if value is not None]

    channels: list[socket.socket] = []

    def one(index: int, folder: Path) -> Judgement:
        ours, theirs = socket.socketpair()
        channels.append(ours)
        judgement = _run_rules(folder, arguments, ours, theirs, functools.partial(progress, index))
        judgement.result.verdict = verdict_of(judgement.result, require_gpu)
        progress(index, None)
        return judgement

    with ThreadPoolExecutor(at_once) as pool:
        try:
            return list(pool.map(one, range(len(folders)), folders))
        finally:  # after Ctrl-C, hanging up is what ends each suite and its learners
            pool.shutdown(wait=False, cancel_futures=True)
            for channel in channels:
                with contextlib.suppress(OSError):
                    channel.shutdown(socket.SHUT_RDWR)


def _run_rules(
    folder: Path,
    arguments: list[str],
    ours: socket.socket,
    theirs: socket.socket,
    progress: Callable[[Tick], None],
) -> Judgement:
    suite = layout.suite_folder()
    # No configuration, conftest or plugin but the suite's own, and nothing written anywhere.
    command = [
        *(sys.executable, "-P", "-m", "pytest", *sorted(suite.glob(f"test_*/{layout.RULE_FILES}"))),
        *("-c", suite / "pytest.ini", f"--confcutdir={suite}", "-p", "no:cacheprovider"),
        *("--disable-plugin-autoload", "--assert=plain", "--capture=no", "--tb=line", "-q"),
        *(f"--submission={folder.resolve()}", f"--gate-fd={theirs.fileno()}", *arguments),
    ]
    ignored = ("PYTEST_", "PYTHONOPTIMIZE")
    environment = {name: os.environ[name] for name in os.environ if not name.startswith(ignored)}
    with ours, tempfile.TemporaryFile() as log:
        with theirs:
            process = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        message = None
        with contextlib.suppress(EOFError):
            while isinstance(message := wire.receive(ours, Tick | Judgement), Tick):
                progress(message)
        ours.close()
        process.wait()
        if isinstance(message, Judgement) and message.result.rules:
            return message
        log.seek(0)
        printed = log.read().decode(errors="replace")[-2_000:]
    stopped = Rule(
        "suite_runs", "incomplete", f"pytest exited with {process.returncode}\n{printed}"
    )
    return Judgement(Result(folder.resolve().name, folder.resolve().name, rules=[stopped]))
