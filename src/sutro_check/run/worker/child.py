"""The process that runs a submission's code, in folders that no other job shares."""

import faulthandler
import importlib
import os
import pkgutil
import re
import signal
import socket
import sys
import tempfile
import traceback
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from sutro_check.base import wire
from sutro_check.errors import InputError, UnavailableError
from sutro_check.keywords import call_with_params
from sutro_check.run.sandbox.paths import TABLE
from sutro_check.run.worker import caches, ninja, preload
from sutro_check.run.worker.messages import Call, Fault, Fork, Reply
from sutro_check.tiers import Tier

DUMP_SIGNAL = signal.SIGUSR1
_EMULATING = re.compile(r"/sutro_check/(standin|kernels/emulator)/")
"""Frames in these folders would bury the entry's own line. Only the one that raised is shown."""
FOLDERS = ("work", "home", "tmp")
"""The judge makes these in the job's folder, beside `source`."""


@dataclass
class Learner:
    """The submission, as a task sees it."""

    tier: Tier
    params: dict[str, Any]
    state: dict[str, Any] = field(default_factory=dict)
    """For a job's tasks to leave things to its later ones."""

    @property
    def module(self) -> ModuleType:
        return importlib.import_module("learner")

    def has(self, function: str) -> bool:
        # `import reference` of a helper file, say, is not an implementation.
        return callable(getattr(self.module, function, None))

    def call(self, function: str, *arguments: Any, **extra: Any) -> Any:
        return call_with_params(getattr(self.module, function), self.params, *arguments, **extra)


def serve(request: Fork, judge: socket.socket) -> None:
    """Answer calls until the keeper ends this process."""
    folder = Path(request.folder)
    try:
        _set_up(request, folder)
    except Exception as error:  # none of the entry's code has run yet
        wire.receive(judge, Call)
        wire.send(judge, Reply("machine", f"could not be started: {error!r}", []))
        return
    learner, own_id = Learner(request.tier, request.params), os.getpid()
    imports = preload.Imports(folder / "source", request.packages)
    while True:
        call = wire.receive(judge, Call)
        try:
            value = pkgutil.resolve_name(call.function)(learner, **call.arguments)
            reply = wire.encode(Reply(None, value, imports.new()))
        except BaseException as error:
            reply = wire.encode(Reply(*_failure(error, folder), imports.new()))
        if os.getpid() != own_id:  # the learner forked, and both halves came back
            return
        wire.send_encoded(judge, reply)


def _set_up(request: Fork, folder: Path) -> None:
    if request.packages:
        sys.path.insert(0, request.packages)
        paths = [request.packages, os.environ["PYTHONPATH"]]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    _move_into(folder)
    _reseed()
    faulthandler.enable()
    faulthandler.register(DUMP_SIGNAL)


def _move_into(folder: Path) -> None:
    os.chdir(folder / "work")
    os.environ.update(caches.variables(folder), HOME=str(folder / "home"))
    os.environ["TMPDIR"] = tempfile.tempdir = str(folder / "tmp")
    ninja.put_first_on_path(folder)
    sys.path.insert(0, str(folder / "source"))
    sys.argv = ["learner.py"]


def _reseed() -> None:
    """A fork inherits a preloaded library's random state, where a fresh process has its own."""
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()


def _failure(error: BaseException, folder: Path) -> tuple[Fault, str]:
    if isinstance(refusal := error.__context__, PermissionError) and refusal.filename == str(TABLE):
        return "learner", f"it opens {TABLE.name}, which holds the test labels: {refusal.strerror}"
    if isinstance(error, UnavailableError):
        return "machine", str(error)
    if isinstance(error, ModuleNotFoundError):
        advice = "install it, and name its package in requirements.txt"
        if str(error.name).startswith("sutro_check."):
            advice = "this version of sutro-check lacks it, so see its CHANGELOG.md"
        return "machine", f"needs the module {error.name!r}: {advice}"
    if isinstance(error, InputError):
        return "learner", str(error)
    report = traceback.TracebackException.from_exception(error)
    while report.stack and not report.stack[0].filename.startswith(str(folder)):
        del report.stack[0]  # the worker's own frames
    report.stack[:-1] = [
        frame for frame in report.stack[:-1] if not _EMULATING.search(frame.filename)
    ]
    return "learner", "".join(report.format()).encode(errors="replace").decode()
