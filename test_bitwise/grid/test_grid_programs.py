"""The executor's two paths and the tuner, against the literal interpreter."""

import keyword
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sutro_check import gridmodel
from sutro_check.base.arrays import assert_same_bits
from sutro_check.data.draws import draw
from sutro_check.gridmodel import Builder, Raw
from sutro_check.gridmodel.machine import NAN, OPS, PREDICATES, UPSTREAM_OPS
from sutro_check.gridmodel.serial import executor, hot_loops
from sutro_check.gridmodel.serial.executor import SerialExecutor
from sutro_check.gridmodel.serial.literal import LiteralRun
from sutro_check.gridmodel.serial.nodes import Loop, SerialListing
from sutro_check.gridmodel.serial.program import SerialProgram
from sutro_check.testing.entries import run
from sutro_check.testing.grid_programs import CORNERS, corner_tape, listings
from sutro_check.tiers import MEDIUM, SMALL

COMPILE_ALL, COMPILE_NONE = 0, 10**30


def assert_runs_as_defined(listing, hot):
    program = SerialProgram(listing)
    tape = corner_tape(program.table.counts["recv"])
    found, wanted = SerialExecutor(program.table, hot)(tape), LiteralRun(listing, tape).outputs
    if hot == COMPILE_ALL:  # which gives any NaN where no instruction can tell them apart
        found, wanted = ({k: v.view(np.float32) for k, v in d.items()} for d in (found, wanted))
    assert_same_bits(found, wanted, ("executor", "literal"))


def in_one_loop(listing):
    return SerialListing(listing.regions, (Loop("all", 2, listing.body),))


@pytest.mark.fast
@given(listings())
def test_the_interpreter_gives_the_literal_words(listing):
    assert_runs_as_defined(listing, COMPILE_NONE)


@pytest.mark.fast
@settings(max_examples=20)
@given(listings() | listings(bitwise=False).map(in_one_loop))
def test_compiled_loops_give_the_literal_words(listing):
    assert_runs_as_defined(listing, COMPILE_ALL)


@pytest.mark.slow
@settings(max_examples=150)
@given(listings().map(in_one_loop), st.sampled_from([1, 3, 8, 30]), st.sampled_from([0, 2, 9]))
def test_inner_loops_and_slices_of_loops_give_the_literal_words(listing, slice_, optimised):
    with (
        mock.patch.object(executor, "SLICE", slice_),
        mock.patch.object(hot_loops, "MAX_OPTIMISED_SIZE", optimised),
    ):
        assert_runs_as_defined(listing, COMPILE_ALL)


@pytest.mark.fast
@pytest.mark.parametrize("slice_", [3, 12, 50])
def test_a_compiled_inner_loop_follows_the_interpreted_loops_around_it(monkeypatch, slice_):
    monkeypatch.setattr(executor, "SLICE", slice_)
    p = Builder()
    x = p.region("x", 3, 4, 5)
    for word in p.each(x):
        p.recv(word)
    for word in p.each(x.T):
        p.send(word)
    assert_runs_as_defined(p.build().listing, COMPILE_ALL)


@pytest.mark.slow
@settings(max_examples=120)
@given(listings() | listings().map(in_one_loop) | listings(bitwise=False))
def test_both_paths_give_the_literal_words_on_many_more_programs(listing):
    assert_runs_as_defined(listing, COMPILE_NONE)
    assert_runs_as_defined(listing, COMPILE_ALL)


@pytest.mark.fast
@pytest.mark.parametrize(
    ("hot", "optimised"),
    [(COMPILE_ALL, 2_000), (COMPILE_ALL, 0), (COMPILE_NONE, 0)],
    ids=["optimised", "compiled", "interpreted"],
)
@pytest.mark.parametrize("name", [*(name for name, op in OPS.items() if op.result), *PREDICATES])
def test_each_operation_agrees_on_corner_values_and_their_quotients(
    monkeypatch, name, hot, optimised
):
    """A quotient can be a NaN that the processor made, whose sign differs between processors."""
    monkeypatch.setattr(hot_loops, "MAX_OPTIMISED_SIZE", optimised)
    p = Builder()
    values, quotient, result = p.region("values", len(CORNERS)), p.region("q"), p.region("result")
    for word, bits in zip(values, CORNERS, strict=True):
        p.set(word, Raw(bits))
    for i, j in p.loops(len(values), len(values)):
        for first in (values[i], p.div(quotient, values[i], values[j])):
            if name in PREDICATES:
                p.cmp(result, first, values[j], name)
            else:
                method = getattr(p, f"{name}_" if keyword.iskeyword(name) else name)
                method(result, *(first, values[j], values[2])[: OPS[name].sources])
            p.send(result)
    program, tape = p.build(for_upstream=False), corner_tape(0)
    found = SerialExecutor(program.table, hot)(tape)["labels"]
    wanted = LiteralRun(program.listing, tape).outputs["labels"]
    if name in UPSTREAM_OPS:  # any NaN will do
        found, wanted = found.view(np.float32), wanted.view(np.float32)
    assert_same_bits({name: found}, {name: wanted}, ("executor", "literal"))


@pytest.mark.fast
@pytest.mark.parametrize(
    ("op", "sources", "wanted"),
    [
        ("add", (Raw(3), Raw(4)), 7),  # subnormals are kept
        ("add", (1.0, 2.0**-24), 0x3F80_0000),  # a tie rounds to even
        ("sub", (1.0, 3.0), 0xC000_0000),
        ("mul", (-1.0, 0.0), 0x8000_0000),
        ("div", (1.0, 0.0), 0x7F80_0000),
        ("div", (0.0, 0.0), NAN),
        ("select", (-0.0, Raw(5), Raw(6)), 5),  # the flag is a raw word
        ("select", (0.0, Raw(5), Raw(6)), 6),
        ("and_", (Raw(12), Raw(10)), 8),
        ("or_", (Raw(12), Raw(10)), 14),
        ("xor", (Raw(12), Raw(10)), 6),
        ("not_", (Raw(1),), 0xFFFF_FFFE),
        ("abs", (-2.0,), 0x4000_0000),
        ("copy", (Raw(0x7F80_0001),), 0x7F80_0001),
        ("cmp", (1.0, 2.0), 1),
        ("cmp", (0.0, -0.0, "eq"), 1),
        *[("cmp", (np.nan, np.nan, name), name == "ne") for name in PREDICATES],
    ],
)
def test_the_literal_interpreter_follows_the_instruction_set(op, sources, wanted):
    p = Builder()
    p.send(getattr(p, op)(p.region("result"), *sources))
    assert LiteralRun(p.build(for_upstream=False).listing, corner_tape(0)).outputs[
        "labels"
    ].tolist() == [wanted]


@pytest.mark.fast
def test_one_executor_serves_many_threads():
    p = Builder()
    x, total = p.region("x"), p.region("total")
    p.recv(x)
    p.set(total, 0.0)
    for _ in p.loop(500_000):
        p.add(total, total, x)
    p.send(total)
    execute = gridmodel.executor(p.build())
    tapes = np.arange(8, dtype=np.float32).view(np.uint32).reshape(8, 1)
    with ThreadPoolExecutor(4) as pool:
        sums = [outputs["labels"].view(np.float32)[0] for outputs in pool.map(execute, tapes)]
    assert sums == [500_000 * n for n in range(8)]


@pytest.mark.fast
@given(listings(), st.sampled_from([(), ("r0",)]))
def test_tuning_keeps_the_outputs_and_never_raises_the_energy(listing, keep):
    program = SerialProgram(listing)
    tuned = gridmodel.tune(program, keep, for_upstream=False)
    tape = corner_tape(program.table.counts["recv"])
    before, after = (gridmodel.executor(each)(tape) for each in (program, tuned))
    assert_same_bits(after, {name: before[name] for name in ("labels", *keep)})
    assert tuned.score().energy_fj <= program.score().energy_fj


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "tier", "first_seed", "correct"),
    [
        ("h32-mlp", SMALL, 20261201, 7_375),
        ("qda", SMALL, 20262101, 7_474),
        ("pca-qda", MEDIUM, 20261501, 105_130),
    ],
    ids=["h32-mlp", "qda", "pca-qda"],
)
def test_upstreams_programs_earn_their_published_counts(
    request, upstream_programs, name, tier, first_seed, correct
):
    if tier is MEDIUM:
        request.getfixturevalue("mnist_folder")
    program = gridmodel.load(upstream_programs / f"{name}.spatial.json.gz")
    execute = gridmodel.executor(program, runs=11)
    draws = [draw(tier, seed) for seed in range(first_seed, first_seed + 11)]
    labels = (execute(gridmodel.tape(*drawn.inputs))["labels"] for drawn in draws)
    assert sum(drawn.correct(found) for drawn, found in zip(draws, labels, strict=True)) == correct


@pytest.mark.slow
@pytest.mark.parametrize("name", ["h32-mlp", "qda"])
def test_tuning_makes_upstreams_programs_cheaper_with_the_same_labels(upstream_programs, name):
    program = gridmodel.load(upstream_programs / f"{name}.spatial.json.gz")
    tuned, tape = gridmodel.tune(program), gridmodel.tape(*draw(SMALL, 1).inputs)
    assert tuned.score().energy_fj < program.score().energy_fj
    labels = gridmodel.executor(program)(tape)["labels"]
    assert_same_bits(gridmodel.executor(tuned)(tape), {"labels": labels})


@pytest.mark.slow
def test_an_executor_in_a_reference_cycle_is_freed_without_a_crash():
    """The collector finalises a cycle's objects in any order. glibc here spoils freed memory."""
    code = """
import gc
from sutro_check.gridmodel.serial.executor import SerialExecutor
from sutro_check.testing.grid_programs import matrix_sum
table = matrix_sum(9).table
gc.disable()
cycle = [SerialExecutor(table, hot=0)]
cycle.append(cycle)
del cycle
gc.collect()
"""
    done = run([sys.executable, "-c", code], None, {"MALLOC_PERTURB_": 165})
    assert done.returncode == 0, done.stderr
