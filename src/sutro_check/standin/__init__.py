"""A stand-in for CUDA, on which an entry's unchanged GPU code runs on the CPU.

It gives the code's outputs, and never its time or its energy. docs/stand-in.md says how it works
and where it differs from a card. Only `warm` and `install` import torch.
"""

import importlib.util
from typing import Literal

from sutro_check.standin.notes import caveats
from sutro_check.standin.refusals import CannotEmulateError, why_not_checked

__all__ = ["CannotEmulateError", "caveats", "install", "warm", "why_not", "why_not_checked"]

Races = Literal["ignore", "note", "raise"]


def why_not() -> str | None:
    """What keeps the stand-in from running on this machine, in one line, or None."""
    for module in ("torch", "triton"):
        if importlib.util.find_spec(module) is None:
            return f"{module} is not installed: install sutro-check with its `gpu` extra"
    return None


def warm() -> None:
    """Do the slow part of `install` once, in a process that will fork. Nothing is patched."""
    from sutro_check.standin import installation

    installation.warm()


def install(races: Races = "ignore") -> None:
    """Give this process an emulated A100 for the rest of its life. Import the entry afterwards.

    `races` is what to do about data races in Triton kernels. "note" checks the start of each
    kernel's first launch, and makes a race a caveat. "raise" checks everything, much more slowly.
    """
    from sutro_check.standin import installation

    installation.install(races)
