"""Scheduling keeps a program's meaning, and the two forms of program agree."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sutro_check.base.arrays import assert_same_bits
from sutro_check.errors import InputError
from sutro_check.gridmodel.instructions import Raw
from sutro_check.gridmodel.machine import OPS
from sutro_check.gridmodel.parallel import scheduler
from sutro_check.gridmodel.parallel.builder import ParallelBuilder, Words
from sutro_check.gridmodel.parallel.collectives import broadcast, gather_sum
from sutro_check.gridmodel.parallel.program import ParallelProgram
from sutro_check.gridmodel.serial import literal
from sutro_check.gridmodel.serial.program import SerialProgram
from sutro_check.testing.grid_programs import corner_tape, listings, unrolled
from sutro_check.testing.parallel_programs import Instruction, Word, by_hand, crowded

pytestmark = pytest.mark.fast

HOME = (125, 0)
NO_INPUT = np.zeros(0, np.uint32)


@given(st.integers(0, 2**32 - 1))
@settings(max_examples=30)
def test_a_scheduled_program_computes_what_its_instructions_would_one_by_one(seed):
    program, tape, wanted = crowded(seed)
    assert_same_bits(program.executor()(tape), wanted)
    assert program.score().dependencies == "strict"


def test_a_schedule_may_be_long_and_span_the_chip():
    """Long enough that the scheduler's calendar must grow."""
    p = ParallelBuilder()
    corners = p.words_at([0, 249], [0, 124])
    with p.on(0, 0):
        p.set(corners[0], 0)
        for _ in range(200):
            p.add(corners[0], p.copy(corners[1], corners[0]), 1)
        p.send(corners[0])
    program = p.build()
    assert program.executor()(NO_INPUT)["labels"].view(np.float32) == [200]
    assert program.cycles == 1 + 200 * (1 + 375 + 747 + 2) + 2 + 1


def test_the_calendar_grows_with_the_bookings_and_stops_at_its_limit(monkeypatch):
    """Each `set` crosses 124 links, and so takes a little over 124 of the calendar's rows."""
    monkeypatch.setattr(scheduler, "MAX_CALENDAR_ROWS", 2**16)
    p = ParallelBuilder()
    with p.on(0, 0):
        p.set(p.words_at(0, 124, 200), 1)
        assert p.build().cycles == 200 * 126
        p.set(p.words_at(0, 124, 100), 1)
    with pytest.raises(InputError, match=r"calendar is full at instruction 2\d\d of 300"):
        p.build()


@pytest.mark.parametrize(("overwritten_at", "total"), [(1, 4), (5, 3), (9, 2)])
def test_outputs_follow_the_schedule_and_not_the_listing(overwritten_at, total):
    """Another processor writes the word before, between or after the two reads of `add`."""
    x, y = Word((0, 0)), Word((0, 0), (1, 62))
    listing = by_hand(
        Instruction((0, 0), "send", [y], [20]),
        Instruction((0, 0), "add", [x, x, y], [4, 8, 12]),
        Instruction((1, 0), "set", [x], [overwritten_at], literal=2),
        Instruction((0, 0), "set", [x], [0], literal=1),
    )
    assert ParallelProgram(listing).executor()(NO_INPUT)["labels"] == [total]


def one_at_a_time(serial, tape):
    """The serialized format's own placement and schedule, spelt out as a parallel program."""
    cells = literal.LiteralRun(serial, tape).cells
    steps, heads, now = [], {"recv": 0, "send": 0}, 0

    def word(operand, variables):
        terms = (operand.coefficients or {}).items()
        cell = cells[operand.region][
            (operand.offset or 0) + sum(variables[v] * c for v, c in terms)
        ]
        return Word((cell.i, cell.j), (cell.u, cell.v))

    def run(processor, op, words, predicate=None, literal=0):
        nonlocal now
        starts = []
        for slot, ((i, j), _) in enumerate(words):
            starts.append(now)
            links = abs(i - processor[0]) + j
            reads = slot < OPS[op].sources or not links
            now += 2 if op in heads else 2 * links + 1 if reads else links + 2
        steps.append(Instruction(processor, predicate or op, words, starts, literal))

    for node, variables in unrolled(serial.body, {}):
        words = [word(operand, variables) for operand in (*(node.src or ()), node.dst) if operand]
        if node.op not in heads:
            predicate = (node.predicate or "lt") if node.op == "cmp" else None
            run(HOME, node.op, words, predicate, node.imm or 0)
            continue
        stage = Word((heads[node.op] % 250, 0), (64, 31))
        heads[node.op] += 1
        if node.op == "recv":
            run(stage.tile, "recv", [stage])
            run(HOME, "copy", [stage, *words])
        else:
            run(HOME, "copy", [*words, stage])
            run(stage.tile, "send", [stage])
    return ParallelProgram(by_hand(*steps))


@given(listings())
@settings(max_examples=25)
def test_the_checker_agrees_with_the_serialized_scorer_on_serialized_programs(listing):
    serial = SerialProgram(listing)
    wanted = serial.score()
    tape = corner_tape(wanted.input_tape_words)
    parallel = one_at_a_time(listing, tape)
    found = parallel.score()
    for key in ("energy_fj", "cycles", "total_executed_instructions", "output_tape_words"):
        assert getattr(found, key) == getattr(wanted, key), key
    assert parallel.traffic().read_distances == serial.traffic().read_distances
    assert_same_bits(serial.executor()(tape), parallel.executor()(tape))


@pytest.mark.parametrize("root", [0, 1, 2, 65, 125, 248, 249])
def test_a_broadcast_reaches_every_column_from_any(root):
    p = ParallelBuilder()
    with p.on(root, [3, 4]):
        p.expose("copies", broadcast(p, p.set(p.words(), Raw(7))))
    assert p.build().executor()(NO_INPUT)["copies"].tolist() == [7] * 500


@given(
    columns=st.lists(st.integers(0, 249), min_size=1, max_size=12),
    to=st.integers(0, 249),
    lane=st.integers(0, 3),
)
@settings(max_examples=20)
def test_a_gathered_sum_holds_each_term_once(columns, to, lane):
    p, terms = ParallelBuilder(), []
    for n, column in enumerate(columns):
        with p.on(column, [0, 5]):
            terms.append(p.set(p.words(), 2**n))
    sums = gather_sum(p, Words.stack(terms, axis=1), to, lane)
    assert (sums.column.tolist(), sums.row.tolist()) == ([to, to], [0, 5])
    p.expose("sums", sums)
    found = p.build().executor()(NO_INPUT)["sums"].view(np.float32)
    assert found.tolist() == [2 ** len(columns) - 1] * 2
