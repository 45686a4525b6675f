"""Parallel programs cost what the model says, and the builder wastes nothing."""

import numpy as np
import pytest

from sutro_check import gridmodel
from sutro_check.gridmodel.machine import OPCODES
from sutro_check.gridmodel.parallel.builder import ParallelBuilder
from sutro_check.gridmodel.parallel.program import ParallelProgram
from sutro_check.testing.parallel_programs import Instruction, Word, by_hand, crowded

A, B = (0, 0), (0, 1)
a, b, two_away = Word(A), Word(B), Word((1, 1))


def price(*steps):
    score = ParallelProgram(by_hand(*steps)).score()
    return score.energy_fj, score.cycles


@pytest.mark.fast
@pytest.mark.parametrize(
    ("steps", "energy_fj", "cycles"),
    [
        ([Instruction(A, "set", [a], [0])], 128, 1),
        ([Instruction(A, "recv", [a], [0])], 192, 2),
        ([Instruction(B, "recv", [b], [0])], 320, 3),
        (
            [
                Instruction(A, "recv", [a], [0]),
                Instruction(A, "copy", [a, b], [2, 3]),
                Instruction(B, "send", [b], [6]),
            ],
            1_024,
            9,
        ),
        ([Instruction((0, 124), "recv", [Word((0, 124))], [0])], 16_064, 126),
        ([Instruction(A, "set", [two_away], [0])], 640, 4),
        (
            [Instruction(A, "set", [b], [0]), Instruction((1, 1), "set", [Word(B, (1, 62))], [2])],
            768,
            5,
        ),
    ],
)
def test_the_models_examples_have_its_prices(steps, energy_fj, cycles):
    assert price(*steps) == (energy_fj, cycles)


@pytest.mark.fast
@pytest.mark.parametrize(
    ("step", "energy_fj", "cycles"),
    [
        (Instruction(B, "send", [b], [1]), 320, 3),
        (Instruction(B, "copy", [a, b], [1, 4]), 512, 4),
        (Instruction(A, "copy", [a, b], [1, 2]), 512, 4),
        (Instruction(A, "copy", [two_away, a], [1, 6]), 640 + 128, 5 + 1),
    ],
)
def test_the_models_examples_that_read_a_word_have_its_prices(step, energy_fj, cycles):
    """The word must be set first, for 128 fJ and a cycle."""
    source = step.words[0]
    assert price(Instruction(source.tile, "set", [source], [0]), step) == (
        128 + energy_fj,
        1 + cycles,
    )


@pytest.mark.fast
def test_the_scheduler_lets_two_writes_share_the_pending_place_in_five_cycles():
    p = ParallelBuilder()
    with p.on([0, 1], [0, 1]):
        p.set(p.words_at(*B, 2), 1)
    assert p.build().cycles == 5


@pytest.mark.fast
def test_a_port_delivers_a_word_every_cycle():
    p = ParallelBuilder()
    with p.on(np.arange(250), np.arange(20)[::-1, np.newaxis]):
        p.recv(p.words())
    assert p.build().cycles == 19 + 2


@pytest.mark.fast
def test_an_instruction_written_late_fills_an_earlier_gap():
    p = ParallelBuilder()
    word = p.words_at(0, 0)
    with p.on(50, 0):
        p.set(word, 1)
    with p.on(0, 0):
        p.send(word)
        p.set(p.words(40), 2)
    assert p.build().cycles == 52 + 2


@pytest.mark.fast
def test_the_hottest_words_lie_nearest_and_unused_ones_nowhere():
    p = ParallelBuilder()
    with p.on(3, 4):
        p.words(100)
        cold, hot = p.set(p.words(), 1), p.set(p.words(), 2)
        p.add(hot, hot, cold)
    score = p.build().score()
    assert score.program_scratch_words == 2
    assert score.energy_fj == 3 * 2 * 32 + 2 * 2 * 32  # two cells of a tile are at d = 32


@pytest.mark.fast
@pytest.mark.parametrize(
    "step",
    [
        Instruction(B, "add", [b, two_away, b], [10, 11, 14]),
        Instruction(B, "copy", [b, a], [10, 11]),
        Instruction(B, "copy", [b, two_away], [10, 11]),
    ],
    ids=["reads what it writes", "writes what it reads", "writes what it writes"],
)
def test_the_score_says_whether_an_instruction_starts_before_one_that_it_needs_has_ended(step):
    first = [Instruction(A, "set", [a], [0]), Instruction(B, "set", [b], [0])]
    first.append(Instruction(A, "copy", [a, two_away], [1, 7]))  # ends at 11
    for late, wanted in ((False, "per-access"), (True, "strict")):
        second = step._replace(starts=[start + late for start in step.starts])
        score = ParallelProgram(by_hand(*first, second)).score().as_json()
        assert (score["dependencies"], score["active_processors"]) == (wanted, 2)


@pytest.mark.fast
def test_the_pictures_counts_reconcile_with_the_score():
    busy_program = crowded(1, length=300)[0]
    score, traffic = busy_program.score(), busy_program.traffic()
    parts, busy = score.components, traffic.activity
    reads_fj = parts["reads"]["energy_fj"] + parts["output_tape"]["energy_fj"]
    sends = busy_program.listing.processors[busy_program.listing.ops == OPCODES["send"]]
    reads_fj -= 64 * len(sends) + 128 * int(sends[:, 1].sum())
    assert 2 * sum(hops * count for hops, count in traffic.read_distances.items()) == reads_fj
    assert sum(part["energy_fj"] for part in parts.values()) == score.energy_fj
    assert traffic.tile_accesses.sum() == sum(part["accesses"] for part in parts.values())
    assert busy.bin_cycles > 1
    assert 0 <= busy.by_row.shape[1] * busy.bin_cycles - score.cycles < busy.bin_cycles
    for view in (busy.by_row, busy.by_column, np.stack(list(busy.by_kind.values()))):
        assert view.min() >= 0
        assert view.sum() == sum(part["cycles"] for part in parts.values())


@pytest.mark.fast
def test_activity_is_counted_in_the_cycles_that_an_access_spans():
    listing = by_hand(Instruction(B, "recv", [b], [0]), Instruction(A, "copy", [b, a], [3, 7]))
    busy = ParallelProgram(listing).traffic().activity
    assert {kind: counts.tolist() for kind, counts in busy.by_kind.items()} == {
        "local": [0, 0, 0, 0, 0, 0, 0, 1],
        "remote": [0, 0, 0, 1, 1, 1, 0, 0],
        "tape": [1, 1, 1, 0, 0, 0, 0, 0],
    }
    assert busy.by_row[1].tolist() == [1, 1, 1, 0, 0, 0, 0, 0]


def stencil(rounds):
    """Every processor adds a neighbour's word to its own, over and over."""
    p, columns = ParallelBuilder(), np.arange(250)
    with p.on(columns, np.arange(125)[:, np.newaxis]):
        x, y = p.set(p.words(2), 1)
        for step in range(rounds):
            x, y = p.add(y, x, x[:, np.clip(columns + step % 5 - 2, 0, 249)]), x
    return p


@pytest.mark.slow
def test_benchmark_building_five_million_instructions(benchmark):
    assert benchmark.pedantic(stencil(158).build, rounds=1).instructions == 5_000_000


@pytest.mark.slow
def test_benchmark_loading_checking_and_pricing_five_million_instructions(benchmark):
    content = stencil(158).build().dumps()
    score = benchmark.pedantic(lambda: gridmodel.loads(content).score(), rounds=1)
    assert score.total_executed_instructions == 5_000_000
