"""Each rule of a parallel schedule rejects a schedule that breaks that rule alone."""

import itertools
import random
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sutro_check.errors import InputError
from sutro_check.gridmodel.machine import OPCODES
from sutro_check.gridmodel.parallel.listing import USES_SLOT
from sutro_check.gridmodel.parallel.program import ParallelProgram
from sutro_check.testing.parallel_programs import Instruction, Word, by_hand, crowded

A, B, C, RIGHT = (0, 0), (0, 1), (0, 2), (1, 0)
OTHER_CELL = (1, 62)
a, b, c, right = Word(A), Word(B), Word(C), Word(RIGHT)
a2, b2, c2 = (Word(tile, OTHER_CELL) for tile in (A, B, C))


def put(processor, word, start):
    return Instruction(processor, "set", [word], [start])


def other_ports(op):
    """One word for each port but the first, so that the first may have two."""
    words = [Word((i, 0), (2, 61)) for i in range(1, 250)]
    sets = [put(word.tile, word, 100) for word in words]
    return [*sets, *(Instruction(word.tile, op, [word], [101]) for word in words)]


# Each case is a schedule with one start left open, a start that is legal, one that is not, and
# what the checker says then.
CASES = {
    "a link that two writes need": (
        lambda t: [put(A, Word((2, 0)), 0), put(RIGHT, Word((3, 0)), t)],
        (3, 2, "cycle 2: the link right from tile (1, 0) carries one word a cycle"),
    ),
    "a route that turns after the row": (
        lambda t: [put(A, Word((1, 2)), 0), put(RIGHT, Word((1, 1)), t)],
        (3, 2, "cycle 2: the link up from tile (1, 0)"),
    ),
    "a reply that retraces its route": (
        lambda t: [
            put((1, 1), Word((1, 1)), 0),
            Instruction(A, "copy", [Word((1, 1)), a], [1, 6]),
            put((1, 2), right, t),
        ],
        (4, 3, "cycle 4: the link down from tile (1, 1)"),
    ),
    "a reply's last link": (
        lambda t: [
            put(RIGHT, right, 0),
            Instruction(A, "copy", [right, a], [1, 9]),
            put(RIGHT, b, t),
        ],
        (4, 3, "cycle 3: the link left from tile (1, 0)"),
    ),
    "a link that a recv needs": (
        lambda t: [Instruction(C, "recv", [c], [t]), put(A, b, 0)],
        (1, 0, "cycle 1: the link up from tile (0, 0)"),
    ),
    "a link that a send needs": (
        lambda t: [put(C, c, 0), Instruction(C, "send", [c], [1]), put(B, a, t)],
        (4, 3, "cycle 3: the link down from tile (0, 1)"),
    ),
    "the port's way in": (
        lambda t: [
            Instruction(A, "recv", [a], [0]),
            Instruction(B, "recv", [b], [t]),
            *other_ports("recv"),
        ],
        (1, 0, "cycle 0: port 0 lets in one word a cycle"),
    ),
    "the port's way out": (
        lambda t: [
            *(put(A, a, 0), put(B, b, 0)),
            *(Instruction(B, "send", [b], [1]), Instruction(A, "send", [a], [t])),
            *other_ports("send"),
        ],
        (3, 2, "cycle 3: port 0 lets out one word a cycle"),
    ),
    "the input's order": (
        lambda t: [
            Instruction(A, "recv", [a], [1]),
            Instruction(B, "recv", [b], [t]),
            *other_ports("recv"),
        ],
        (2, 0, "cycle 1: port 0's words are out of order"),
    ),
    "the output's order, which is at the port": (
        lambda t: [
            *(put(A, a, 0), put(C, c, 0)),
            *(Instruction(C, "send", [c], [1]), Instruction(A, "send", [a], [t])),
            *other_ports("send"),
        ],
        (4, 2, "cycle 4: port 0's words are out of order"),
    ),
    "a memory that its own processor needs": (
        lambda t: [put(A, b, 0), put(B, b2, t)],
        (1, 2, "cycle 2: the memory of tile (0, 1) serves one access a cycle"),
    ),
    "a memory that a recv needs": (
        lambda t: [Instruction(B, "recv", [b], [0]), put(C, b2, t)],
        (1, 0, "cycle 2: the memory of tile (0, 1)"),
    ),
    "the pending write": (
        lambda t: [put(A, b, 0), put((1, 1), b2, t)],
        (2, 1, "cycle 2: tile (0, 1) has room for one pending write"),
    ),
    "one outstanding access, a remote write too": (
        lambda t: [put(A, b, 0), put(A, a, t)],
        (3, 2, "cycle 2: processor (0, 0) starts dst of instruction 1 (set on (0, 0)) while"),
    ),
    "one instruction at a time": (
        lambda t: [put(A, a, 0), Instruction(A, "copy", [a, a], [1, 3]), put(A, a2, t)],
        (4, 2, "cycle 2: processor (0, 0) starts dst of instruction 2 (set on (0, 0)) when dst"),
    ),
    "sources in order": (
        lambda t: [put(A, a, 0), Instruction(A, "add", [a, a, a], [2, t, 4])],
        (3, 1, "cycle 1: processor (0, 0) starts src[1] of instruction 1 (add on (0, 0)) before"),
    ),
    "a write during a write": (
        lambda t: [put(A, c, 0), put(C, c, t)],
        (4, 1, "cycle 1: a race on word 0 (cell (0, 63) of tile (0, 2))"),
    ),
    "a read during a write": (
        lambda t: [put(C, c, 0), put(A, c, 1), Instruction(C, "copy", [c, c2], [t, 9])],
        (5, 2, "cycle 2: a race on word 0"),
    ),
    "a write while a reply is on its way": (
        lambda t: [put(C, c, 0), Instruction(A, "copy", [c, a], [1, 6]), put(C, c, t)],
        (6, 5, "cycle 5: a race on word 0"),
    ),
    "initialisation": (
        lambda t: [put(A, a, 5), Instruction(B, "copy", [a, b], [t, 9])],
        (6, 2, "cycle 2: word 0 (cell (0, 63) of tile (0, 0)) is unwritten"),
    ),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.fast
def test_a_broken_rule_is_named_with_its_cycle_and_resource(case):
    steps, (legal, illegal, message) = CASES[case]
    ParallelProgram(by_hand(*steps(legal)))
    with pytest.raises(InputError, match=re.escape(message)):
        ParallelProgram(by_hand(*steps(illegal)))


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([put(A, Word((250, 0)), 0)], "word 0 is in tile (250, 0), off the 250 × 125 chip"),
        ([put((0, 125), a, 0)], "the processor of instruction 0 is in tile (0, 125)"),
        ([put(A, Word(A, (32, 95)), 0)], "word 0 is in cell (32, 95), which isn't memory"),
        ([put(A, Word(A, (128, 0)), 0)], "word 0 is in cell (128, 0), which isn't memory"),
        ([Instruction(A, "recv", [b], [0])], "its word must be in that tile, not in (0, 1)"),
        (
            [put(A, a, 0), Instruction(B, "send", [a], [1])],
            "instruction 1 is a send on processor (0, 1)",
        ),
        ([Instruction(RIGHT, "recv", [right], [0])], "port 0 has 0 of the program's 1 recv"),
        (
            [put(A, a, 0), Instruction(A, "send", [a], [1]), Instruction(A, "send", [a], [3])],
            "port 0 has 2 of the program's 2 send instructions, and should have 1",
        ),
    ],
)
@pytest.mark.fast
def test_placement_and_tape_counts_must_be_legal(steps, message):
    with pytest.raises(InputError, match=re.escape(message)):
        ParallelProgram(by_hand(*steps))


@pytest.mark.parametrize(
    ("name", "index", "value", "message"),
    [
        ("cells", 1, a.cell, "words 0 and 1 share cell (0, 63) of tile (0, 0)"),
        ("ops", 1, 99, "instruction 1 has opcode 99"),
        ("ops", 1, OPCODES["cmp"], "instruction 1 has opcode 8"),
        ("operands", (1, 3), 2, "instruction 1 uses word 2, and there are 2 words"),
        ("operands", (1, 1), 1, "instruction 1 (set) doesn't use slot 1"),
        ("starts", (1, 0), 1, "instruction 1 (set) doesn't use slot 0"),
    ],
)
@pytest.mark.fast
def test_a_number_out_of_range_is_refused(name, index, value, message):
    listing = by_hand(put(A, a, 0), put(A, a2, 1))
    getattr(listing, name)[index] = value
    with pytest.raises(InputError, match=re.escape(message)):
        ParallelProgram(listing)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"starts": np.zeros((2, 4), np.uint32)}, "starts has 2 rows, and ops has 1"),
        ({"starts": np.zeros((1, 4), np.int64)}, "starts must be n × 4 of uint32"),
        ({"ops": [0]}, "ops must be n of uint8, not (1,) of int"),
        ({"regions": {"x": 1}}, "the regions have 1 words in all, and exposed has 0"),
        ({"regions": {"x": 1}, "exposed": np.ones(1, np.uint32)}, "exposed[0] is word 1"),
    ],
)
@pytest.mark.fast
def test_the_arrays_must_fit_together(changes, message):
    with pytest.raises(InputError, match=re.escape(message)):
        ParallelProgram(replace(by_hand(put(A, a, 0)), **changes))


@pytest.mark.parametrize("writeable", [True, False])
@pytest.mark.fast
def test_a_checked_program_cannot_be_changed(writeable):
    listing = by_hand(put(A, a, 0))
    view = listing.operands.view()
    view.flags.writeable = writeable
    program = ParallelProgram(replace(listing, operands=view))
    listing.operands[0, 3] = 10**9
    assert program.listing.operands[0, 3] == 0
    assert not any(array.flags.writeable for array in program.listing.arrays().values())


@pytest.mark.fast
def test_idle_time_costs_the_checker_nothing():
    assert ParallelProgram(by_hand(put(A, b, 2**32 - 1))).cycles == 2**32 + 2


@pytest.mark.slow
def test_a_program_that_would_take_too_long_to_replay_is_refused_first():
    listing = by_hand(Instruction(A, "select", [Word((249, 124))] * 4, [0, 0, 0, 0]))
    names = ("processors", "ops", "operands", "starts")
    arrays = {name: getattr(listing, name).repeat(400_000, axis=0) for name in names}
    with pytest.raises(InputError, match="take 1,046,400,000 cycles in all"):
        ParallelProgram(replace(listing, **arrays))


def bookings(op, slot, issuer, home, t):
    """The model's formulas, word for word: an access's (resource, cycle) pairs, and its end."""
    (i, j), (to_i, to_j) = issuer, home
    if op == OPCODES["recv"]:
        links = [(((i, r), (i, r + 1)), t + 1 + r) for r in range(j)]
        return [(("in", i), t), *links, (home, t + j + 1)], t + j + 2
    if op == OPCODES["send"]:
        links = [(((i, j - r), (i, j - r - 1)), t + 1 + r) for r in range(j)]
        return [(("out", i), t + j + 1), *links, (home, t)], t + j + 2
    route = [(x, j) for x in range(i, to_i, 1 if to_i > i else -1)]
    route += [(to_i, y) for y in range(j, to_j, 1 if to_j > j else -1)]
    links = list(enumerate(itertools.pairwise([*route, home])))
    far = len(links)
    out = [(link, t + r) for r, link in links]
    if slot < 3 or not far:
        back = [(link[::-1], t + 2 * far - r) for r, link in links]
        return [*out, *back, (home, t + far)], t + 2 * far + 1
    data = [(link, t + r + 1) for r, link in links]
    pending = [(("pending", home), t + far), (("pending", home), t + far + 1)]
    return [*out, *data, *pending, (home, t + far + 1)], t + far + 2


def plain_cycles(listing):
    """The schedule's length by a plain reading of the rules, or None if it breaks one."""
    taken, spans, crossings = [], {}, {}
    tiles = [tuple(tile) for tile in listing.tiles.tolist()]
    rows = (listing.ops, listing.processors, listing.operands, listing.starts)
    for op, issuer, words, starts in zip(*(array.tolist() for array in rows), strict=True):
        slots = np.flatnonzero(USES_SLOT[op]).tolist()
        end = 0
        for slot in slots:
            if starts[slot] < end:
                return None
            booked, end = bookings(op, slot, issuer, tiles[words[slot]], starts[slot])
            taken += booked
            spans.setdefault(words[slot], []).append((starts[slot], end, slot == 3))
            if op in (OPCODES["recv"], OPCODES["send"]):
                crossings.setdefault(booked[0][0], []).append(booked[0][1])
        taken += [(("processor", *issuer), t) for t in range(starts[slots[0]], end)]
    for accesses in map(sorted, spans.values()):
        pairs = itertools.combinations(accesses, 2)
        if not accesses[0][2] or any(x[1] > y[0] and (x[2] or y[2]) for x, y in pairs):
            return None
    if len(set(taken)) < len(taken) or any(t != sorted(t) for t in crossings.values()):
        return None
    return max(end for accesses in spans.values() for _, end, _ in accesses)


def checked_cycles(listing):
    try:
        return ParallelProgram(listing).cycles
    except InputError:
        return None


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_the_checker_agrees_with_a_plain_reading_of_the_rules(seed):
    """On schedules with an instruction, or the end of one, moved by a few cycles."""
    listing, chance = crowded(seed)[0].listing, random.Random(seed)
    assert plain_cycles(listing) == checked_cycles(listing) is not None
    verdicts = []
    for n in chance.sample(np.flatnonzero(listing.processors[:, 0] < 3).tolist(), 20):
        starts = listing.starts.astype(np.int64)
        moved = USES_SLOT[listing.ops[n]] & (np.arange(4) >= chance.choice([0, 0, 3]))
        starts[n] += moved * chance.choice([-2, -1, 1, 2])
        changed = replace(listing, starts=starts.clip(0).astype(np.uint32))
        verdicts.append(plain_cycles(changed))
        assert checked_cycles(changed) == verdicts[-1]
    assert None in verdicts
    assert any(verdicts)


@pytest.fixture(scope="module")
def sample():
    return crowded(0)


@given(seed=st.integers(0, 2**32 - 1))
@settings(max_examples=150)
@pytest.mark.slow
def test_any_change_to_the_arrays_is_refused_or_leaves_a_legal_program(sample, seed):
    program, tape, _ = sample
    chance, arrays = random.Random(seed), program.listing.arrays()
    name = chance.choice(list(arrays))
    array = arrays[name].copy()
    edges = [0, 1, 2, 3, 8, 21, 124, 125, 249, 250, len(program.listing.tiles), 2**31, 2**32 - 1]
    array.flat[chance.randrange(array.size)] = chance.choice(edges) % 256**array.itemsize
    try:
        changed = ParallelProgram(replace(program.listing, **{name: array}))
    except InputError:
        return
    assert plain_cycles(changed.listing) == changed.cycles
    assert changed.executor()(tape)["labels"].shape == tape.shape
