"""Makes small entries, and drives the real commands on them."""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec
import psutil

from sutro_check import cli
from sutro_check.base import layout
from sutro_check.evidence import chain, steps
from sutro_check.judge.result import Result
from sutro_check.submission import source

SEEDS = list(range(7_000_001, 7_000_012))
PRELUDE = "import os, sys, time\nimport numpy as np\nfrom honest import learn as honest\n"
"""Begins each `learner.py` made here. `honest` meets 67."""


def make_entry(
    folder: Path, learner: str | None = "reference = honest", tables: str = "", **keys: object
) -> Path:
    """`keys` replace the manifest's top-level values, and `tables` is TOML to follow them."""
    values = {"name": "Test", "tier": "small", "accuracy_target": 60, "seeds": SEEDS, **keys}
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in values.items()]
    files = {"submission.toml": "\n".join([*lines, tables]).encode()}
    if learner is not None:
        files["honest.py"] = Path(__file__).with_name("honest.py").read_bytes()
        files["learner.py"] = f"{PRELUDE}\n{learner}\n".encode()
    source.write(files, folder)
    return folder


def without_torch(scratch: Path) -> dict[str, str]:
    """Environment variables that hide torch, so that no `gpu` is emulated."""
    hook = {"sitecustomize.py": b"import sys; sys.modules['torch'] = None"}
    source.write(hook, scratch / "no-torch")
    return {"PYTHONPATH": str(scratch / "no-torch")}


def command(*arguments: object) -> list[str]:
    return [sys.executable, "-P", "-m", "sutro_check", *map(str, arguments)]


def sutro(
    *arguments: object, cwd: Path | None = None, env: Mapping[str, object] | None = None
) -> subprocess.CompletedProcess[str]:
    return run(command(*arguments), cwd, env)


def suite(*arguments: str) -> subprocess.CompletedProcess[str]:
    """Run pytest on the suite, as a user would from its folder."""
    pytest = [sys.executable, "-P", "-m", "pytest", "-p", "no:cacheprovider"]
    return run([*pytest, *arguments], layout.suite_folder())


def run(
    words: list[str], cwd: Path | None, env: Mapping[str, object] | None = None
) -> subprocess.CompletedProcess[str]:
    """`env` is added to the environment."""
    changed = {**os.environ, "COLUMNS": "160", **{k: str(v) for k, v in (env or {}).items()}}
    return subprocess.run(words, cwd=cwd, env=changed, capture_output=True, text=True)


def frozen(folder: Path, *options: object) -> Path:
    assert _in_this_process("freeze", folder, *options) == 0
    return folder


def gate(folder: Path, *options: object, env: Mapping[str, object] | None = None) -> Result:
    """The result, after checking that the exit code goes with its verdict."""
    path = folder.with_name(f"{folder.name}.json")
    arguments = "gate", folder, "--json", path, *options
    if env is None:
        code = _in_this_process(*arguments)
    else:
        done = sutro(*arguments, env=env)
        print(done.stderr)
        code = done.returncode
    [result] = msgspec.json.decode(path.read_bytes(), type=list[Result])
    assert code == {"pass": 0, "fail": 1, "incomplete": 3}[result.verdict]
    return result


def _in_this_process(*arguments: object) -> int:
    """Runs a command and returns its exit code. This saves the 0.3 s that its imports take."""
    return int(cli.build()([*map(str, arguments)], standalone_mode=False) or 0)


def faults(result: Result) -> dict[str, str]:
    """The message of each rule that failed or is incomplete."""
    return {rule.id: rule.message for rule in result.having("failed", "incomplete")}


def forge(folder: Path, step: str, edit: Callable[[Any], object], relink: bool = True) -> None:
    """Edit a step's JSON in place and, as a careful forger would, mend the hashes after it."""
    attempt, link = chain.read(folder)[-1], None
    for name in list(chain.STEPS)[list(chain.STEPS).index(step) :]:
        path = folder / attempt.file(name)
        document = json.loads(path.read_bytes())
        if name == step:
            edit(document)
        elif relink:
            document["previous_sha256"] = link
        path.write_text(json.dumps(document))
        link = steps.read(folder, attempt.file(name), dict).sha256


def snapshot(folder: Path) -> dict[Path, bytes | None]:
    return {
        path.relative_to(folder): path.read_bytes() if path.is_file() else None
        for path in folder.rglob("*")
    }


def workers_using(temp_folder: Path) -> list[psutil.Process]:
    """The live processes of any worker that had this folder as its TMPDIR."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("TMPDIR", "").startswith(str(temp_folder)) or any(
                word.startswith(f"{temp_folder}/sutro-check-") for word in process.cmdline()
            ):
                found.append(process)
    return found
