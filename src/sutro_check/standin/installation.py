"""Puts the parts of the stand-in in place."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import torch

from sutro_check.standin import (
    Races,
    autocast,
    compiling,
    device,
    launches,
    memory,
    refusals,
    streams,
)
from sutro_check.standin.functions import Functions, observed
from sutro_check.standin.operators import Operators


def warm() -> None:
    launches.warm()


def install(races: Races) -> None:
    if vars(torch.cuda)["Stream"] is streams.Stream:
        raise RuntimeError("the stand-in for CUDA is already installed in this process")
    refusals.refuse_native_cuda()
    memory.cache_allocations()
    device.install()
    autocast.install()
    compiling.install()
    launches.install(races)
    _follow_the_entrys_python()
    Functions().__enter__()  # type: ignore[no-untyped-call]
    Operators().__enter__()  # type: ignore[no-untyped-call]


def _follow_the_entrys_python() -> None:
    """Keeps the stand-in active in `backward`, in autograd's hooks and in new threads.

    torch's modes are otherwise off there, and the entry's Python can run in all three.
    """
    engine = torch.autograd.graph._engine_run_backward
    vars(torch.autograd)["_engine_run_backward"] = _within(engine, observed)

    push = torch._C._autograd._push_saved_tensors_default_hooks
    vars(torch._C._autograd)[push.__name__] = lambda pack, unpack: push(
        _within(pack, observed), _within(unpack, observed)
    )

    thread: Any = threading.Thread
    thread._bootstrap_inner = _within(_within(thread._bootstrap_inner, Functions), Operators)


def _within(function: Callable[..., Any], context: Callable[[], Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapped(*arguments: Any, **keywords: Any) -> Any:
        with context():
            return function(*arguments, **keywords)

    return wrapped
