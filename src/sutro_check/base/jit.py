"""numba, set up for ordered FP32 and cached in the user's cache folder."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import is_jitted

from sutro_check.base.files import cache_folder, can_write_in

Function = TypeVar("Function", bound=Callable[..., Any])


def jit(function: Function) -> Function:
    """Compile on first call: no fast-math, IEEE division, the GIL released.

    numba misses a change in a callee's file, and fails on an old cache whose types are gone. So
    the cache is filed under a hash of the function's own file, and of each file that its module
    takes compiled functions from by `from … import`.
    """
    digest = hashlib.sha256()
    for path in sorted(_source_files(function.__globals__)):
        digest.update(path.read_bytes())
    folder = cache_folder() / "compiled" / "numba" / digest.hexdigest()[:16]
    # A cache that can't be written costs only time. numba would try the install, and then raise.
    compiler = numba.njit(cache=can_write_in(folder), nogil=True, error_model="numpy")
    theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        return cast(Function, compiler(function))
    finally:
        numba.config.CACHE_DIR = theirs


def _source_files(namespace: dict[str, Any]) -> set[Path]:
    files = {Path(namespace["__file__"])}
    for value in list(namespace.values()):
        if is_jitted(value) and (home := value.py_func.__globals__) is not namespace:
            files |= _source_files(home)
    return files
