"""What can't be traced is refused, with the author's line and what to write in its place."""

from dataclasses import replace

import numpy as np
import pytest

from sutro_check import gridmodel
from sutro_check.errors import InputError
from sutro_check.gridmodel.tracing import graph
from sutro_check.reference import loops, numerics, ordered
from sutro_check.tiers import SMALL

pytestmark = pytest.mark.fast

TINY = replace(SMALL, train_rows=24, test_rows=6)
LEARNER = """\
def reference(x, y, queries):
    x, F = x.reshape(24, 9), np.float32
    {}
    return ordered.predict(queries[:, 0, 0])
"""


def learner(line):
    names = {"np": np, "loops": loops, "numerics": numerics, "ordered": ordered}
    exec(compile(LEARNER.format(line), "/somewhere/learner.py", "exec"), names)
    return names["reference"]


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("if x[0, 0] > 0: pass", "can't branch on data.*np.where"),
        ("max(x[0, 0], x[0, 1])", "can't branch on data"),
        ("float(x[0, 0])", "can't become a Python number"),
        ("range(y[0])", "can't become a Python number"),
        ("x[0, 0].item()", "not known until the program runs"),
        ("x + np.ones(9)", "makes float64.*dtype=np.float32"),
        ("x / np.sqrt(2)", "makes float64"),
        ("np.where(x > 0, 1.0, 0.0)", "makes float64"),
        ("ordered.sum_rows(y)", "makes float64"),
        ("x.astype(float)", "makes float64"),
        ("x.astype(int)", "numerics.nearest"),
        ("y.astype(np.uint8)", "uint8 can't be traced"),
        ("y + 1", r"astype\(np.float32\)"),
        ("y == -1", "integers must be from 0"),
        ("y & 1", "only booleans"),
        ("x.sum(0)", "sum can't be traced.*ordered.sum_rows"),
        ("np.mean(x)", "mean can't be traced.*ordered.sum_rows"),
        ("np.add.reduce(x)", "add.reduce can't be traced.*ordered.sum_rows"),
        ("x.T @ x", "BLAS.*ordered.matmul"),
        ("np.einsum('ij,ij', x, x)", "BLAS"),
        ("np.linalg.inv(x[:9])", "LAPACK.*invert"),
        ("np.sqrt(x)", "numerics.root"),
        ("x**0.5", "only x..2"),
        ("x[0, 0]**2", r"write x \* x"),
        ("round(x[0, 0])", "numerics.nearest"),
        ("x.flat[0]", "flat can't be traced"),
        ("x.ravel('F')", r"with these arguments; it takes only \(x\)"),
        ("np.arange(9)[x.argmax(1)]", r"np.array\(table, like=x\)"),
        ("np.sin(x)", "sin can't be traced: docs/tracing.md"),
        ("np.add(x, x, where=x > 0)", "add can't be traced with where="),
        ("np.pad(x, 1, 'edge')", "only with one constant"),
        ("x[y == 3]", "size that depends on data.*pick"),
        ("np.where(y == 3)", "size that depends on data"),
        ("x[np.arange(24), y]", "no address can depend on data"),
        ("np.argsort(x)", "no address can depend on data"),
        ("np.zeros((24, 9), F)[:] = x", "like=x"),
        ("np.zeros(9, F)[0] = x[0, 0]", "like=x"),
        ("total = np.zeros(9, F); total += x[0]", "a = a . x"),
        ("np.array([x[0], x[1]])", "np.stack"),
        ("x[0] / np.eye(10, dtype=F)[y].sum(0)[:9]", "ordered.one_hot"),
        ("hot = np.eye(10, dtype=F)[y]; x[:, :1] * hot / hot.sum(0)", "ordered.one_hot"),
        ("hot = np.eye(10, dtype=F)[y]; x[:, :1] * hot / hot.sum(0).max()", "ordered.one_hot"),
        ("hot = np.eye(10, dtype=F)[y]; x[:, :1] * hot * hot[0]", "ordered.one_hot"),
        ("x[:5] = 0", "np.concatenate"),
        ("head = x[:5]; x += 1; head + 1", r"\.copy\(\)"),
        ("head = x[:5]; head += 1; x + 1", r"\.copy\(\)"),
        ("t = x[0].reshape(3, 3).T * 2; t.reshape(-1)[0] = 5; t + 1", r"\.copy\(\)"),
        ("t = x[0] * 2; t[::2].ravel()[0] = 5; t + 1", r"\.copy\(\)"),
        ("t = x.reshape(24, 3, 3); d = t.diagonal(0, 1, 2); t += 1; d + 1", r"\.copy\(\)"),
        ("word = x[0, 0, ...]; word += 1; x + 1", "a = a . x"),
        ("a = b = np.where(x[0, 0] > 0, x[0, 0], 0); a += 1; b + 1", "a = a . x"),
        (
            "g = np.random.default_rng(0); loops.each(lambda r: r[g.permutation(9)] * r, x)",
            "before",
        ),
        (
            "n = iter(range(2, 99)); loops.repeat(3, lambda s: s / next(n), x[0])",
            "counter as state",
        ),
        ("n = []; loops.each(lambda r: n.append(1) or r, x); x / len(n)", "counter as state"),
        ("x * np.random.default_rng().random(9, F)", "seed a generator"),
        ("seen = []; loops.each(lambda r: seen.append(r) or r, x); seen[0] + 1", "return it"),
        ("loops.each(lambda r: np.add(x, r, out=x), x)", "carry the array as state"),
        ("loops.repeat(2, lambda s: s[1:], x[0])", "must keep its shapes"),
        ("ordered.matmul(x, x)", r"not \(24, 9\) by \(24, 9\)"),
    ],
)
def test_a_refusal_gives_the_line_and_a_remedy(line, advice):
    with pytest.raises(InputError, match=rf"^learner\.py:3: .*{advice}"):
        gridmodel.trace(learner(line), TINY)


def test_a_learner_that_does_nothing_wrong_is_not_refused():
    gridmodel.require_tapes(gridmodel.trace(learner("pass"), TINY).score(), TINY)


def test_a_side_effect_is_found_in_an_inner_loop_and_blamed_on_the_line_that_it_reaches():
    lines = (
        "n = iter(range(2, 99))",
        "def step(state, row):",
        "    state = state + row",
        "    return state / next(n)",
        "loops.repeat(2, lambda state: loops.fold(step, state, x), x[0])",
    )
    with pytest.raises(InputError, match=r"^learner\.py:6: .*runs again"):
        gridmodel.trace(learner("\n    ".join(lines)), TINY)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("return queries[:, 0, 0, 0]", r"must return 6 integer labels.*float32 of shape \(6,\)"),
        ("return y", r"int64 of shape \(24,\)"),
        ("return {'scores': x}", "not None"),
        (
            "return {'labels': y[:6], 'w': np.ones(3)}",
            r"'w' from reference\(\): this makes float64",
        ),
        ("return {'labels': y[:6], 3: x}", "names its arrays with strings"),
    ],
)
def test_a_wrong_result_is_named(line, message):
    with pytest.raises(InputError, match=message):
        gridmodel.trace(learner(line), TINY)


def test_a_program_too_long_to_write_out_is_refused_before_it_is_made(monkeypatch):
    monkeypatch.setattr(graph, "MAX_NODES", 1000)
    with pytest.raises(InputError, match=r"^learner\.py:3: .*passes 1,000 operations.*loops"):
        gridmodel.trace(learner("for _ in range(10**9): x = x * x"), TINY)


def test_a_traced_array_is_of_no_use_afterwards():
    kept = []
    gridmodel.trace(lambda x, y, _: kept.append(x) or y[:6], TINY)
    with pytest.raises(InputError, match=r"after gridmodel\.trace has returned"):
        kept[0] + 1
    assert ordered.sum_rows(np.ones(3, np.float32)) == 3
