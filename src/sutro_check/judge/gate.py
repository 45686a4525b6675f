"""Judges entries by running the suite's rules, in one pytest process for each entry."""

import contextlib
import functools
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import cast

from sutro_check import tracks
from sutro_check.base import layout, wire
from sutro_check.judge.result import Judgement, Result, Rule, Tick, verdict_of
from sutro_check.run.limits import Allowance, cores

_IGNORED = ("PYTEST_", "PYTHONOPTIMIZE")
"""Environment variables that could change what the rules check."""


def judge(
    folders: Sequence[Path],
    allowance: Allowance,
    seeds_from: str | None = None,
    require_gpu: bool = False,
    progress: Callable[[int, Tick | None], None] = lambda *_: None,
    track_options: Mapping[str, object] = {},
) -> list[Judgement]:
    """`progress` gets an entry's index and what it is doing, or None when it is done.

    `track_options` are further options of the pytest plugin, by name.
    """
    at_once = max(1, min(len(folders), cores()))
    values = {
        "seeds-from": seeds_from,
        "time-limit": allowance.time_s,
        "memory-limit": allowance.memory_gib,
        "learner-packages": allowance.packages,
        "draws-at-once": allowance.draws_at_once or -(-cores() // at_once),
        **track_options,
    }
    options = [f"--{name}={value}" for name, value in values.items() if value is not None]
    options += [] if allowance.sandbox else ["--no-sandbox"]
    # Each suite ends, with its learners, when its stdin does: after Ctrl-C, or if we are killed.
    lifeline, our_end = os.pipe()

    def one(index: int, folder: Path) -> Judgement:
        judgement = _run_rules(folder, options, lifeline, functools.partial(progress, index))
        judgement.result.verdict = verdict_of(judgement.result, require_gpu)
        progress(index, None)
        return judgement

    with os.fdopen(lifeline), ThreadPoolExecutor(at_once) as pool, os.fdopen(our_end, "w"):
        return list(pool.map(one, range(len(folders)), folders))


def _run_rules(
    folder: Path, options: list[str], lifeline: int, progress: Callable[[Tick], None]
) -> Judgement:
    ours, theirs = socket.socketpair()
    command = _pytest(folder, f"--gate-fd={theirs.fileno()}", *options)
    environment = {name: os.environ[name] for name in os.environ if not name.startswith(_IGNORED)}
    with ours, tempfile.TemporaryFile() as log:
        with theirs:
            process = subprocess.Popen(
                command,
                stdin=lifeline,
                stdout=log,
                stderr=log,
                env=environment,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        judgement = _listen(ours, progress)
        if judgement and judgement.result.rules:
            process.kill()  # it has nothing more to say, and tearing down its libraries is slow
            process.wait()
            return judgement
        code = process.wait()
        log.seek(0)
        printed = log.read().decode(errors="replace")[-2_000:]
    stopped = Rule("suite_runs", "incomplete", f"pytest exited with {code}\n{printed}")
    return Judgement(Result(folder.resolve().name, folder.resolve().name, rules=[stopped]))


def _listen(suite: socket.socket, progress: Callable[[Tick], None]) -> Judgement | None:
    """None if the suite ends without giving its judgement."""
    with contextlib.suppress(EOFError):
        while isinstance(message := wire.receive(suite, Tick | Judgement), Tick):
            progress(message)
        return cast(Judgement, message)
    return None


def _pytest(folder: Path, *arguments: str) -> list[str]:
    """No configuration, conftest or plugin but the suite's own, and nothing written anywhere."""
    suite, track = layout.suite_folder(), tracks.track_of(folder)
    rule_files = [str(suite / stage) for stage in (track or tracks.ENERGY).stages]
    return [
        *(sys.executable, "-P", "-m", "pytest", *rule_files),
        *("-c", f"{suite}/pytest.ini", f"--confcutdir={suite}", "-p", "no:cacheprovider"),
        *("--disable-plugin-autoload", "--assert=plain", "--capture=no", "--tb=line", "-q"),
        f"--submission={folder.resolve()}",
        *arguments,
    ]
