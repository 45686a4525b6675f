"""The NVIDIA card: whether there is one, whether it works, and taking turns on it.

CUDA is only ever started in other processes, so the judge holds no context on the card.
"""

import contextlib
import functools
import importlib.util
import json
import re
import subprocess
import sys

from filelock import FileLock, Timeout

from sutro_check.base.files import cache_folder, can_write_in
from sutro_check.errors import LearnerError, UnavailableError
from sutro_check.run.card import driver, probe
from sutro_check.run.cases import Progress
from sutro_check.run.limits import Allowance
from sutro_check.run.worker.client import Worker
from sutro_check.tiers import SMALL

DEVICE = "cuda"
"""Where a `gpu` function's tensors are: the first card that CUDA_VISIBLE_DEVICES leaves."""

_DRIVER_PATIENCE_S = 120
_PRINTED_CHARACTERS = 1_500
_WITHOUT_IT = "To go on without the card, set CUDA_VISIBLE_DEVICES to an empty string."


def why_no_card() -> str | None:
    """Why this machine has no card to use, in one line. None if it has one, even a broken one."""
    if reason := _found().absent:
        return reason
    if importlib.util.find_spec("torch") is None:
        return "torch is not installed: install sutro-check with its `gpu` extra"
    return None


def require_working(allowance: Allowance) -> None:
    """Checks that a learner can launch kernels on the card. If not, raises the cause and remedy."""
    if fault := _host_fault(allowance):
        raise UnavailableError(f"this machine's card can't be used. {fault}\n{_WITHOUT_IT}")


def identity() -> tuple[str, str]:
    """The card's name and UUID, as CUDA gives them."""
    return _found().name, _found().uuid


def compile_cache() -> str:
    """Names the compile cache for GPU code. One kind of card can't use what another compiled."""
    return "gpu-" + ("stand-in" if why_no_card() else re.sub(r"\W+", "-", identity()[0]))


def _print_to_stderr(what: str, done: int, total: int) -> None:
    print(what, file=sys.stderr)


def exclusive(
    progress: Progress = _print_to_stderr,
) -> contextlib.AbstractContextManager[object]:
    """Locks the card, waiting if need be. A second entry on it would spoil a measurement."""
    if not can_write_in(folder := cache_folder()):
        raise UnavailableError(f"{folder} can't be written: set SUTRO_CACHE_DIR to another folder")
    name, uuid = identity()
    lock = FileLock(folder / f"card-{uuid}.lock", is_singleton=True)
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        progress(f"waiting for another sutro-check to finish with the {name} ({uuid})", 0, 1)
        return lock.acquire()


@functools.cache
def _found() -> driver.Found:
    command = [sys.executable, "-I", "-S", driver.__file__]
    try:
        answer = subprocess.check_output(command, timeout=_DRIVER_PATIENCE_S)
    except subprocess.TimeoutExpired:
        return driver.Found(error=f"it gave no answer in {_DRIVER_PATIENCE_S} s")
    except subprocess.CalledProcessError as error:
        return driver.Found(error=f"it crashed its caller, with status {error.returncode}")
    return driver.Found(*json.loads(answer))


@functools.cache
def _host_fault(allowance: Allowance) -> str | None:
    """Why kernels can't run on the card, or None.

    The probe runs in a worker, so that it has the same environment and limits as an entry.
    """
    found = _found()
    if found.error:
        return (
            f"The NVIDIA driver does not start: {found.error}.\n"
            "Check that `nvidia-smi` works. After a driver upgrade, reboot."
        )
    limits = Allowance().limits(SMALL).on_card()
    with (
        exclusive(),
        contextlib.closing(Worker({}, SMALL, {}, allowance)) as worker,
        worker.job("The probe", limits) as job,
    ):
        try:
            fault = job.call(probe.first_fault, str | None, driver_cuda=found.cuda)
        except LearnerError as error:  # a crash or a hang, and no entry's code has run
            return str(error)
        printed = job.end().printed.strip()[-_PRINTED_CHARACTERS:]
    return fault and f"{fault}\n{printed}".strip()
