"""The rest of `torch.cuda`, answering as an A100 with 80 GB would."""

import contextlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from sutro_check.standin import generators, graphs, streams
from sutro_check.standin.memory import CUDA, require_card_zero, tensors_in
from sutro_check.standin.refusals import refusal


@dataclass(frozen=True)
class Properties:
    name: str = "NVIDIA A100-SXM4-80GB (emulated)"
    uuid: str = "00000000-0000-0000-0000-000000000000"
    major: int = 8
    minor: int = 0
    multi_processor_count: int = 108
    total_memory: int = 80 * 2**30
    L2_cache_size: int = 40 * 2**20
    warp_size: int = 32
    max_threads_per_block: int = 1024
    max_threads_per_multi_processor: int = 2048
    regs_per_multiprocessor: int = 65_536
    shared_memory_per_block: int = 48 * 1024
    shared_memory_per_block_optin: int = 163 * 1024
    shared_memory_per_multiprocessor: int = 164 * 1024
    is_integrated: int = 0
    is_multi_gpu_board: int = 0


A100 = Properties()

_ANSWERS: dict[str, object] = {
    "is_available": True,
    "is_initialized": True,
    "is_bf16_supported": True,
    "is_tf32_supported": True,
    "device_count": 1,
    "current_device": 0,
    "get_device_name": A100.name,
    "get_device_capability": (A100.major, A100.minor),
    "get_device_properties": A100,
    "mem_get_info": (A100.total_memory, A100.total_memory),
    **dict.fromkeys(["memory_allocated", "max_memory_allocated"], 0),
    **dict.fromkeys(["memory_reserved", "max_memory_reserved"], 0),
    **dict.fromkeys(["init", "empty_cache", "reset_peak_memory_stats", "_sleep"]),
    **dict.fromkeys(["set_per_process_memory_fraction", "set_sync_debug_mode"]),
}


def install() -> None:
    generator = generators.default
    generator.seed()
    shared: dict[str, Any] = {
        "current_stream": streams.current_stream,
        "set_stream": streams.set_stream,
        "synchronize": streams.synchronize,
        "is_available": _answering(True),
        "device_count": _answering(1),
    }
    stand_ins = {name: _answering(answer) for name, answer in _ANSWERS.items()} | {
        **shared,
        "Stream": streams.Stream,
        "Event": streams.Event,
        "StreamContext": streams.StreamContext,
        "stream": streams.StreamContext,
        "default_stream": streams.default_stream,
        "is_current_stream_capturing": lambda: streams.current_capture() is not None,
        "CUDAGraph": graphs.CUDAGraph,
        "graph": graphs.graph,
        "graph_pool_handle": graphs.graph_pool_handle,
        "set_device": _set_device,
        "device": _OnDevice,
        "device_of": contextlib.nullcontext,
        **dict.fromkeys(["manual_seed", "manual_seed_all"], _manual_seed),
        **dict.fromkeys(["seed", "seed_all"], generator.seed),
        "initial_seed": generator.initial_seed,
        "get_rng_state": lambda device="cuda": generator.get_state(),
        "set_rng_state": lambda new_state, device="cuda": generator.set_state(new_state),
        "_lazy_init": _start_cuda,
        "_compile_kernel": _compile_kernel,
    }
    for name, stand_in in stand_ins.items():
        home = sys.modules[getattr(torch.cuda, name).__module__]
        for module in {torch.cuda, home}:
            setattr(module, name, stand_in)
    vars(torch.cuda)["default_generators"] = (generator,)
    vars(torch.cuda.nvtx).update(dict.fromkeys(["range_push", "range_pop", "mark"], _answering(0)))
    vars(torch.accelerator).update(
        shared, current_accelerator=_answering(torch.device("cuda")), current_device_index=lambda: 0
    )
    vars(torch.backends.cuda).update(is_built=_answering(True), **_library_choices())
    vars(torch._C)["_group_tensors_by_device_and_dtype"] = _grouping()
    vars(torch).update(Generator=generators.Generator, set_float32_matmul_precision=_precision())


def _answering(answer: object) -> Callable[..., Any]:
    return lambda *_, **__: answer


def _library_choices() -> dict[str, Callable[..., Any]]:
    """Replacements for the functions that choose a BLAS or linear-algebra library.

    A CPU build of torch refuses to prefer cuSOLVER or cuBLASLt. Here the choice is ignored.
    """
    return {
        "preferred_linalg_library": _answering(torch._C._LinalgBackend.Default),
        "preferred_blas_library": _answering(torch._C._BlasBackend.Cublas),
    }


def _precision() -> Callable[[str], None]:
    """A `set_float32_matmul_precision` that treats "medium" as "high".

    On a card both mean TF32. On some CPUs "medium" would mean bfloat16.
    """
    real = torch.set_float32_matmul_precision
    return lambda precision: real("high" if precision == "medium" else precision)


def _grouping() -> Callable[..., Any]:
    """A replacement for the optimizers' grouping of tensors by device.

    torch does it in C++, which would report the CPU for all of them.
    """
    real = torch._C._group_tensors_by_device_and_dtype

    def grouped(*arguments: Any) -> dict[Any, Any]:
        groups = real(*arguments).items()
        return {(tensors_in(group[0])[0].device, dtype): group for (_, dtype), group in groups}

    return grouped


def _manual_seed(seed: int) -> None:
    generators.default.manual_seed(int(seed))


def _set_device(device: Any) -> None:
    named = CUDA if device is None else device
    require_card_zero(named if isinstance(named, int) else torch.device(named).index)


class _OnDevice(contextlib.nullcontext[None]):
    def __init__(self, device: Any) -> None:
        super().__init__()
        _set_device(device)


def _start_cuda() -> None:
    """Refuses any use of the real driver. torch calls this first, as `torch.cuda._lazy_init`."""
    caller = sys._getframe(1)
    within_torch = caller.f_globals.get("__name__", "").startswith("torch.")
    what = f"{caller.f_globals['__name__']}.{caller.f_code.co_name}" if within_torch else "the call"
    raise refusal(f"{what} at line {caller.f_lineno}, which needs CUDA's driver")


def _compile_kernel(*_: object, **__: object) -> None:
    raise refusal("a kernel for NVRTC")
