"""Stands in front of `ninja` in a job, so that a torch extension from the warm-up is not rebuilt.

ninja rebuilds whenever a command changes, and the commands name the job's folder, which is new each
time. This skips the build if nothing but that name has changed. It runs inside the sandbox, as
`python -m … REAL_NINJA JOB_FOLDER ARGUMENT…`.
"""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

_BUILD_FILE, _RECORD = Path("build.ninja"), Path(".built-from.json")
_PLAIN_BUILD = re.compile(r"(-v ?|-j ?[0-9]+ ?)*")


def put_first_on_path(folder: Path) -> None:
    if real := shutil.which("ninja"):
        (script := folder / "bin" / "ninja").parent.mkdir()
        command = shlex.join([sys.executable, "-P", "-m", __name__, real, str(folder)])
        script.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        script.chmod(0o700)
        os.environ["PATH"] = f"{script.parent}{os.pathsep}{os.environ['PATH']}"


def main(real: str, folder: str, *arguments: str) -> int:
    plain = _BUILD_FILE.exists() and _PLAIN_BUILD.fullmatch(" ".join(arguments))
    if not plain or not Path.cwd().is_relative_to(folder):
        return subprocess.call([real, *arguments])
    if _RECORD.exists():
        built_by, hashes = json.loads(_RECORD.read_bytes())
        if built_by != Path(folder).name and hashes == {
            name: _hash(folder, name) for name in hashes
        }:
            return 0
        _RECORD.unlink()
    if not (code := subprocess.call([real, *arguments])):
        hashes = {name: _hash(folder, name) for name in _inputs(real, folder)}
        _RECORD.write_text(json.dumps([Path(folder).name, hashes]))
    return code


def _inputs(real: str, folder: str) -> set[str]:
    """The build file, the sources and the headers that lie in the job's folder."""
    headers = subprocess.run([real, "-t", "deps"], capture_output=True, text=True).stdout
    text = f"{_BUILD_FILE.absolute()}\n{_BUILD_FILE.read_text()}\n{headers}"
    return {*re.findall(rf"{re.escape(folder)}/(\S+)", text)}


def _hash(folder: str, name: str) -> str | None:
    if not (path := Path(folder, name)).is_file():
        return None
    return hashlib.sha256(path.read_bytes().replace(os.fsencode(folder), b"")).hexdigest()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
