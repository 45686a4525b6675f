"""A small program can't ask for unbounded work, and a large honest one is not refused."""

import re
import tracemalloc

import pytest

from sutro_check import gridmodel
from sutro_check.errors import InputError
from sutro_check.gridmodel import Builder
from sutro_check.gridmodel.serial import effort, executor, hot_loops
from sutro_check.gridmodel.serial.executor import SerialExecutor
from sutro_check.testing.grid_programs import corner_tape

pytestmark = pytest.mark.fast


def shifted_sweeps(step, write):
    """A hundred operands, each over a hundred million words or more."""
    p = Builder()
    x = p.region("x", 300_000_100)
    for i in p.loop(300_000_000 // step):
        for offset in range(100):
            (p.recv if write else p.send)(x[step * i + offset])
    return p.build()


@pytest.mark.parametrize(
    ("step", "write", "message"),
    [
        (
            1,
            True,
            "test_grid_limits.py:24: proving that no word is read unwritten would take 3.0e+10",
        ),
        (1, False, "test_grid_limits.py:24: proving that no word is read unwritten"),
        (
            2,
            True,
            "test_grid_limits.py:24: pricing would take 1.5e+10 steps, and the limit is 1e+10",
        ),
    ],
)
def test_hours_of_verification_are_refused_with_the_place_that_asks_for_them(step, write, message):
    with pytest.raises(InputError, match=re.escape(message)):
        shifted_sweeps(step, write)


def test_a_triangle_of_loops_over_a_large_table_is_verified_without_listing_its_words(monkeypatch):
    monkeypatch.setattr(effort, "MAX_TO_VERIFY", 10**7)
    monkeypatch.setattr(effort, "MAX_TO_EXPLAIN", 10**7)
    p = Builder()
    x, t = p.region("x", 1_000, 300), p.region("t")
    p.fill(x, 1.0)
    for column in range(300):
        for row, other in p.loops(len(x), column + 1):
            p.mul(t, x[row, column], x[row, other])
    program = p.build()
    assert program.score().components["reads"]["scratch_accesses"] == 1_000 * 300 * 301
    for explain in (gridmodel.tune, type(program).traffic):
        with pytest.raises(InputError, match="listing every access would take 4"):
            explain(program)


def test_repeats_do_not_make_the_proof_dearer(monkeypatch):
    monkeypatch.setattr(effort, "MAX_TO_VERIFY", 10**6)
    p = Builder()
    x = p.region("x", 100_000)
    for _, _, i in p.loops(10**6, 10**6, len(x)):
        p.send(p.recv(x[i]))
    assert p.build().instructions == 2 * 10**17


def test_counts_that_would_overflow_are_refused():
    assert counter(2**60 - 4).instructions == 2**60 - 1
    for counts in ((2**60 - 3,), (2**30, 2**30), (10**4_000,) * 3):
        with pytest.raises(InputError, match=r"would execute 2\*\*60 instructions or more"):
            counter(*counts)
    p = Builder()
    x = p.region("x", 5_000)
    for indices in p.loops(*[1_000] * 5):
        p.recv(x[sum(indices)])
    with pytest.raises(InputError, match=r"move an operand make 1.0e\+15 passes"):
        p.build()


def counter(*counts, length=1):
    p = Builder()
    total = p.set(p.region("total"), 1.0)
    for _ in p.loops(*counts):
        for _ in range(length):
            p.div(total, 3.0, total)
    p.send(total)
    return p.build()


@pytest.mark.parametrize("counts", [(10**18,), (2, 10**17), (2,) * 59], ids=len)
@pytest.mark.parametrize("hot", [hot_loops.HOT, 10**30], ids=["compiled", "interpreted"])
def test_a_run_stops_at_its_time_limit(monkeypatch, counts, hot):
    monkeypatch.setattr(executor, "SLICE", 10**5)
    with pytest.raises(InputError, match=r"passed its limit, 0\.01 s"):
        SerialExecutor(counter(*counts).table, hot, time_s=0.01)(corner_tape(0))


def test_the_public_executor_takes_a_time_limit():
    with pytest.raises(InputError, match="passed its limit"):
        gridmodel.executor(counter(10**5), time_s=0)(corner_tape(0))


@pytest.mark.parametrize(
    ("length", "wanted"), [(2_000, {1: True}), (2_001, {1: False}), (20_001, {})]
)
def test_longer_loops_are_not_optimised_and_the_longest_are_not_compiled(length, wanted):
    scopes = counter(10**9, length=length).table.outline.scopes
    assert hot_loops.hot_loops(scopes, hot_loops.HOT, executor.SLICE) == wanted


def test_a_loop_too_cool_for_two_runs_is_compiled_for_many(monkeypatch):
    compiled = []
    monkeypatch.setattr(executor, "compile_loop", lambda *given: compiled.append(given))
    for runs, loops in ((2, 0), (100, 1)):
        gridmodel.executor(counter(10**5), runs=runs)
        assert len(compiled) == loops


def test_a_run_takes_no_copy_of_its_memory_or_its_tape():
    p = Builder()
    for word in p.each(p.region("x", 10**6)):
        p.recv(word)
    execute, tape = gridmodel.executor(p.build()), corner_tape(10**6)
    execute(tape)
    tracemalloc.start()
    try:
        assert execute(tape)["x"].nbytes < tracemalloc.get_traced_memory()[1] < 1.1 * tape.nbytes
    finally:
        tracemalloc.stop()


def test_a_hot_loop_inside_a_long_cool_one_is_compiled_alone():
    p = Builder()
    x = p.region("x", 3_000)
    for _ in p.loop(100):
        for word in x:
            p.recv(word)
        for _, i in p.loops(100, len(x)):
            p.mul(x[i], x[i], x[i])
    scopes = p.build().table.outline.scopes
    assert hot_loops.hot_loops(scopes, hot_loops.HOT, executor.SLICE) == {2: True}


def test_a_long_hot_loop_is_compiled_whole_if_little_of_its_work_is_in_a_short_one():
    p = Builder()
    x = p.fill(p.region("x", 3_000), 1.0)
    for _ in p.loop(100_000):
        for n in range(len(x)):
            (p.add if n.bit_count() % 2 else p.mul)(x[n], x[n], x[n * n % len(x)])
        for _, i in p.loops(10, 500):
            p.mul(x[i], x[i], x[i])
    scopes = p.build().table.outline.scopes
    [(chosen, optimised)] = hot_loops.hot_loops(
        scopes, hot_loops.HOT // 100, executor.SLICE
    ).items()
    assert (scopes[chosen].passes, optimised) == (100_000, False)


def test_what_is_left_when_the_time_to_compile_is_spent_is_interpreted(monkeypatch):
    monkeypatch.setattr(executor, "MAX_COMPILING_S", -1)
    monkeypatch.delattr(executor, "compile_loop")
    sent = gridmodel.executor(counter(3_000_001))(corner_tape(0))["labels"]
    assert sent.view("f4").tolist() == [3.0]
