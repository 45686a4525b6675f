"""Puts the parts of the stand-in in place."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch

from sutro_check.standin import autocast, device, launches, memory, refusals
from sutro_check.standin.functions import Functions
from sutro_check.standin.notes import note
from sutro_check.standin.operators import Operators


def warm() -> None:
    launches.warm()


def install(check_races: bool) -> None:
    if torch.compile is _compile:
        raise RuntimeError("the stand-in for CUDA is already installed in this process")
    refusals.refuse_native_cuda()
    memory.cache_allocations()
    device.install()
    autocast.install()
    launches.install(check_races)
    vars(torch)["compile"] = _compile
    torch.jit._state.disable()  # TorchScript then runs as Python

    # torch switches a mode off inside each function that it sees, `backward` included, and
    # keeps its modes for each thread. The entry's own Python can run in both places.
    vars(torch.autograd)["_engine_run_backward"] = _within(
        torch.autograd.graph._engine_run_backward, Functions
    )
    thread: Any = threading.Thread
    thread._bootstrap_inner = _within(_within(thread._bootstrap_inner, Functions), Operators)
    Functions().__enter__()  # type: ignore[no-untyped-call]
    Operators().__enter__()  # type: ignore[no-untyped-call]


def _compile(model: Any = None, **options: Any) -> Any:
    """`torch.compile`, which here runs the function as it is written."""
    if model is None:
        return functools.partial(_compile, **options)
    if options.get("disable"):
        return model
    if isinstance(model, torch.nn.Module):
        model.forward = _within(model.forward, _compiled)
        return model
    return _within(model, _compiled)


@contextlib.contextmanager
def _compiled() -> Iterator[None]:
    note("the rounding of torch.compile's fused kernels")
    before, memory.call.compiled = memory.call.compiled, True
    try:
        yield
    finally:
        memory.call.compiled = before


def _within(function: Callable[..., Any], context: Callable[[], Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapped(*arguments: Any, **keywords: Any) -> Any:
        with context():
            return function(*arguments, **keywords)

    return wrapped
