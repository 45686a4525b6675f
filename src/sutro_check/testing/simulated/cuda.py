"""A simulated clock for the stand-in for CUDA, so that it can be timed. For a worker's process.

A function given to `launch` stands for a kernel of the learner's own.
"""

from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch

from sutro_check import standin
from sutro_check.energy.figures import SENSOR_SIDE
from sutro_check.standin import device, graphs, memory, streams

_clock = SimpleNamespace(now_s=0.0)


def spend(seconds: float) -> None:
    _clock.now_s += seconds


def launch(kernel: Callable[[], None]) -> None:
    """Run it now or, during a capture, at each replay. It may `spend` what time it likes."""
    with memory.plain_torch():
        streams.enqueue(kernel)


class _TimedGraph(graphs.CUDAGraph):
    _latest: tuple[float, int, float] = (-1, 0, 0)

    def replay(self) -> None:
        """Replays the graph.

        From the third in a row, it only advances the clock as the second did.
        """
        ended_s, in_a_row, took_s = self._latest
        in_a_row = in_a_row + 1 if ended_s == _clock.now_s else 1
        if in_a_row > 2:
            spend(took_s)
        else:
            start_s = _clock.now_s
            spend(2e-6)
            super().replay()
            took_s = _clock.now_s - start_s
        self._latest = (_clock.now_s, in_a_row, took_s)


def install(name: str, uuid: str, product_s: float) -> None:
    """`product_s` is how long the sensor check's matrix product takes."""

    def product(left: torch.Tensor, right: torch.Tensor, out: torch.Tensor) -> None:
        assert left.shape == right.shape == out.shape == (SENSOR_SIDE, SENSOR_SIDE)
        assert (left.dtype, torch.get_float32_matmul_precision()) == (torch.float32, "highest")
        launch(lambda: spend(product_s))

    def synchronize() -> None:
        streams.synchronize()
        spend(1e-6)

    standin.install()
    streams.clock_s = lambda: _clock.now_s
    timed: dict[str, Any] = {
        "CUDAGraph": _TimedGraph,
        "synchronize": synchronize,
        "_sleep": lambda cycles: spend(cycles / 1.41e9),
        "get_device_properties": lambda _: replace(device.A100, name=name, uuid=uuid),
        "max_memory_allocated": lambda: 123_456,
    }
    mock.patch.multiple(torch.cuda, **timed).start()
    mock.patch.object(torch, "mm", product).start()
