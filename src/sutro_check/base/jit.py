"""numba, set up for ordered FP32 and cached in the user's cache folder.

numba's own cache notices an edit only in the function's own file, though compiled code holds the
constants and functions that it took from other files. It also fails on a damaged file or a full
disk, and depends on where the source lies. This cache is keyed by content, and at worst recompiles.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, compiler, serialize

from sutro_check.base.files import JUDGES_COMPILED_VARIABLE, numba_folder, write_atomically

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGES_FOLDER = Path(__file__).parents[2]
_IMPORT = re.compile(
    r"^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+(\([^)]*|(?:.*\\\n)*.*)", re.MULTILINE
)


def jit(function: Function) -> Function:
    """Compile on first call: no fast-math, IEEE division, the GIL released."""
    dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


class _Cache(caching.NullCache):  # type: ignore[misc]
    """One file for each compiled signature, in the format of numba's own cache plus a checksum."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        # Read now: by the first call, the files may have changed while this process runs old code.
        self._source = _source_hash(function.__globals__["__file__"], function.__module__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        name = self._file_name(signature, context.codegen())
        # A learner can read what the judge has compiled, but writes only to a folder of its own.
        for folder in filter(None, [numba_folder(), os.environ.get(JUDGES_COMPILED_VARIABLE)]):
            with contextlib.suppress(OSError, ImportError, AttributeError):
                content = Path(folder, name).read_bytes()
                if content[:32] == hashlib.sha256(content[32:]).digest():
                    return compiler.CompileResult._rebuild(context, *pickle.loads(content[32:]))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.lifted or result.library.has_dynamic_globals:  # it holds this process's addresses
            return
        body = serialize.dumps(result._reduce())
        with contextlib.suppress(OSError):
            path = numba_folder() / self._file_name(signature, result.codegen)
            write_atomically(path, hashlib.sha256(body).digest() + body)

    def _file_name(self, signature: Any, codegen: Any) -> str:
        function = self._function
        which = (function.__module__, function.__qualname__, function.__code__.co_firstlineno)
        target = (sys.version, numba.__version__, codegen.magic_tuple(), numba.config.BOUNDSCHECK)
        digest = hashlib.sha256(repr((self._source, which, signature, target)).encode())
        if function.__closure__:
            digest.update(serialize.dumps([cell.cell_contents for cell in function.__closure__]))
        return f"{function.__name__}-{digest.hexdigest()[:32]}"


def _source_hash(file: str, module: str) -> str:
    """A hash of the file and all that it imports, directly or not, of its own project or ours."""
    first = Path(file)
    depth = module.count(".") + (first.name == "__init__.py")
    top = first.parents[min(depth, len(first.parents) - 1)]
    hashes, waiting = {}, [first]
    while waiting:
        if (path := waiting.pop()) not in hashes:
            status = path.stat()
            hashes[path], imported = _scan(path, top, status.st_mtime_ns, status.st_size)
            waiting += imported
    return hashlib.sha256(b"".join(sorted(hashes.values()))).hexdigest()


@functools.cache
def _scan(path: Path, top: Path, *version: int) -> tuple[bytes, list[Path]]:
    """The file's hash, and the files that it imports. `version` keeps the memo up to date."""
    content = path.read_bytes()
    imported = [*_imported(content.decode(errors="replace"), path, top)]
    return hashlib.sha256(path.name.encode() + content).digest(), imported


def _imported(text: str, path: Path, top: Path) -> Iterator[Path]:
    for origin, listed in _IMPORT.findall(text):
        for name in re.findall(r"(?:^|[,(])[\s\\]*([\w.*]+)", re.sub("#.*", "", listed)):
            # In `from a import b`, b is a module of its own or else something that a defines.
            modules = [f"{origin.removesuffix('.')}.{name}", origin] if origin else [name]
            yield from [file for module in modules for file in _files(module, path, top)][:1]


def _files(module: str, importer: Path, top: Path) -> list[Path]:
    """The module's file, if it is this package's or lies under `top` with the importer's."""
    name = module.lstrip(".")
    if dots := len(module) - len(name):
        top = importer.parents[min(dots, len(importer.parents)) - 1]
    elif name.partition(".")[0] == "sutro_check":
        top = _PACKAGES_FOLDER
    elif top == _PACKAGES_FOLDER:  # other installed packages lie there too
        return []
    base = top.joinpath(*name.split("."))
    return [file for file in (Path(f"{base}.py"), base / "__init__.py") if file.is_file()]
