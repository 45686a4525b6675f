"""torch.cuda's graphs and events, on CPU tensors and a simulated clock. For a worker's process.

As on a card, a replay repeats the captured operations on the captured tensors, and runs none of
the learner's Python. A function given to `launch` stands for a kernel of the learner's own.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode
from torch.utils._pytree import tree_leaves

from sutro_check.energy.figures import SENSOR_SIDE
from sutro_check.run.worker.child import Learner

_clock = SimpleNamespace(now_s=0.0)


def spend(seconds: float) -> None:
    _clock.now_s += seconds


def capture() -> object:
    """The graph that is being captured, if one is."""
    return _get_current_dispatch_mode()


def launch(kernel: Callable[[], None]) -> None:
    """Run it now or, during a capture, at each replay. It may `spend` what time it likes."""
    if graph := capture():
        assert isinstance(graph, _Graph)
        graph.steps.append((kernel, None))
    else:
        kernel()


class _Event:
    def __init__(self, enable_timing: bool) -> None:
        assert enable_timing

    def record(self) -> None:
        self._at_s: float = _clock.now_s

    def elapsed_time(self, end_event: "_Event") -> float:
        return 1000 * (end_event._at_s - self._at_s)


class _Graph(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.steps: list[tuple[Any, Any]] = []
        self._latest: tuple[float, int, float] = (-1, 0, 0)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping it means importing it, which takes seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.ops.aten._local_scalar_dense.default:
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing")
        step = functools.partial(func, *args, **(kwargs or {}))
        self.steps.append((step, result := step()))
        return result

    def replay(self) -> None:
        """After two in a row, further replays only take the time of the second."""
        ended_s, in_a_row, took_s = self._latest
        in_a_row = in_a_row + 1 if ended_s == _clock.now_s else 1
        if in_a_row > 2:
            spend(took_s)
        else:
            start_s = _clock.now_s
            self._execute()
            took_s = _clock.now_s - start_s
        self._latest = (_clock.now_s, in_a_row, took_s)

    def _execute(self) -> None:
        spend(2e-6)
        with torch.inference_mode():
            for step, captured in self.steps:
                for old, new in zip(tree_leaves(captured), tree_leaves(step()), strict=True):
                    if old is not None and old.data_ptr() != new.data_ptr():
                        old.copy_(new.reshape_as(old))  # a later step may have squeezed it


def install(learner: Learner, name: str, uuid: str, product_s: float) -> None:
    """A worker task. Each stand-in takes only arguments that the real function takes."""

    @contextlib.contextmanager
    def capturing(graph: _Graph, stream: object) -> Iterator[None]:
        with graph:
            yield

    def product(left: torch.Tensor, right: torch.Tensor, out: torch.Tensor) -> None:
        assert left.shape == right.shape == out.shape == (SENSOR_SIDE, SENSOR_SIDE)
        assert (left.dtype, torch.get_float32_matmul_precision()) == (torch.float32, "highest")
        launch(lambda: spend(product_s))

    stand_ins: dict[str, Any] = {
        "graph": capturing,
        "stream": contextlib.nullcontext,
        "synchronize": lambda: spend(1e-6),
        "_sleep": lambda cycles: spend(cycles / 1.41e9),
        "get_device_properties": lambda _: SimpleNamespace(name=name, uuid=uuid),
        "max_memory_allocated": lambda: 123_456,
    }
    for function, stand_in in stand_ins.items():
        mock.patch.object(torch.cuda, function, autospec=True, side_effect=stand_in).start()
    mock.patch.multiple(torch.cuda, CUDAGraph=_Graph, Event=_Event, Stream=object).start()
    mock.patch.object(torch, "mm", product).start()
