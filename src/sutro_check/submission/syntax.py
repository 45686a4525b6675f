"""Compiles an entry's Python without running it. This needs neither torch nor a card."""

import ast
import warnings
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

from sutro_check.errors import InputError


def require_compilable(files: Mapping[str, bytes], first: str) -> None:
    """Check `first` and each of the entry's files that it can import, inside a function or not."""
    waiting, seen = [first], {first}
    while waiting:
        name = waiting.pop()
        imported = {*_imports(name, _parsed(name, files[name]))} & files.keys() - seen
        seen |= imported
        waiting += sorted(imported)


def _parsed(name: str, content: bytes) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(content, name)
            compile(tree, name, "exec", dont_inherit=True)  # finds a stray `return`, for one
    except SyntaxError as error:
        raise InputError(f"{name}, line {error.lineno}, is not Python: {error.msg}") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"{name} can't be compiled: {error}") from None
    return tree


def _imports(name: str, tree: ast.Module) -> Iterator[str]:
    """Every file name that the module's import statements could stand for."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules = [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = list(PurePosixPath(name).parts[: -node.level]) if node.level else []
            package += node.module.split(".") if node.module else []
            modules = [[*package, alias.name] for alias in node.names]
        else:
            continue
        for parts in modules:
            for end in range(1, len(parts) + 1):
                yield from (f"{'/'.join(parts[:end])}{tail}" for tail in (".py", "/__init__.py"))
