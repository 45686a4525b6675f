"""What a measurement asks of a job. These run in the learner's process, where CUDA is."""

import hashlib
import math
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sutro_check.base.arrays import Array, Outputs
from sutro_check.errors import InputError
from sutro_check.run.worker.child import Learner
from sutro_check.run.worker.tasks import as_arrays, gpu_task, named

_PTX_DEBUGGING = re.compile(
    r"//.*|^\s*\.(loc|file)\s.*|^\$L__(tmp|func_)\w+:|^\s*\.section\s+\.debug[^}]*}", re.MULTILINE
)
"""Comments, source positions and their labels. They name the job's temporary folder."""


def capture_sensor_load(learner: Learner, side: int, device: str) -> None:
    """An FP32 matrix product on constant operands. No submission code is imported."""
    import torch

    from sutro_check.energy.graph import Graph, warm_up

    torch.set_float32_matmul_precision("highest")  # no TF32
    left, right, product = torch.ones(3, side, side, device=device)

    def multiply() -> None:
        torch.mm(left, right, out=product)

    warm_up(multiply)
    learner.state["graphs"] = [Graph(multiply)]


def prepare(learner: Learner, inputs: list[Array], device: str) -> None:
    """Set up, and run once: this compiles the kernels, and shows which inputs the task changes."""
    import torch
    import triton

    from sutro_check.energy.graph import warm_up

    triton.knobs.compilation.listener = note_ptx(learner.state.setdefault("ptx", {}))
    task = gpu_task(learner)
    originals = [torch.from_numpy(array).to(device) for array in inputs]
    given = [tensor.clone() for tensor in originals]

    def run() -> Any:  # on aliases, whose shapes and flags the task is free to change
        return task(*(tensor.detach() for tensor in given))

    warm_up(run)
    pairs = list(zip(given, originals, strict=True))
    changed = [pair for pair in pairs if not torch.equal(*pair)]

    def restore_and_run() -> Any:
        for tensor, original in changed:
            tensor.copy_(original)
        return run()

    learner.state.update(task=restore_and_run, inputs=pairs, graphs=[])


def note_ptx(hashes: dict[str, str]) -> Callable[..., None]:
    """A listener for Triton, which calls it for each kernel that it compiles or finds cached."""

    def listener(metadata_group: dict[str, str], **_: object) -> None:
        for name, path in metadata_group.items():
            if name.endswith(".ptx"):
                words = _PTX_DEBUGGING.sub("", Path(path).read_text()).split()
                digest = hashlib.sha256(" ".join(words).encode()).hexdigest()
                hashes[f"{len(hashes)}:{name}"] = digest

    return listener


def capture(learner: Learner, tasks_per_replay: int) -> float:
    """Captures a graph, and returns the seconds of one replay.

    The first graph captured holds one task. The latest is the one that the trials replay.
    """
    from sutro_check.energy.graph import Graph

    graph = Graph(learner.state["task"], tasks_per_replay)
    learner.state["graphs"].append(graph)  # all stay, as they share their stream's workspaces
    return min(graph.replay_once_s() for _ in range(3))  # the first also uploads the graph


def replay(learner: Learner, replays: int) -> float:
    seconds: float = learner.state["graphs"][-1].replay_s(replays)
    return seconds


def time_one_task(learner: Learner, inputs: list[Array]) -> float:
    """Times the one-task graph on these inputs.

    A graph of many tasks would hide a learner that caches results: only its first task is slow.
    """
    _load(learner, inputs)
    seconds: float = learner.state["graphs"][0].replay_once_s()
    return seconds


def outputs(learner: Learner, inputs: list[Array]) -> Outputs:
    """Replay the timed graph. Its output buffers are poisoned first, so nothing old can pass."""
    import torch

    graph = learner.state["graphs"][-1]
    with torch.inference_mode():  # which can also fill inference tensors and leaves of autograd
        for name, tensor in named(graph.returned).items():
            if not isinstance(tensor, torch.Tensor):
                raise InputError(f"it returned {name} that are no tensor, so no replay writes them")
            tensor.fill_(math.nan if tensor.is_floating_point() else 99)
    _load(learner, inputs)
    graph.replay_s(1)
    return as_arrays(graph.returned)


def describe(learner: Learner) -> tuple[str, list[str], dict[str, str], int]:
    """The CUDA version, the modules imported, the PTX's hashes and the allocator's peak."""
    import torch

    modules = [name for name in sys.modules if name.startswith("sutro_check.")]
    peak_bytes = torch.cuda.max_memory_allocated()
    return str(torch.version.cuda), modules, learner.state["ptx"], peak_bytes


def _load(learner: Learner, inputs: list[Array]) -> None:
    import torch

    for pair, array in zip(learner.state["inputs"], inputs, strict=True):
        for tensor in pair:
            tensor.copy_(torch.from_numpy(array))
