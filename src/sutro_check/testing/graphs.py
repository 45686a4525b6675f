"""Run a GPU task in a CUDA graph, for the tests that need a card."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from sutro_check.arrays import Array, Outputs

GpuTask = Callable[..., dict[str, torch.Tensor] | torch.Tensor]
"""Takes the three input tensors, and returns named outputs or the labels alone."""


class Graph:
    """`copies` runs of a task, captured on inputs that each replay may overwrite."""

    def __init__(self, task: GpuTask, inputs: Sequence[Array], copies: int = 1) -> None:
        self._task = task  # the graph points into its buffers
        self._inputs = [torch.from_numpy(array).cuda() for array in inputs]
        task(*self._inputs)  # compiles, which a capture would not allow
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph):
            for _ in range(copies):
                outputs = task(*self._inputs)
        self._outputs = outputs if isinstance(outputs, dict) else {"labels": outputs}

    def replay(self) -> None:
        self._graph.replay()
        torch.cuda.synchronize()

    def __call__(self, inputs: Sequence[Array]) -> Outputs:
        """Replay on other inputs."""
        for tensor, array in zip(self._inputs, inputs, strict=True):
            tensor.copy_(torch.from_numpy(array))
        self.replay()
        return {name: tensor.cpu().numpy() for name, tensor in self._outputs.items()}


def time_in_graph(benchmark: Any, task: GpuTask, inputs: Sequence[Array], copies: int) -> Outputs:
    """Benchmark one replay of `copies` runs, and return the outputs.

    A replay costs the host some microseconds, so a short task wants a thousand copies: its
    milliseconds then read as the task's microseconds.
    """
    graph = Graph(task, inputs, copies)
    benchmark.extra_info.update(copies=copies, card=torch.cuda.get_device_name())
    benchmark.pedantic(graph.replay, rounds=10, warmup_rounds=3)
    return graph(inputs)
