"""`torch.compile` and TorchScript, which here run a function as it is written."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import torch

from sutro_check.standin import memory, streams
from sutro_check.standin.notes import note
from sutro_check.standin.refusals import refusal


def install() -> None:
    real_script = torch.jit.script

    def script(obj: Any, *arguments: Any, **keywords: Any) -> Any:
        if obj.__module__.startswith("torch._"):  # torch needs its own functions really scripted
            return real_script(obj, *arguments, **keywords)
        return obj if isinstance(obj, type) else _compile(obj)

    vars(torch)["compile"] = _compile
    vars(torch.jit).update(script=script, trace=lambda func, *_, **__: _compile(func))
    vars(torch.compiler)["cudagraph_mark_step_begin"] = lambda: None


def _compile(model: Any = None, **options: Any) -> Any:
    if model is None:
        return functools.partial(_compile, **options)
    if options.get("disable"):
        return model
    if isinstance(model, torch.nn.Module):
        model.forward = _compiled()(model.forward)
        return model
    return _compiled()(model)


@contextlib.contextmanager
def _compiled() -> Iterator[None]:
    note("the rounding of torch.compile's fused kernels")
    before, memory.call.compiled = memory.call.compiled, True
    try:
        yield
    except RuntimeError as error:
        if _failed_to_capture(error):  # compiling often makes code capturable
            raise refusal("a function that can be captured only once compiled") from error
        raise
    finally:
        memory.call.compiled = before


def _failed_to_capture(error: RuntimeError) -> bool:
    """Whether the error is a breach of a capture, or torch's refusal to capture an optimizer."""
    from_an_optimizer = str(error).startswith("Attempting CUDA graph capture of step()")
    return any(from_an_optimizer or error is each.latest_breach for each in streams.captures)
