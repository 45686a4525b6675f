"""Compile routines for this processor with LLVM, load them, and keep them in the cache folder."""

import contextlib
import functools
import hashlib
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
from llvmlite import binding as llvm

from sutro_check.base.files import cache_folder, write_atomically
from sutro_check.kernels.emulator.meanings import write_routine

_LOCK = threading.Lock()


def cached(key: str, make: Callable[[], bytes]) -> bytes:
    """What `make` returns, from the disk if it can. A damaged or full cache costs only time."""
    path = cache_folder() / "compiled" / "ptx" / _emulator_digest() / _digest(key.encode())
    with contextlib.suppress(OSError):
        seal, _, content = path.read_bytes().partition(b"\n")
        if seal == _digest(path.name.encode() + content).encode():
            return content
    content = make()
    with contextlib.suppress(OSError):
        write_atomically(path, _digest(path.name.encode() + content).encode() + b"\n" + content)
    return content


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


@functools.cache
def _emulator_digest() -> str:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return _digest(llvmlite.__version__.encode() + b"".join(sources))


class Processor:
    """The routines that have been loaded for one model of processor."""

    def __init__(self, name: str, features: str) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        self._triple = llvm.get_process_triple()
        self._model = f"{self._triple} {name} {features}"
        target = llvm.Target.from_triple(self._triple)
        self._machine = target.create_target_machine(name, features, opt=2, jit=True)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), self._machine)
        self._addresses: dict[str, int] = {}

    def routine(self, form: str) -> int:
        """The address of the machine code for a form of instruction."""
        with _LOCK:
            if form not in self._addresses:
                name = f"ptx_{_digest(form.encode())}"
                content = cached(f"{self._model} {form}", lambda: self._compile(name, form))
                self._engine.add_object_file(llvm.ObjectFileRef.from_data(content))
                self._addresses[form] = self._engine.get_function_address(name)
            return self._addresses[form]

    def _compile(self, name: str, form: str) -> bytes:
        return bytes(self._machine.emit_object(self.optimised(name, form)))

    def optimised(self, name: str, form: str) -> Any:
        module = llvm.parse_assembly(str(write_routine(name, form).module))
        module.triple, module.data_layout = self._triple, str(self._machine.target_data)
        module.verify()
        options = llvm.create_pipeline_tuning_options(speed_level=1)
        passes = llvm.create_pass_builder(self._machine, options)
        passes.getModulePassManager().run(module, passes)
        return module


@functools.cache
def this_processor() -> Processor:
    return Processor(llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())
