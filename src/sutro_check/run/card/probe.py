"""Starts CUDA and launches kernels as an entry would, and explains the first step that fails."""

import os
import shutil
import sysconfig
import tempfile
from pathlib import Path

from sutro_check.run.worker.child import Learner

_REINSTALL = "Install sutro-check with its `gpu` extra, in a new environment."
_FIRST_DRIVER = {12: 525, 13: 580}
"""The oldest Linux driver that runs each major version of CUDA."""


def first_fault(learner: Learner, driver_cuda: int) -> str | None:
    """Runs in a worker. Returns the first error, with its remedy on the next line, or None."""
    try:
        import torch
    except Exception as error:
        return _fault("torch can't be imported", error, _REINSTALL)
    if torch.version.cuda is None:
        return (
            f"torch {torch.__version__} is built without CUDA.\n"
            "Uninstall it, and install a CUDA build: on Linux, PyPI's torch is one."
        )
    try:
        word = torch.ones(1, device="cuda")
        torch.cuda.synchronize()
    except Exception as error:
        return _fault("CUDA does not start", error, _cuda_remedy(torch.version.cuda, driver_cuda))
    # A launcher that was cached earlier would hide a compiler that has gone since.
    os.environ["TRITON_CACHE_DIR"] = tempfile.mkdtemp()
    try:
        from sutro_check.run.card.kernel import clear

        clear[(1,)](word)
        torch.cuda.synchronize()
    except Exception as error:
        return _fault("Triton can't launch a kernel", error, _triton_remedy(error))
    return None


def _fault(step: str, error: Exception, remedy: str) -> str:
    return f"{step}: {type(error).__name__}: {' '.join(str(error).split()):.600}\n{remedy}"


def _cuda_remedy(torch_cuda: str, driver_cuda: int) -> str:
    needed, offered = int(torch_cuda.partition(".")[0]), driver_cuda // 1000
    if needed <= offered:
        return "Check with `nvidia-smi` that the card is free, and that this torch supports it."
    upgrade = (
        f"version {_FIRST_DRIVER[needed]} or later" if needed in _FIRST_DRIVER else "a newer one"
    )
    downgrade = "`pip install 'torch==2.10.*'`, which uses CUDA 12"
    return (
        f"This torch needs CUDA {needed}, and the driver runs only CUDA {offered}. Upgrade the "
        f"driver to {upgrade}{f', or {downgrade}' if offered == 12 else ''}."
    )


def _triton_remedy(error: Exception) -> str:
    """The likely fix for a failed launch. Triton builds a C launcher against Python and libcuda."""
    if isinstance(error, ModuleNotFoundError):
        return _REINSTALL
    compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    if not any(map(shutil.which, compilers)):
        return "Triton needs a C compiler: install gcc, or set CC to a compiler's path."
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        return "Triton needs Python.h: install this Python's headers (python3-dev on Debian)."
    if "libcuda" in str(error):
        return "Set TRITON_LIBCUDA_PATH to the folder that holds libcuda.so.1."
    return (
        "Check that gcc can build a C program, and that this Triton supports the card and driver."
    )
