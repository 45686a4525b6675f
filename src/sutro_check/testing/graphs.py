"""Runs a GPU task in a CUDA graph, for tests that need a card. torch is imported on first use."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from sutro_check.base.arrays import Array, Outputs
from sutro_check.kernels.plan import Plan
from sutro_check.run import card
from sutro_check.run.worker.tasks import as_arrays, named


class Captured:
    """`copies` runs of a task, captured as a measurement captures them."""

    def __init__(self, task: Callable[..., Any], inputs: Sequence[Array], copies: int = 1) -> None:
        import torch

        from sutro_check.energy.graph import Graph, warm_up

        self._inputs = [torch.tensor(array, device=card.DEVICE) for array in inputs]
        # No closure over self: the cycle would be freed by the collector, perhaps while another
        # graph is being captured, and freeing a graph then spoils that capture.
        work = functools.partial(task, *self._inputs)
        warm_up(work)
        self.graph = Graph(work, copies)

    def __call__(self, inputs: Sequence[Array]) -> Outputs:
        """Replays on other inputs. The outputs are overwritten first, so stale ones can't pass."""
        for tensor in named(self.graph.returned).values():
            tensor.fill_(-1)
        for tensor, array in zip(self._inputs, inputs, strict=True):
            tensor.copy_(tensor.new_tensor(array))
        self.graph.replay_s(1)
        return as_arrays(self.graph.returned)


def task_of(plan: Plan, device: str = card.DEVICE) -> Callable[..., Any]:
    from sutro_check.kernels.launcher import Task

    return Task(plan, device)


def replay(plan: Plan, inputs: Sequence[Array]) -> Outputs:
    """As `interpret` and `emulate`, on the card."""
    return Captured(task_of(plan), inputs)(inputs)
