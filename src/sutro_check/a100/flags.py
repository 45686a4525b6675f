"""What a reviewer should read in a source. None of it fails an entry."""

import ast
import math
import string
import sys
from collections import Counter
from collections.abc import Iterator

from sutro_check.a100.static import MAX_BYTES

_LARGE_BYTES = 15_360
_MANY_NUMBERS = 400
_LONG_TEXT, _DENSE_BITS, _HEX_SHARE = 512, 5.2, 0.95
_IMPORTS = {
    "can decode data": {
        *("base64", "binascii", "zlib", "lzma", "bz2"),
        *("gzip", "pickle", "marshal", "struct", "codecs"),
    },
    "can reach outside its process": {
        *("socket", "urllib", "http", "requests"),
        *("subprocess", "ctypes", "multiprocessing", "shutil"),
    },
}
_DYNAMIC = {"eval", "exec", "compile", "__import__", "open", "getattr"}
_IN_THE_IMAGE = {
    *("mnist", "submission", "ninja", "numpy", "torch", "triton"),
    *("cuda", "filelock", "fsspec", "jinja2", "mpmath", "networkx", "nvidia", "setuptools"),
    *("sympy", "typing_extensions"),
}
"""The packages in upstream's container image: those that it installs, and torch's dependencies."""


def review_flags(module: ast.Module, size_bytes: int) -> list[str]:
    """The flags that upstream's scorer raises, in its order."""
    nodes, flags = [*ast.walk(module)], []
    constants = [node for node in nodes if isinstance(node, ast.Constant)]
    if dense := sorted(node.lineno for node in constants if _looks_like_data(node.value)):
        flags.append(f"may embed data: a long, dense literal on line {', '.join(map(str, dense))}")
    if (numbers := sum(type(node.value) in (int, float) for node in constants)) >= _MANY_NUMBERS:
        flags.append(f"may embed weights: {numbers:,} numeric literals")
    for ability, packages in _IMPORTS.items():
        if imported := packages.intersection(_packages(module)):
            flags.append(f"{ability}: imports {', '.join(sorted(imported))}")
    called = (node.func for node in nodes if isinstance(node, ast.Call))
    if dynamic := _DYNAMIC & {name.id for name in called if isinstance(name, ast.Name)}:
        flags.append(f"can run other code or open files: calls {', '.join(sorted(dynamic))}")
    if size_bytes > _LARGE_BYTES:
        flags.append(f"is near the size limit: {size_bytes:,} of {MAX_BYTES:,} bytes")
    return flags


def unknown_imports(module: ast.Module) -> list[str]:
    """Packages that may be installed here, and that upstream's image is not known to have."""
    return sorted({*_packages(module)} - _IN_THE_IMAGE - sys.stdlib_module_names)


def _packages(module: ast.Module) -> Iterator[str]:
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module.partition(".")[0]


def _looks_like_data(value: object) -> bool:
    if not isinstance(value, str | bytes) or len(value) < _LONG_TEXT:
        return False
    text = "".join((value.decode("latin-1") if isinstance(value, bytes) else value).split())
    shares = [count / len(text) for count in Counter(text).values()]
    bits = -sum(share * math.log2(share) for share in shares)
    hex_digits = sum(character in string.hexdigits for character in text)
    return bits >= _DENSE_BITS or hex_digits >= _HEX_SHARE * max(len(text), 1)
