"""Puts the A100 track's calls on the simulated card, and on its clock."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import pytest

from sutro_check.a100 import caller, tasks
from sutro_check.run.worker.client import Job
from sutro_check.testing.simulated.board import SimulatedBoard
from sutro_check.testing.simulated.tasks import call_on_the_clock, shorten_the_flush

ROUND_TRIP_S, ROUND_TRIP_W = 0.25, 2
"""What an empty call costs. It is far longer than on a card, so that a window has few calls."""


def install(patch: pytest.MonkeyPatch, board: SimulatedBoard) -> None:
    """`machine.install` calls this, and gives each job its simulated CUDA."""
    real_call = Job.call

    def call(job: Job, task: Callable[..., Any], returns: Any, /, **arguments: Any) -> Any:
        if task is tasks.start:
            real_call(job, shorten_the_flush, None)
        elif task is tasks.multiply:
            board.run_products(arguments["count"])
            arguments["side"] = 16
        elif task is tasks.call:
            value, spent_s = real_call(job, call_on_the_clock, tuple[returns, float])
            board.run_tasks(spent_s)
            board.sleep(ROUND_TRIP_S, ROUND_TRIP_W)
            return value
        return real_call(job, task, returns, **arguments)

    patch.setattr(Job, "call", call)
    patch.setattr(caller, "time", board)
    patch.setattr(caller, "gc", SimpleNamespace(collect=lambda: 0))  # slow, and on no clock here
