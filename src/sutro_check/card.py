"""Whether there is an NVIDIA card to run on, found without opening a CUDA context here."""

import ctypes.util
import functools
import importlib.util
import subprocess
import sys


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
