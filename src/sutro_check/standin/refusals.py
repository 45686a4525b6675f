"""Distinguishes the stand-in's own limits from an entry's errors. This imports no torch."""

import os
import re
import shutil
import sys
import traceback
from collections.abc import Iterator
from typing import Any

from sutro_check.errors import NotCheckedError
from sutro_check.standin.notes import note

_COMPILER = re.compile(r"(?:^|[/\s'\"])(nvcc|ninja|nvidia-smi)(?:$|[\s'\"])")
_LIBRARY = re.compile(r"\blib(?:cuda|cudart|nvrtc|nvJitLink|cublas(?:Lt)?|cusolver|cudnn)\b")
_PACKAGES = {"cuda", "cupy", "cutlass", "flash_attn", "nvmath", "pycuda", "pynvrtc", "xformers"}
_MODULES = {"numba.cuda", "torch.utils.cpp_extension"}
_SIGNS = re.compile(
    r"\b(?:nvcc|nvrtc|NVRTC|libnvrtc|libcuda|libcudart|CUDA_HOME|CudaSupportError)\b"
    r"|Torch not compiled with CUDA|PyTorch is not linked with support for cuda"
    r"|without ATen_cuda library|no NVIDIA driver|dummy base class"
    r"|(?:has no attribute|cannot import name) '_\w*(?i:cuda)\w*'"
    r"|torch\.cuda\.\w+Tensor not available"
)

_refused: list[str] = []


class CannotEmulateError(NotCheckedError):
    """The code needs something that only a card has. It is not the entry's fault."""


def refusal(what: str) -> CannotEmulateError:
    """Returns the error for something that the stand-in can't run.

    It is also remembered, because the entry may catch it.
    """
    _refused.append(f"the stand-in for CUDA can't run {what}")
    note(f"what the entry does in place of {what}")
    return CannotEmulateError(_refused[-1])


def why_not_checked(error: BaseException) -> str | None:
    """Why a run that raised `error` says nothing about the entry. None if the fault is its own.

    After a refusal no error is blamed on the entry, which has left the path that a card takes.
    """
    if _refused:
        return _refused[0]
    for cause in _causes(error):
        if isinstance(cause, CannotEmulateError):
            return str(cause)
        if type(cause).__module__ == "triton.compiler.errors":  # it quotes the kernel's comments
            return None
        if isinstance(cause, AttributeError) and _is_ours(cause.obj):
            return f"the stand-in for CUDA has no {type(cause.obj).__name__}.{cause.name}"
        last = traceback.extract_tb(cause.__traceback__)[-1:]
        if last and "/torch/cuda/" in last[0].filename:
            return f"the stand-in for CUDA can't run {last[0].name} of torch.cuda"
        lines = [(frame.line or "").partition("#")[0] for frame in last]
        if sign := _SIGNS.search("\n".join([*traceback.format_exception_only(cause), *lines])):
            return f"the stand-in for CUDA can't run code that needs CUDA itself ({sign[0]})"
    return None


def refuse_native_cuda() -> None:
    """From now on, refuse CUDA's compilers, libraries and bindings, installed or not."""
    sys.addaudithook(_audit)
    which = shutil.which

    def noting_which(cmd: Any, *arguments: Any, **keywords: Any) -> Any:
        if os.fsdecode(cmd) == "nvcc":
            refusal("nvcc")
        return which(cmd, *arguments, **keywords)

    shutil.which = noting_which


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in ("subprocess.Popen", "os.system") and not _by_a_library():
        if program := _COMPILER.search(str(arguments[:2])):
            raise refusal("a C++ or CUDA extension" if program[1] == "ninja" else program[1])
    elif event == "ctypes.dlopen" and not _by_a_library():
        if library := _LIBRARY.search(str(arguments[0])):
            raise refusal(f"calls into {library[0]}")
    elif event == "import" and not _by_a_library():
        package = arguments[0].partition(".")[0]
        if package in _PACKAGES or arguments[0] in _MODULES:
            refusal(arguments[0])  # the import goes on, and the entry may have a fallback


def _by_a_library() -> bool:
    """Whether torch or Triton is only probing for CUDA's tools while one of its modules loads."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_name == "<module>":
            return frame.f_globals.get("__name__", "").partition(".")[0] in ("torch", "triton")
    return False


def _is_ours(thing: object) -> bool:
    return type(thing).__module__.startswith(f"{__package__}.")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
