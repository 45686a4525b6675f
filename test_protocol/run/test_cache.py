"""Compiled code is cached, is never stale, and a bad cache costs only time."""

import importlib
import sys

import pytest

from sutro_check.errors import UnavailableError
from sutro_check.run import card
from sutro_check.submission import source

pytestmark = pytest.mark.fast

MODULE = """
from sutro_check.base.jit import jit
{imports}

@jit
def value():
    return {expression}
"""
WAYS_TO_IMPORT = {
    "from toy.constants import SIZE": "SIZE",
    "from toy import constants as c": "c.SIZE",
    "import math, toy.constants": "toy.constants.SIZE",
    "from . import (  # a comment\n    empty,\n    constants,\n)": "constants.SIZE",
    "from .derived import SAME": "SAME",
}


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Imports a package anew, as a later process would, and returns its compiled function."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(size=1, imports="from toy.constants import SIZE"):
        files = {
            "toy/__init__.py": "",
            "toy/empty.py": "",
            "toy/constants.py": f"SIZE = {size}",
            "toy/derived.py": "from toy.constants import SIZE\nSAME = SIZE",
            "toy/main.py": MODULE.format(imports=imports, expression=WAYS_TO_IMPORT[imports]),
        }
        source.write({name: text.encode() for name, text in files.items()}, tmp_path)
        importlib.invalidate_caches()
        forget()
        return importlib.import_module("toy.main").value

    def forget():
        for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
            del sys.modules[name]

    yield load
    forget()


@pytest.fixture
def unwritable(tmp_path, monkeypatch):
    (tmp_path / "a file").touch()  # permissions would not stop root
    monkeypatch.setenv("SUTRO_CACHE_DIR", str(tmp_path / "a file/cache"))


def result_and_compilations(function):
    return function(), function.stats.cache_misses.total()


def test_compiled_code_is_kept_in_the_cache_folder(load, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SUTRO_CACHE_DIR", "~/cache")
    assert [result_and_compilations(load()) for _ in range(2)] == [(1, 1), (1, 0)]
    assert len([*tmp_path.glob("cache/compiled/*/value-*")]) == 1


@pytest.mark.parametrize("imports", WAYS_TO_IMPORT)
def test_a_change_to_an_imported_constant_is_compiled_in(imports, load, own_cache):
    assert [load(size, imports)() for size in (1, 22)] == [1, 22]


def test_a_damaged_file_is_compiled_again_and_replaced(load, own_cache):
    load()()
    [path] = own_cache.glob("compiled/*/*")
    content = bytearray(path.read_bytes())
    content[len(content) // 3] ^= 1
    path.write_bytes(content)
    assert [result_and_compilations(load()) for _ in range(2)] == [(1, 1), (1, 0)]


def test_with_no_cache_code_is_compiled_each_time(load, unwritable):
    assert [result_and_compilations(load()) for _ in range(2)] == [(1, 1), (1, 1)]


def test_with_no_cache_the_card_cannot_be_locked_and_the_user_is_told(unwritable):
    with pytest.raises(UnavailableError, match="set SUTRO_CACHE_DIR"):
        card.exclusive()
