"""A driver for Triton that compiles for an A100 and runs the PTX in the emulator."""

import functools
import importlib
import math
from collections.abc import Callable, Iterable, Iterator
from types import SimpleNamespace
from typing import Any

import torch
import triton
from torch import Tensor
from triton.backends.compiler import GPUTarget
from triton.compiler import CompiledKernel, make_backend
from triton.runtime import Autotuner, JITFunction
from triton.runtime.cache import triton_key

from sutro_check.kernels import emulator
from sutro_check.standin import Races, memory, streams
from sutro_check.standin.device import A100
from sutro_check.standin.notes import note
from sutro_check.standin.refusals import refusal

_TARGET = GPUTarget("cuda", 10 * A100.major + A100.minor, A100.warp_size)
_MOST_BLOCKS = 2**31 - 1, 65_535, 65_535
_SHORT_FLOATS = {"fp16": torch.float16, "bf16": torch.bfloat16}


def warm() -> None:
    """Fills Triton's caches of its own files' hash and its assembler's version, which are slow."""
    triton_key()
    importlib.import_module("triton.experimental.gluon.nvidia.hopper")  # as the first launch does
    make_backend(_TARGET).hash()


def install(races: Races) -> None:
    triton.knobs.runtime.interpret = False
    triton.runtime.driver.set_active(_Driver(races))
    run, load, bench = JITFunction.run, CompiledKernel._init_handles, Autotuner._bench

    def run_unobserved(self: Any, *arguments: Any, **keywords: Any) -> Any:
        with torch._C.DisableTorchFunction():  # so that Triton's data_ptr calls expose no storage
            return run(self, *arguments, **keywords)

    def load_ptx(self: Any) -> None:
        load(self)
        self.function = self.asm["ptx"]

    def bench_first(self: Any, *arguments: Any, **keywords: Any) -> list[float]:
        """Choose the first configuration that fits. Timing them here would tell nothing."""
        note("the configuration that autotuning picks")
        if getattr(self, "_tuned_for", None) is self.nargs:  # a new dict in each launch
            return [math.inf] * 3
        self.do_bench = _run_once
        times: list[float] = bench(self, *arguments, **keywords)
        self._tuned_for = self.nargs if math.isfinite(times[0]) else None
        return times

    JITFunction.run, CompiledKernel._init_handles = run_unobserved, load_ptx
    Autotuner._bench = bench_first
    # Don't cache the choice on disk: a real A100 would later take it for a measured one.
    Autotuner.check_disk_cache = lambda self, key, configs, bench_fn: bench_fn()


def _run_once(kernel_call: Callable[[], None], **_: object) -> list[float]:
    streams.synchronize()  # timing needs the host, so it can't happen during a capture
    kernel_call()
    return [0.0] * 3


class _Driver:
    def __init__(self, races: Races) -> None:
        self.launcher_cls = functools.partial(_Launcher, races)
        properties = {
            "max_shared_mem": A100.shared_memory_per_block_optin,
            "max_num_regs": A100.regs_per_multiprocessor,
            "multiprocessor_count": A100.multi_processor_count,
            "warpSize": A100.warp_size,
        }
        self.utils = SimpleNamespace(
            get_device_properties=lambda device: properties,
            # A module, a function, registers, spills and the most threads.
            load_binary=lambda *_: (True, None, 32, 0, A100.max_threads_per_block),
            unload_module=lambda module: None,
        )

    def get_current_target(self) -> Any:
        return _TARGET

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int) -> int:
        return streams.current_stream().cuda_stream

    def get_active_torch_device(self) -> torch.device:
        return memory.CUDA

    def get_device_interface(self) -> Any:
        return torch.cuda

    def get_empty_cache_for_benchmark(self) -> None:
        pass

    def clear_cache(self, cache: None) -> None:
        pass


class _Launcher:
    """Launches one compiled kernel in the emulator. Triton makes one for each kernel."""

    def __init__(self, races: Races, source: Any, metadata: Any) -> None:
        self._races, self._metadata = races, metadata
        self._kinds = list(source.signature.values())

    def __call__(self, x: int, y: int, z: int, stream: int, ptx: str, *rest: Any) -> None:
        """`rest` is two kinds of metadata and two hooks, then the kernel's arguments."""
        blocks = [int(count) for count in (x, y, z)]
        if not all(0 <= count <= most for count, most in zip(blocks, _MOST_BLOCKS, strict=True)):
            raise RuntimeError(f"Triton Error [CUDA]: invalid argument: a grid of {blocks} blocks")
        if self._metadata.global_scratch_size:
            raise refusal(f"the kernel {self._metadata.name}, which needs Triton's scratch memory")
        with torch._C.DisableTorchFunction():
            arguments = list(_parameters(self._kinds, rest[4:]))
        with memory.plain_torch():
            exposed = [memory.as_bytes(storage) for storage in memory.exposed]
        streams.enqueue(self._run, ptx, blocks, arguments, exposed, repeatable=True)

    def _run(
        self, ptx: str, blocks: list[int], arguments: list[Any], exposed: list[Tensor]
    ) -> None:
        with torch._C.DisableTorchFunction():
            storages = [t.untyped_storage() for t in memory.tensors_in([arguments, exposed])]
            values = [a.data_ptr() if isinstance(a, Tensor) else a for a in arguments]
        buffers = [(storage.data_ptr(), storage.nbytes()) for storage in storages]
        threads, shared_bytes = A100.warp_size * self._metadata.num_warps, self._metadata.shared
        launch = blocks, threads, shared_bytes, values, buffers
        try:
            kernel = emulator.load(ptx)
            if self._races == "note":
                self._races = "ignore"
                if race := kernel.watch(*launch):
                    note(f"a kernel with a data race ({race})")
            else:
                kernel.launch(*launch, check=self._races == "raise")
        except emulator.Unsupported as error:
            raise refusal(f"the kernel {self._metadata.name}: {error}") from None
        if inexact := sorted({opcode.partition(".")[0] for opcode in kernel.inexact}):
            note(f"the rounding of {', '.join(inexact)} in the kernel {kernel.name}")


def _parameters(kinds: Iterable[Any], arguments: Iterable[Any]) -> Iterator[Any]:
    """One tensor or number for each parameter of the PTX."""
    for kind, argument in zip(kinds, arguments, strict=True):
        if isinstance(kind, tuple):
            yield from _parameters(kind, argument)
        elif kind.startswith("tensordesc"):
            raise refusal("a tensor descriptor made on the host")
        elif kind.startswith("*"):
            yield _pointer(argument)
        elif kind in _SHORT_FLOATS:
            yield int(torch.tensor(argument, dtype=_SHORT_FLOATS[kind]).view(torch.uint16))
        elif kind != "constexpr":
            yield argument


def _pointer(argument: Any) -> Tensor | int:
    argument = getattr(argument, "base", argument)  # triton.reinterpret wraps a tensor
    if not isinstance(argument, Tensor):
        return argument.data_ptr() if hasattr(argument, "data_ptr") else int(argument or 0)
    if argument.numel() and memory.place_of(argument) is memory.Place.HOST:
        raise ValueError("Pointer argument cannot be accessed from Triton (cpu tensor?)")
    return argument
