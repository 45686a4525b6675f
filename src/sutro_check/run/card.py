"""The NVIDIA card: whether there is one, and taking turns on it. No CUDA context opens here."""

import ctypes.util
import functools
import importlib.util
import subprocess
import sys

from filelock import FileLock

from sutro_check.base.files import cache_folder, can_write_in
from sutro_check.errors import UnavailableError

DEVICE = "cuda"
"""Where a `gpu` function's tensors are: the first card that CUDA_VISIBLE_DEVICES leaves."""


@functools.cache
def why_no_card() -> str | None:
    """What stands between this machine and a GPU run, in one line; None if nothing does."""
    if ctypes.util.find_library("cuda") is None:
        return "no NVIDIA driver is installed"
    if importlib.util.find_spec("torch") is None:
        return "torch is not installed: install sutro-check with its `gpu` extra"
    probe = "import torch; raise SystemExit(not torch.cuda.is_available())"
    if subprocess.run([sys.executable, "-P", "-c", probe], capture_output=True).returncode:
        return "torch sees no CUDA device"
    return None


def exclusive() -> FileLock:
    """Hold this while using the card: a second submission on it would spoil a measurement."""
    if not can_write_in(folder := cache_folder()):
        raise UnavailableError(f"{folder} can't be written: set SUTRO_CACHE_DIR to another folder")
    return FileLock(folder / "card.lock", is_singleton=True)
