"""Compile a plan for a card that is not here, and read the code that comes out."""

import re
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any
from unittest import mock

import numpy as np
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

from sutro_check.kernels.plan import WARP, Launch, Plan

ARCHITECTURES = (80, 90)
"""sm_80 is the A100; sm_90 is the H100 and the H200."""


@dataclass(frozen=True)
class Compiled:
    """One kernel, specialised as Triton would for the launch on a card."""

    name: str
    ptx: str
    cubin: bytes
    parameters: tuple[str, ...]
    """The arguments that are left once constants are folded in."""
    dynamic_shared_bytes: int

    @cached_property
    def sass(self) -> dict[int, str]:
        """The machine instructions, by address."""
        lines = re.findall(r"/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;", _dump(self.cubin, "-sass"))
        return {int(address, 16): text for address, text in lines}

    @cached_property
    def resources(self) -> dict[str, int]:
        """REG is registers for each thread, and STACK is the bytes that did not fit in them."""
        usage = re.findall(r"\b([A-Z]+):(\d+)", _dump(self.cubin, "-res-usage"))
        return {name: int(amount) for name, amount in usage}

    def opcodes(self, first: int = 0, last: float = np.inf) -> Counter[str]:
        """How often each machine instruction stands between two addresses."""
        texts = (text for address, text in self.sass.items() if first <= address <= last)
        return Counter(re.sub(r"^@\S+ ", "", text).split()[0] for text in texts)

    def longest_loop(self) -> tuple[int, int]:
        """The first and last address of the loop that spans the most code."""
        jumps = [
            (int(target[1], 16), address)
            for address, text in self.sass.items()
            if (target := re.search(r"\bBRA\b.*0x(\w+)", text))
        ]
        return max(jumps, key=lambda jump: jump[1] - jump[0])


@lru_cache(maxsize=64)
def _dump(cubin: bytes, flag: str) -> str:
    """What cuobjdump prints. Disassembling takes about half a second, even for a small kernel."""
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, flag, file.name]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def compile_launch(plan: Plan, launch: Launch, architecture: int) -> Compiled:
    """Compiles a launch by Triton's own launch path, with no launch, so the code is a card's."""
    pointers = {
        name: triton.MockTensor(getattr(tl, np.dtype(buffer.dtype).name))
        for name, buffer in {**plan.inputs, **plan.buffers}.items()
    }
    with mock.patch.object(triton.runtime.driver, "_active", _AbsentCard(architecture)):
        kernel = launch.kernel.run(grid=launch.blocks, warmup=True, **launch.keywords(pointers))
    parameters = tuple(name for name, kind in kernel.src.signature.items() if kind != "constexpr")
    return Compiled(
        kernel.name, kernel.asm["ptx"], kernel.asm["cubin"], parameters, kernel.metadata.shared
    )


def compile_plan(plan: Plan, architecture: int) -> list[Compiled]:
    """Each different kernel that the plan launches, in order."""
    launches = plan.launches(most_repeats=1)
    return list(dict.fromkeys(compile_launch(plan, launch, architecture) for launch in launches))


@dataclass(frozen=True)
class _AbsentCard:
    """A fake Triton driver, with only the methods that compiling calls."""

    architecture: int

    def get_current_device(self) -> str:
        return f"sm_{self.architecture}"  # keys Triton's caches, apart from any real card's

    def get_current_stream(self, device: str) -> None:
        return None

    def get_current_target(self) -> Any:
        return GPUTarget("cuda", self.architecture, WARP)
