"""Libraries that the server imports once, so that each job need not.

Only listed libraries are preloaded. An import that opened CUDA would leave every later fork unable
to use it, as `torch.utils.cpp_extension` does, and one that noted a folder would note the server's.
"""

import contextlib
import gc
import importlib
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from sutro_check import standin
from sutro_check.run.sandbox import paths

STAND_IN = "sutro_check.standin.installation"
_ALLOWED = re.compile(
    r"llvmlite\.binding|numba|numpy\.(fft|linalg|ma|random)|sympy|torch|triton(\.language)?"
    r"|(scipy|sklearn)(\.[a-z]\w*)?"
    r"|sutro_check\.(gridmodel|kernels|reference|standin)(\.\w+)*"
    r"|sutro_check\.(a100|energy|run\.worker)\.tasks"  # what the judge calls in a job
)
_ALLOWED_WITH_NO_CARD = ("torch._dynamo", "torch._inductor.compile_fx")
"""`torch.optim` and `torch.compile` import these, which takes seconds, and may open CUDA."""


def allowed(names: Iterable[str]) -> list[str]:
    return sorted(
        name
        for name in names
        if _ALLOWED.fullmatch(name) or (name in _ALLOWED_WITH_NO_CARD and not _has_a_card())
    )


def load(names: list[str]) -> None:
    """Imports the libraries in the server."""
    gc.disable()  # importing makes little garbage, and collecting would take a fifth of the time
    for name in allowed(names):
        with contextlib.suppress(Exception):  # the job that needs it will say what is wrong
            importlib.import_module(name)
    with contextlib.suppress(Exception):  # each fork would spend its first call on these
        if "numba" in names:
            importlib.import_module("numba.core.registry").cpu_target.target_context.refresh()
        if STAND_IN in names:
            standin.warm()
    gc.freeze()  # a collection in a fork would copy every page that it looks at
    gc.enable()


def _has_a_card() -> bool:
    return any(device.name.startswith(("nvidia", "dxg")) for device in paths.devices())


def _file(module: str) -> str:
    return str(getattr(sys.modules.get(module), "__file__", ""))


class Imports:
    """In a job: what it has imported, up to the first environment variable that its source sets.

    A library that is imported after that may read the setting, so it can't be preloaded.
    """

    def __init__(self, source: Path, packages: str | None) -> None:
        self._source, self._entrys_own = str(source), (str(source), packages or str(source))
        self._reported = set(sys.modules)
        self._before_a_setting: set[str] | None = None
        for name in ("putenv", "unsetenv"):  # `os.environ` calls these
            setattr(os, name, self._watching(getattr(os, name)))

    def new(self) -> list[str]:
        """The preloadable libraries that have not been reported yet."""
        names = (self._before_a_setting or sys.modules.keys()) - self._reported
        self._reported |= names
        # The server would import the installed library, in place of the entry's of that name.
        return [name for name in allowed(names) if not _file(name).startswith(self._entrys_own)]

    def _watching(self, change: Callable[..., None]) -> Callable[..., None]:
        def watched(*arguments: Any) -> None:
            files = (
                frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe(1))
            )
            caller = next((name for name in files if not name.startswith("<frozen")), "")
            if self._before_a_setting is None and caller.startswith(self._source):
                self._before_a_setting = set(sys.modules)
            change(*arguments)

        return watched
