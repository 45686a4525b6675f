"""The static rules and the review flags, at the edges that upstream's scorer 1.2.0 has."""

import ast
import string

import pytest

from sutro_check.a100 import flags, static

pytestmark = pytest.mark.fast

ALLOWED = [
    '"""A docstring."""\npass\n7',
    "import torch.nn, os.path as p\nimport torch.nn as torch\nfrom math import *",
    "from functools import cache\nfrom dataclasses import field as f\nA = f(default=1)",
    "from . import torch",
    "A = B = (1, [*x], {2: y.z[1:], **w}, -a if b < c else f'{d!r}', lambda e=1: g())",
    "A = [i + 1 for i in B if i]\nC, D = 1, 2\nE: int\n__all__ = []",
    "A = [triton.Config({}, num_warps=4), torch.device('cuda')]",
    "torch.manual_seed(A)\ntorch.backends.cudnn.benchmark = not 0",
    "try:\n import triton\nexcept (A, B) as e:\n triton = None\nelse:\n pass\nfinally:\n pass",
    "if __name__ == '__main__':\n g()\nif '__main__' == __name__:\n g()",
    "if typing.TYPE_CHECKING:\n import a",
    "from triton import jit\n@jit\n@torch.compile(mode=A)\nasync def g(a: int = 1, *, b): h()",
    "@dataclass\nclass A(B.C):\n def __init__(s): g()\n @property\n def p(s): 1\n"
    " @p.setter\n def p(s, v): 1",
]
REFUSED = {
    "A = 1\nB = range(3)": (2, "calls range()"),
    "A = math.sqrt(2)": (1, "calls math.sqrt()"),
    "A = (b := 1)": (1, ":="),
    "A = lambda a=g(): 1": (1, "calls g()"),
    "A = [g(i) for i in B]": (1, "calls g()"),
    "A: g() = 1": (1, "calls g()"),
    "A = triton.Config(g())": (1, "calls g()"),
    "A[0] = 1": (1, "only plain names"),
    "A, (B, C) = D": (1, "only plain names"),
    "A += 1": (1, "AugAssign"),
    "cache = print": (1, "cache is reserved"),
    "A, torch = None": (1, "torch is reserved"),
    "__name__ = 'a'": (1, "__name__ is reserved"),
    "torch.jit = 1": (1, "torch's flags"),
    "torch.compile = 1": (1, "torch's flags"),
    "torch.backends.a = B": (1, "only to a literal"),
    "import torch as T\nT.manual_seed(0)": (2, "calls T.manual_seed()"),
    "import torch as T\n\n@T.compile\ndef g(): 1": (3, "@T.compile"),
    "import numpy as torch": (1, "reserved name torch"),
    "from a import cache": (1, "reserved name cache"),
    "from a import __b": (1, "reserved name __b"),
    "print(1)": (1, "calls print()"),
    "A": (1, "Expr"),
    "for a in B: pass": (1, "For"),
    "if A:\n pass": (1, "neither a main guard"),
    "if __name__ == '__main__':\n pass\nelse:\n pass": (1, "`else`"),
    "if TYPE_CHECKING:\n g()": (2, "calls g()"),
    "try:\n pass\nexcept g():\n pass": (1, "calls g()"),
    "try:\n pass\nexcept A as torch:\n pass": (1, "torch is reserved"),
    "try:\n pass\nexcept A:\n g()\nfinally:\n h()": (6, "calls h()"),
    "try:\n pass\nexcept* A:\n pass": (1, "TryStar"),
    "def property(): 1": (1, "property is reserved"),
    "def __getattr__(a): 1": (1, "__getattr__ is reserved"),
    "@torch.compile\ndef g(a=h()): 1": (2, "calls h()"),
    "@p.setter\ndef g(): 1": (1, "@p.setter"),
    "@g\nclass A: pass": (2, "@g"),
    "class A(metaclass=B): pass": (1, "no keywords"),
    "class A:\n def __set_name__(s): 1": (1, "__set_name__ (line 2)"),
    "class A:\n B = g()": (2, "calls g()"),
    "class A:\n try: pass\n except B: pass": (2, "Try"),
    "class A:\n if __name__ == '__main__': pass": (2, "neither a main guard"),
    "\nA = (": (2, "does not parse"),
}


def violations(text):
    return static.violations(f"{text}\ndef method(x, y, q): anything()\n".encode(), "method")


@pytest.mark.parametrize("text", ALLOWED)
def test_an_inert_source_passes(text):
    assert violations(text) == []


@pytest.mark.parametrize("text", REFUSED)
def test_a_fault_is_named_with_upstreams_line(text):
    line, words = REFUSED[text]
    assert violations(text)[0].line == line
    assert words in violations(text)[0].what


def test_every_fault_is_listed():
    assert [fault.line for fault in violations("g()\nA = 1\nh()")] == [1, 3]


def test_the_size_limit_is_exact_and_the_function_must_be_at_the_top_level():
    source = b"def f(): 1\n".ljust(20_480, b"#")
    assert static.violations(source, "f") == []
    assert "20,481 bytes, and the limit" in static.violations(source + b"#", "f")[0].what
    assert "does not define g()" in static.violations(b"class A:\n def g(): 1", "g")[0].what


@pytest.mark.parametrize("text", ["\0", "A = " + "-" * 20_000 + "1", "A = " + "(" * 9_000])
def test_a_source_that_defeats_the_parser_is_a_fault(text):
    assert "does not parse" in violations(text)[0].what


@pytest.mark.parametrize(
    ("flagged", "control", "words"),
    [
        (repr((string.ascii_letters * 10)[:512]), repr((string.ascii_letters * 10)[:511]), "data"),
        (repr(b"0f " * 200), repr("prose is not dense " * 40), "data"),
        ("1," * 399 + "2.0", "1," * 399 + "True, 1j", "400 numeric"),
        ("def f():\n from zlib import a", "import zlibx", "imports zlib"),
        ("import http.client", "from . import http", "imports http"),
        ("getattr(a, b)", "torch.compile(a)", "calls getattr"),
        ("#" * 15_361, "#" * 15_360, "15,361 of 20,480"),
    ],
    ids=range(7),
)
def test_each_review_flag_has_upstreams_threshold(flagged, control, words):
    [flag] = flags.review_flags(ast.parse(flagged), len(flagged))
    assert words in flag
    assert flags.review_flags(ast.parse(control), len(control)) == []


def test_a_package_that_upstream_may_lack_is_named():
    module = ast.parse("import os, torch, mnist\ndef f():\n from scipy import linalg")
    assert flags.unknown_imports(module) == ["scipy"]
