"""Gives this process, and its workers, a simulated card."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import psutil
import pytest

from sutro_check.a100.tasks import start
from sutro_check.energy import tasks
from sutro_check.run import card
from sutro_check.run.worker.client import Job, Worker
from sutro_check.run.worker.tasks import run_gpu
from sutro_check.testing.simulated import a100
from sutro_check.testing.simulated.board import SENSOR_TERAOPS, UUID, SimulatedBoard
from sutro_check.testing.simulated.tasks import enter


def install(patch: pytest.MonkeyPatch, board: SimulatedBoard, fault: str = "") -> None:
    """`fault` is one that the simulated entry knows."""
    real_call, real_paused, real_expect = Job.call, Job.paused, Worker.expect_torch
    process_ids: dict[Job, int] = {}
    sensor_jobs: set[Job] = set()

    def call(job: Job, task: Callable[..., Any], returns: Any, /, **arguments: Any) -> Any:
        uses_cuda = task.__module__ == tasks.__name__ or task in (run_gpu, start)
        if uses_cuda and job not in process_ids:
            product_s = SENSOR_TERAOPS / board.sensor_teraops_per_s
            process_ids[job] = real_call(
                job, enter, int, name=board.name, uuid=UUID, product_s=product_s, fault=fault
            )
        if task is tasks.capture_sensor_load:
            sensor_jobs.add(job)
        value = real_call(job, task, returns, **arguments)
        if task is tasks.replay and job in sensor_jobs:
            board.run_products(arguments["replays"])
        elif task is tasks.replay:
            board.run_tasks(value)
        return value

    @contextlib.contextmanager
    def paused(job: Job) -> Iterator[None]:
        with real_paused(job), board.paused():
            process = psutil.Process(process_ids[job])
            while process.status() != psutil.STATUS_STOPPED:  # the signal is on its way
                os.sched_yield()
            yield

    board.install(patch)
    patch.setattr(Job, "call", call)
    patch.setattr(Job, "paused", paused)
    a100.install(patch, board)
    # The simulated CUDA is built on the stand-in.
    patch.setattr(Worker, "expect_torch", lambda worker, emulated: real_expect(worker, True))
    patch.setattr(card, "why_no_card", lambda: None)
    patch.setattr(card, "require_working", lambda allowance: None)
    patch.setattr(card, "identity", lambda: (board.name, UUID))


def install_in_the_gate(
    patch: pytest.MonkeyPatch, scratch: Path, fault: str = "", **board: object
) -> None:
    """For each pytest or `measure` that this process starts. `board` is for `SimulatedBoard`."""
    (scratch / "sitecustomize.py").write_text(
        "import sys\n"
        "if sys.orig_argv[3:4] == ['pytest'] or sys.orig_argv[3:5] == ['sutro_check', 'measure']:\n"
        f"    from {__name__} import SimulatedBoard, install, pytest\n"
        f"    install(pytest.MonkeyPatch(), SimulatedBoard(**{board!r}), {fault!r})\n"
    )
    patch.setenv("PYTHONPATH", str(scratch), prepend=os.pathsep)
