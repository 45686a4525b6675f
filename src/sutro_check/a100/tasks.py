"""The worker's side of a call. These run in the entry's process, and the judge trusts none."""

import gc
import importlib
import mmap
import os
import random
import tempfile
from pathlib import Path

import numpy as np

from sutro_check.base.arrays import Array
from sutro_check.errors import InputError
from sutro_check.run.worker.child import Learner
from sutro_check.tiers import CLASSES

_FLUSH_BYTES = 256 << 20
"""Writing this much leaves nothing of the inputs in the card's L2 cache."""
_NO_CLASS = 255


def start(learner: Learner, rows: int, dimensions: int, timed: bool) -> tuple[str, str, str]:
    """Make the file that draws arrive in, and the three tensors that every call is given.

    Returns the file's path, the card's name and torch's version.
    """
    if timed:  # the warm-up has a time limit, so let torch.compile use the cores as it would
        os.environ.pop("TORCHINDUCTOR_COMPILE_THREADS", None)
    import torch

    blank = (torch.zeros(rows, dimensions), torch.zeros(rows, dtype=torch.int64))
    shapes = (*blank, blank[0])
    path = Path(tempfile.gettempdir(), "inputs")
    path.write_bytes(bytes(sum(each.nbytes for each in shapes)))
    with path.open("r+b") as file:
        shared = mmap.mmap(file.fileno(), 0)
    sources, offset = [], 0
    for each in shapes:
        flat = torch.frombuffer(shared, dtype=each.dtype, count=each.numel(), offset=offset)
        sources.append(flat.view(each.shape))
        offset += each.nbytes
    learner.state.update(
        sources=sources,
        inputs=[each.to("cuda") for each in shapes],
        flush=torch.empty(_FLUSH_BYTES // 4 if timed else 0, dtype=torch.int32, device="cuda"),
        method=lambda train_x, train_y, test_x: torch.zeros(rows, dtype=torch.int64, device="cuda"),
        clock=(torch.cuda.Event, torch.cuda.synchronize),  # before the entry could replace them
    )
    return str(path), torch.cuda.get_device_name(), str(torch.__version__)


def load(learner: Learner, function: str) -> None:
    """Import the entry. Until then, `call` runs a method that does nothing."""
    learner.state["method"] = getattr(importlib.import_module("submission"), function)


def collect_garbage(learner: Learner) -> None:
    gc.collect()


def reseed(learner: Learner) -> None:
    """Put the global random generators in one fixed state."""
    import torch

    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)


def call(learner: Learner) -> tuple[float, Array]:
    """Run the method on the draw in the file. Returns its milliseconds and its labels."""
    import torch

    state = learner.state
    event, synchronize = state["clock"]
    for tensor, source in zip(state["inputs"], state["sources"], strict=True):
        tensor.copy_(source)
    synchronize()
    state["flush"].zero_()
    synchronize()
    began, ended = event(enable_timing=True), event(enable_timing=True)
    began.record()
    returned = state["method"](*state["inputs"])
    ended.record()
    synchronize()
    time_ms = began.elapsed_time(ended)
    _require_labels(returned, len(state["sources"][-1]))
    wide = returned.to(torch.int64)
    labels = torch.where((wide >= 0) & (wide < CLASSES), wide, _NO_CLASS)
    return time_ms, labels.to(torch.uint8).cpu().numpy()


def multiply(learner: Learner, side: int, count: int) -> bool:
    """FP32 matrix products, for the sensor check. Returns whether the product is exact."""
    import torch

    if "factor" not in learner.state:  # `side` is a power of 4, so every sum is exactly 1
        learner.state["factor"] = torch.full((side, side), side**-0.5, device="cuda")
    factor = learner.state["factor"]
    product = torch.empty_like(factor)
    for _ in range(count):
        torch.matmul(factor, factor, out=product)  # TF32 is off until an entry turns it on
    return bool((product == 1).all())


def _require_labels(returned: object, rows: int) -> None:
    import torch

    integers = (torch.int8, torch.int16, torch.int32, torch.int64, torch.uint8)
    if type(returned) is not torch.Tensor:
        raise InputError(f"it returned {type(returned).__name__}, and must return a torch.Tensor")
    if returned.shape != (rows,):
        raise InputError(f"it returned the shape {tuple(returned.shape)}, and not ({rows},)")
    if returned.dtype not in integers:
        raise InputError(f"it returned {returned.dtype}, and labels must be integers")
    if not returned.is_cuda:
        raise InputError(f"it returned a tensor on {returned.device}, and not on test_x's device")
