"""The process that runs a submission's code, in folders that no other job shares."""

import faulthandler
import importlib
import os
import pkgutil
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
from sutro_check.run.worker.footprint import Recorder
from sutro_check.run.worker.messages import Call, Fork, Reply
from sutro_check.tiers import Tier

DUMP_SIGNAL = signal.SIGUSR1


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
    _move_into(folder)
    _reseed()
    faulthandler.enable()
    faulthandler.register(DUMP_SIGNAL)
    learner, recorder, own_id = Learner(request.tier, request.params), Recorder(folder), os.getpid()
    while True:
        call = wire.receive(judge, Call)
        try:
            value = pkgutil.resolve_name(call.function)(learner, **call.arguments)
            reply = wire.encode(Reply("returned", value, recorder.footprint()))
        except BaseException as error:
            reply = wire.encode(_failure(error, folder, recorder))
        if os.getpid() != own_id:  # the learner forked, and both halves came back
            return
        judge.sendall(reply)


def _move_into(folder: Path) -> None:
    for name in ("work", "home", "tmp"):
        (folder / name).mkdir()
    os.chdir(folder / "work")
    os.environ.update(HOME=str(folder / "home"), TMPDIR=str(folder / "tmp"))
    tempfile.tempdir = None
    sys.path.insert(0, str(folder / "source"))
    sys.argv = ["learner.py"]


def _reseed() -> None:
    """A fork inherits a preloaded library's random state, where a fresh process has its own."""
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.seed()


def _failure(error: BaseException, folder: Path, recorder: Recorder) -> Reply:
    footprint = recorder.footprint()
    if isinstance(error, UnavailableError):
        return Reply("unavailable", str(error), footprint)
    if isinstance(error, ModuleNotFoundError):
        advice = "install it, and name its package in requirements.txt"
        return Reply("unavailable", f"needs the module {error.name!r}: {advice}", footprint)
    if isinstance(error, InputError):
        return Reply("raised", str(error), footprint)
    report = traceback.TracebackException.from_exception(error)
    while report.stack and not report.stack[0].filename.startswith(str(folder)):
        del report.stack[0]  # the worker's own frames
    text = "".join(report.format()).encode(errors="replace").decode()
    return Reply("raised", text, footprint)
