"""Notes what a job imports, and which files it opens that could outlive it."""

import os
import sys
import traceback
from pathlib import Path
from typing import Any

from sutro_check.base.files import cache_folder
from sutro_check.run.worker.messages import Footprint

_MAX_FILES = 50_000


class Recorder:
    """Sees what goes through Python. A library that opens files from C goes unseen."""

    def __init__(self, job_folder: Path) -> None:
        self._job_folder = str(job_folder)
        compiled = str(cache_folder() / "compiled")
        self._harmless = (self._job_folder, compiled, "/proc/", "/sys/", os.devnull)
        self._changed_environment = False
        self._imported: list[str] = []
        self._read: set[str] = set()
        self._written: set[str] = set()
        sys.addaudithook(self._note)

    def footprint(self) -> Footprint:
        libraries = [name for name in self._imported if self._is_library(name)]
        return Footprint(libraries, sorted(self._read), sorted(self._written))

    def _is_library(self, name: str) -> bool:
        origin = getattr(getattr(sys.modules.get(name), "__spec__", None), "origin", None)
        return isinstance(origin, str) and not origin.startswith(self._job_folder)

    def _note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "import" and not self._changed_environment:
            self._imported.append(arguments[0])
        elif event in ("os.putenv", "os.unsetenv"):
            # A library that is imported after this may read the setting, so it can't be preloaded.
            callers = (
                frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe(1))
            )
            caller = next((name for name in callers if not name.startswith("<frozen")), "")
            self._changed_environment |= caller.startswith(self._job_folder)
        elif event == "os.rename":
            self._note_file(arguments[1], os.O_WRONLY)
        elif event == "sqlite3.connect":
            self._note_file(arguments[0], os.O_RDWR)
        elif event == "open":
            self._note_file(arguments[0], arguments[2])

    def _note_file(self, file: Any, flags: int) -> None:
        if isinstance(file, int):
            return
        path = os.path.abspath(os.fsdecode(file)).encode(errors="replace").decode()  # noqa: PTH100
        if path.startswith(self._harmless) or "__pycache__" in path:
            return
        access = flags & os.O_ACCMODE
        finds_old_content = access != os.O_WRONLY and not flags & (os.O_TRUNC | os.O_EXCL)
        if finds_old_content and path not in self._written and len(self._read) < _MAX_FILES:
            self._read.add(path)
        if access != os.O_RDONLY and len(self._written) < _MAX_FILES:
            self._written.add(path)
