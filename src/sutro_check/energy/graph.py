"""Every use of CUDA's streams, graphs and events. Only a worker imports this."""

import functools
from collections.abc import Callable
from typing import Any

import torch

_HEAD_START_CYCLES = 2_000_000


@functools.cache
def _stream() -> Any:
    return torch.cuda.Stream()  # type: ignore[no-untyped-call]


def _event() -> Any:
    return torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call]


def warm_up(work: Callable[[], object]) -> None:
    """Run on the stream that captures: cuBLAS and autograd set themselves up for each stream."""
    torch.cuda.synchronize()
    with torch.cuda.stream(_stream()):
        work()
    torch.cuda.synchronize()


class Graph:
    """`copies` runs of some work that has been warmed up."""

    def __init__(self, work: Callable[[], Any], copies: int = 1) -> None:
        self._work = work  # the graph points into its tensors
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph, stream=_stream()):
            for _ in range(copies):
                self.returned = work()

    def replay_s(self, replays: int) -> float:
        """Returns once the whole device is done."""
        start, end = _event(), _event()
        start.record()
        for _ in range(replays):
            self._graph.replay()
        end.record()
        torch.cuda.synchronize()
        return float(start.elapsed_time(end)) / 1000

    def replay_once_s(self) -> float:
        """The device spins while the host queues the replay, whose jitter could swamp a task."""
        torch.cuda._sleep(_HEAD_START_CYCLES)  # type: ignore[no-untyped-call]
        return self.replay_s(1)
