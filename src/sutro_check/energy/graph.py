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
    """Runs `work` once on the capture stream: cuBLAS and autograd initialise for each stream."""
    torch.cuda.synchronize()
    with torch.cuda.stream(_stream()):
        work()
    torch.cuda.synchronize()


class Graph:
    """A CUDA graph of `copies` runs of `work`. Call `warm_up(work)` first."""

    def __init__(self, work: Callable[[], Any], copies: int = 1) -> None:
        self._work = work  # the graph points into its tensors
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph, stream=_stream()):
            for _ in range(copies):
                self.returned = work()

    def replay_s(self, replays: int) -> float:
        """Replays the graph, waits for the whole device, and returns the seconds by CUDA events."""
        start, end = _event(), _event()
        start.record()
        for _ in range(replays):
            self._graph.replay()
        end.record()
        torch.cuda.synchronize()
        return float(start.elapsed_time(end)) / 1000

    def replay_once_s(self) -> float:
        """Times one replay.

        The device is first kept busy, so that the host has queued the replay before it can start.
        Otherwise the launch's jitter could exceed a short task's time.
        """
        torch.cuda._sleep(_HEAD_START_CYCLES)  # type: ignore[no-untyped-call]
        return self.replay_s(1)
