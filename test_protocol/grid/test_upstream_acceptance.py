"""Telling whether upstream's scorer accepts a program, and mending one that it would refuse."""

import json
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sutro_check import gridmodel
from sutro_check.base.arrays import assert_same_bits
from sutro_check.gridmodel import Builder, Raw
from sutro_check.gridmodel.machine import PREDICATES
from sutro_check.gridmodel.serial import nodes, upstream
from sutro_check.gridmodel.serial.acceptance import acceptable
from sutro_check.gridmodel.serial.literal import LiteralRun
from sutro_check.gridmodel.serial.nodes import Instruction, Loop, Operand, Region
from sutro_check.gridmodel.serial.program import SerialProgram
from sutro_check.testing.grid_programs import CORNERS, corner_tape, listings


def steps_walked(listing):
    """The definition of upstream's walk, taken one step at a time."""
    unwritten = {(region.name, n) for region in listing.regions for n in range(region.words)}

    def steps(body, values):
        for node in body:
            yield
            if isinstance(node, Loop):
                inside = [n for n in nodes.walk(node.body) if isinstance(n, Instruction)]
                moves = any(o.coefficients.get(node.loop) for n in inside for o in n.operands)
                for value in range(node.start, node.start + node.count)[: None if moves else 1]:
                    yield from steps(node.body, values | {node.loop: value})
            elif node.dst:
                moved = sum(by * values[name] for name, by in node.dst.coefficients.items())
                unwritten.discard((node.dst.region, node.dst.offset + moved))

    return sum(1 for _ in steps(listing.body, {}) if unwritten)


def with_late_words(listing):
    """The listing's work twice over, and then writes to most words of one more region."""
    late = [
        Loop("i", 4, (Instruction("set", Operand("late", 1, {"i": 2}), imm=7),)),
        Loop("i", 4, (Instruction("recv", Operand("late", 3, {"i": -1})),)),
        Instruction("set", Operand("late", 5), imm=8),
    ]
    regions = [region for region in listing.regions if region.name != "gap"]
    return replace(listing, regions=(*regions, Region("late", 9)), body=(*listing.body * 2, *late))


LATE = listings(bitwise=False).map(with_late_words)


@pytest.mark.fast
@settings(max_examples=40)
@given(LATE, st.integers(0, 40))
def test_a_program_is_refused_one_step_past_the_limit_and_not_before(listing, spare):
    with mock.patch.object(upstream, "SPARE_STEPS", spare):
        table = acceptable(SerialProgram(listing)).table
    needed = steps_walked(table.listing) - 2 * table.words
    assert needed <= spare
    for allowed in (needed, needed - 1):
        with mock.patch.object(upstream, "SPARE_STEPS", allowed):
            assert (upstream.refusal(table) is None) == (allowed == needed)


@pytest.mark.fast
@settings(max_examples=40)
@given(LATE)
def test_mending_keeps_every_word_of_the_results(listing):
    program = SerialProgram(listing)
    with mock.patch.object(upstream, "SPARE_STEPS", 0):
        mended = acceptable(program)
    tape = corner_tape(program.table.counts["recv"])
    assert_same_bits(gridmodel.executor(mended)(tape), LiteralRun(listing, tape).outputs)


def late_writer(work, write_late):
    """The walk takes 1,001 steps for `x`, `work` more, and then those of `write_late`."""
    p = Builder()
    x, late = p.fill(p.region("x", 1_000), 1.0), p.region("late", 500)
    rounds, rest = divmod(work - 1, 1_001)
    for i, j in p.loops(rounds, 1_000):
        p.copy(x[j], x[i])
    for _ in range(rest):
        p.copy(x[0], x[0])
    write_late(p, late)
    return p.build(for_upstream=False)


def receive(p, late):
    for word in p.each(late):
        p.send(p.recv(word))


def fill(p, late):
    p.send(p.fill(late, 2.0)[7])


ROOM = 2 * 1_500 + 100_000 - 1_001 - 1_000
"""The most work after which `receive` still writes its last word in time."""


@pytest.mark.fast
@pytest.mark.parametrize(
    ("work", "write_late", "sets"),
    [(ROOM, receive, 0), (ROOM + 1, receive, 1), (ROOM + 99, receive, 100), (2 * ROOM, fill, 0)],
    ids=["in time", "one step late", "99 steps late", "a late fill"],
)
def test_mending_sets_only_the_words_that_come_too_late(work, write_late, sets):
    """A word that is set first takes one step from the walk, and spares it two."""
    program = late_writer(work, write_late)
    assert (gridmodel.upstream_refusal(program) is None) == (work == ROOM)
    mended = acceptable(program)
    assert gridmodel.upstream_refusal(mended) is None
    assert mended.instructions - program.instructions == sets


@pytest.mark.fast
def test_a_refusal_names_a_late_word_and_tuning_mends_it():
    program = late_writer(2 * ROOM, receive)
    assert (
        program.score()
        .as_json()["upstream_refusal"]
        .startswith(
            "its proof of initialisation gives up after 103,000 steps, when 500 of the 1,500 words "
            "are still unwritten, such as word 0 of 'late'"
        )
    )
    assert gridmodel.upstream_refusal(gridmodel.tune(program, keep=["x"])) is None
    assert gridmodel.upstream_refusal(gridmodel.tune(program, ["x"], for_upstream=False))


@pytest.mark.fast
@pytest.mark.parametrize(
    ("old", "new", "cause", "mendable"),
    [
        ('"start":0', '"count":2', "body[0]: it wants every key", True),
        (',"src":[]', "", "body[0].body[0]: it wants every key", True),
        ('"coefficients":{},', "", "body[1]: it wants every key", True),
        ('"metadata":{},', "", 'the top-level key "metadata"', True),
        ('"words":2}', '"words":2},{"name":"y","words":0}', "'y' is one", True),
        ('"copy"', '"abs"', "body[1]: it has no `abs` instruction", False),
        ('"x"', '""', "every region to have a name", False),
        ('"i0"', '""', "body[0]: it needs a named loop", False),
    ],
)
def test_a_form_that_upstream_does_not_read_is_named(old, new, cause, mendable):
    p = Builder()
    x = p.region("x", 2)
    for word in p.each(x):
        p.recv(word)
    p.send(p.copy(x[0], x[1]))
    text = gridmodel.dumps(p.build()).decode()
    assert gridmodel.upstream_refusal(gridmodel.loads(text.encode())) is None
    program = gridmodel.loads(text.replace(old, new).encode())
    assert cause in gridmodel.upstream_refusal(program)
    assert (gridmodel.upstream_refusal(gridmodel.tune(program)) is None) == mendable


@pytest.mark.fast
def test_every_predicate_becomes_lt_or_eq_with_the_same_bits_even_in_place():
    p = Builder()
    values, t = p.region("values", len(CORNERS)), p.region("(equal)")
    for word, bits in zip(values, CORNERS, strict=True):
        p.set(word, Raw(bits))
    for i, j in p.loops(len(values), len(values)):
        for predicate in PREDICATES:
            p.send(p.cmp(t, p.copy(t, values[i]), values[j], predicate))
    built, written = p.build(), p.build(for_upstream=False)
    instructions = json.loads(built.dumps())["body"][-1]["body"][0]["body"]
    assert {node.get("predicate", "lt") for node in instructions} == {"lt", "eq"}
    tape = np.zeros(0, np.uint32)
    assert_same_bits(gridmodel.executor(built)(tape), LiteralRun(written.listing, tape).outputs)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["h32-mlp", "qda", "pca-qda"])
def test_upstreams_own_programs_are_accepted_and_left_alone(upstream_programs, name):
    program = gridmodel.load(upstream_programs / f"{name}.spatial.json.gz")
    assert gridmodel.upstream_refusal(program) is None
    assert acceptable(program) is program
