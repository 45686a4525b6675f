"""Search a plan's compiled code for instructions that break ordered FP32."""

import re

from sutro_check.kernels.compiler import ARCHITECTURES, Compiled, compile_plan
from sutro_check.kernels.plan import Plan

_INEXACT_PTX = re.compile(
    r"""\b(?: fma | mad(?=\S*\.f\d) | w?mma | wgmma )\.\S+
      | \b(?: add | sub | mul )\.f\d+             # without .rn, the assembler may fuse these
      | \S+\.(?: ftz | approx | full )\b\S*""",
    re.VERBOSE,
)
_ROUNDED_BY_ROUTINE = re.compile(r"\b(?:div|rcp|sqrt)\.rn\.f")


def audit(plan: Plan) -> list[str]:
    """One line for each kernel and architecture with an inexact opcode; none if all is well."""
    return [
        f"{kernel.name} on sm_{architecture} has {', '.join(opcodes)}"
        for architecture in ARCHITECTURES
        for kernel in compile_plan(plan, architecture)
        if (opcodes := _inexact(kernel))
    ]


def _inexact(kernel: Compiled) -> list[str]:
    """The opcodes that break ordered FP32: fused, approximate, or flushing to zero."""
    found = set(_INEXACT_PTX.findall(re.sub(r"//.*", "", kernel.ptx)))
    # A correctly rounded division or root is a routine made of FFMAs, so a kernel that has one
    # is judged on its PTX alone.
    has_routine = _ROUNDED_BY_ROUTINE.search(kernel.ptx)
    banned = r"\w*MMA" if has_routine else r"\w*MMA|FFMA|F(ADD|MUL)\S*\.FTZ"
    return sorted(found | {name for name in kernel.opcodes() if re.match(banned, name)})
