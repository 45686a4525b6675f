"""Static prices: against the literal interpreter, against published figures, and at scale."""

import gzip
import hashlib
import itertools
import math
import tracemalloc
from collections import Counter
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sutro_check import gridmodel
from sutro_check.gridmodel import Builder, distances, machine
from sutro_check.gridmodel.learners import mlp
from sutro_check.gridmodel.serial import placement, pricing, sweeps
from sutro_check.gridmodel.serial.literal import LiteralRun
from sutro_check.gridmodel.serial.program import SerialProgram
from sutro_check.reference.mlp.params import Mlp
from sutro_check.testing.grid_programs import corner_tape, listings, matrix_sum
from sutro_check.testing.published import H32, H64
from sutro_check.tiers import MEDIUM, SMALL


def assert_priced_as_defined(program):
    score = gridmodel.score(program)
    run = LiteralRun(program.listing, corner_tape(score.input_tape_words))
    assert (score.energy_fj, score.cycles) == (run.total("energy_fj"), run.total("cycles"))
    for name, component in score.components.items():
        assert Counter(component) == run.components[name], name
    assert score.logical_instructions == run.instructions
    assert program.traffic().read_distances == run.read_distances
    assert {sum(parts.values()) for parts in score.energy_fj_by.values()} == {score.energy_fj}
    return score, run


@pytest.mark.fast
@given(listings())
def test_the_static_price_is_what_the_literal_interpreter_pays(listing):
    assert_priced_as_defined(SerialProgram(listing))


@pytest.mark.fast
@settings(max_examples=40)
@given(listings())
def test_runs_priced_from_their_ends_cost_what_the_literal_interpreter_pays(listing):
    with mock.patch.object(pricing, "_RUN_EFFORT", 1):
        assert_priced_as_defined(SerialProgram(listing))


@pytest.mark.fast
def test_the_totals_below_an_address_are_the_sums_of_its_distances():
    hops = placement.distances(12 * machine.TILE_WORDS).astype(np.int64)
    links = (hops - 1) // machine.PITCH
    found = placement.totals_below(np.arange(1, hops.size + 1))
    assert np.array_equal(found, np.cumsum([hops, links, links > 0], axis=1))


@pytest.mark.fast
def test_a_strided_window_over_rows_of_odd_length_is_priced():
    """Its inner loops nearly fill a block, and the outer one has a stride of another parity."""

    def windows(rows):
        p = Builder()
        x = p.region("x", 3, 120_005)
        for row in rows(p):
            for i, tap in p.loops(60_000, 3):
                p.set(x[row, 2 * i + 2 * tap], 0.0)
        return p.build().score().energy_fj

    assert windows(lambda p: p.loop(3)) == windows(lambda p: range(3))


@pytest.mark.fast
def test_tapes_wrap_around_the_ports_and_words_spill_over_tiles_as_defined():
    p = Builder()
    x = p.region("x", 260, 200)
    for row in p.loop(len(x)):
        p.send(p.recv(x[row, 7]))
    score, run = assert_priced_as_defined(p.build())
    cells = np.array([(-1,) * 5, *run.cells["x"]], "<i2")
    places = cells[:, :2].tobytes() + cells[:, 3:].tobytes()
    assert score.placement_sha256 == hashlib.sha256(places).hexdigest()
    assert (score.memory_tiles, score.max_tile_scratch_words) == (251, 12_288)


@pytest.mark.fast
@given(st.lists(st.tuples(st.integers(-9, 9).filter(bool), st.integers(2, 7)), max_size=4))
def test_a_sweep_split_into_blocks_visits_what_its_loops_visit(loops):
    sweep, period = (), 3
    for depth, (stride, passes) in enumerate(loops):
        sweep, period = (sweeps.Axis(stride, passes, period, depth), *sweep), period * passes + 1
    visits, first = Counter(), {}
    for steps in itertools.product(*(range(axis.passes) for axis in sweep)):
        word = sum(step * axis.stride for step, axis in zip(steps, sweep, strict=True))
        visits[word] += 1
        first.setdefault(word, sum(s * axis.period for s, axis in zip(steps, sweep, strict=True)))
    listed = 0
    with mock.patch.multiple(sweeps, _BLOCK_WORDS=4, _OVERLAP_WORDS=16):
        earliest = {}
        for block in sweeps.blocks(sweep, np.array([0])):
            counts = np.outer(block.rows.visits, block.pattern.visits)
            delays = -block.countdown(np.array([0]))
            for word, count, delay in zip(
                block.addresses.flat, counts.flat, delays.flat, strict=True
            ):
                visits[word] -= count
                earliest[word] = min(delay, earliest.get(word, math.inf))
                listed += 1
        assert listed <= sweeps.effort(sweep, 1) - sweeps._AXIS_EFFORT * (1 + len(sweep))
    assert set(visits.values()) == {0}
    assert earliest == first


@pytest.mark.fast
def test_the_machines_charges_are_the_models_own_examples():
    assert len(machine.cells()) == machine.TILE_WORDS
    assert machine.cells()[[0, -1], 0].tolist() == [32, 128]
    assert (machine.access_energy_fj(0, 64), machine.write_cycles(0)) == (128, 1)
    assert machine.access_energy_fj(2, 64) == 640
    assert (machine.read_cycles(2), machine.write_cycles(2)) == (5, 4)
    assert (machine.tape_energy_fj(1, 64), machine.tape_cycles(1)) == (320, 3)
    assert (machine.tape_energy_fj(124, 64), machine.tape_cycles(124)) == (16_064, 126)


@pytest.mark.fast
def test_the_h32_program_has_every_published_figure():
    score = gridmodel.score(mlp.program(SMALL, H32)).as_json()
    published = {
        "energy_fj": 242_990_182_992,
        "word_node_hops": 242_990_182_992,
        "energy_mj": 0.242990182992,
        "cycles": 3_073_508_456,
        "time_ns": 3_073_508_456,
        "time_ms": 3_073.508456,
        "input_tape_words": 19_000,
        "output_tape_words": 1_000,
        "program_scratch_words": 22_529,
        "peak_allocated_scratch_bytes": 91_116,
        "memory_tiles": 250,
        "instruction_issuing_processors": 250,
        "upstream_refusal": None,
        "total_executed_instructions": 1_035_312_152,
        "model_spec_commit": "01a0bd5e0d2564825b0f53dd766f763c82dbc7c0",
        "placement_sha256": "65210ce4fce584ad4f5360bc65a563247d303587293898c4575fdfd59d704683",
        "logical_instructions": {
            "set": 30_065_152,
            "recv": 19_000,
            "mul": 469_226_000,
            "sub": 10_818_000,
            "cmp": 19_251_000,
            "select": 19_260_000,
            "add": 486_650_000,
            "copy": 2_000,
            "send": 1_000,
        },
    }
    assert {key: score[key] for key in published} == published
    assert {name: tuple(part.values()) for name, part in score["components"].items()} == {
        "reads": (2_029_672_000, 174_307_972_112, 2_035_676_840),
        "writes": (1_035_272_152, 68_356_016_640, 1_035_312_636),
        "input_destinations": (19_000, 2_288_240, 19_484),
        "output_sources": (1_000, 66_000, 1_000),
        "input_stage_and_tape": (19_000, 307_648_000, 2_432_000),
        "output_stage_and_tape": (1_000, 16_192_000, 66_496),
    }


@pytest.mark.fast
def test_the_h32_programs_read_distances_are_the_published_ones_and_match_its_score():
    program = mlp.program(SMALL, H32)
    summary = distances.summary(program.traffic().read_distances)
    assert summary == {
        "reads": 2_029_693_000,
        "distinct_distances": 286,
        "min": 32,
        "max": 16_032,
        "p50": 33,
        "p90": 57,
        "p95": 74,
        "p99": 99,
        "p99.9": 190,
        "beyond_256": 18_772,
        "read_energy_fj": 174_613_318_112,
    }
    parts = gridmodel.score(program).components
    scratch = Counter(parts["reads"]) + Counter(parts["output_sources"])
    assert summary["reads"] == scratch["scratch_accesses"] + 19_000 + 1_000
    input_stages_fj = parts["input_stage_and_tape"]["energy_fj"] - 19_000 * 128
    assert summary["read_energy_fj"] == scratch["energy_fj"] + input_stages_fj + 1_000 * 64


@pytest.mark.fast
def test_the_h32_map_puts_each_tiles_largest_region_on_it_and_counts_every_access():
    traffic = mlp.program(SMALL, H32).traffic()
    assert np.argwhere(traffic.tile_regions >= 0).tolist() == [[0, 124], [0, 125]]
    assert [traffic.region_names[n] for n in traffic.tile_regions[0, 124:126]] == ["targets", "x"]
    accesses = 2_029_672_000 + 1_035_272_152 + 19_000 + 1_000
    assert traffic.tile_accesses.sum() == traffic.close_up.accesses.sum() == accesses
    assert traffic.close_up.positions[0].tolist() == [125 * 128 + 96, 63]


@pytest.mark.fast
def test_wider_mlps_have_their_published_prices():
    score = gridmodel.score(mlp.program(SMALL, H64))
    assert (score.energy_fj, score.cycles) == (864_909_081_610, 10_361_243_280)
    score = gridmodel.score(mlp.program(MEDIUM, Mlp(512, 200, 25, 0.1, 101)))
    assert (score.energy_fj, score.cycles) == (437_180_228_679_904, 3_740_014_858_820)
    assert score.peak_allocated_scratch_bytes == 3_973_260


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "energy_fj", "cycles", "sha256"),
    [
        (
            "h32-mlp",
            242_990_182_992,
            3_073_508_456,
            "3dfb90cec2980001941e451be56aa4246ba087304932d9512be163d62ab297cd",
        ),
        (
            "qda",
            889_633_966,
            10_316_314,
            "f718b24b3648c933119363c21fcb508c66d0a37e84e06b6d0becb30e4656efef",
        ),
        (
            "pca-qda",
            186_854_673_900,
            2_047_716_289,
            "90e442f0d572a6a1692a26d7b7a18506b2e5157746c350d29b19fc70a4b5df20",
        ),
    ],
    ids=["h32-mlp", "qda", "pca-qda"],
)
def test_upstreams_programs_have_their_published_prices(
    upstream_programs, name, energy_fj, cycles, sha256
):
    score = gridmodel.score(gridmodel.load(upstream_programs / f"{name}.spatial.json.gz"))
    assert (score.energy_fj, score.cycles, score.program_sha256) == (energy_fj, cycles, sha256)


@pytest.mark.fast
@pytest.mark.parametrize("passes", [10**3, 10**4 + 1, 10**5, 700_001])
def test_prices_stay_exact_up_to_and_past_64_bits(passes):
    p = Builder()
    x = p.fill(p.region("x", 3), 0.0)  # at 32, 33 and 33 hops
    for _, _, _, i in p.loops(passes, passes, passes, 3):
        p.copy(x[i], x[2 - i])
    program, n = p.build(), passes**3
    score = gridmodel.score(program)
    assert (score.energy_fj, score.cycles) == (196 * (2 * n + 1), 6 * n + 3)
    assert program.traffic().read_distances == {32: n, 33: 2 * n}


@pytest.mark.fast
def test_deep_loops_that_overlap_are_priced_without_listing_their_passes():
    p = Builder()
    x, t = p.region("x", 10_000), p.region("t")
    for indices in p.loops(*[1_000] * 4):
        p.set(x[sum(indices)], 1.0)
        p.copy(t, x[sum(indices)])
    program = p.build(for_upstream=False)
    visits = np.ones(1, object)
    for _ in range(4):
        running = np.cumsum(np.concatenate([visits, np.zeros(999, object)]))
        visits = running - np.concatenate([np.zeros(1_000, object), running[:-1_000]])
    reads_fj = 2 * (visits * machine.cells()[1 : len(visits) + 1, 0].astype(object)).sum()
    assert gridmodel.score(program).components["reads"] == {
        "scratch_accesses": 10**12,
        "energy_fj": reads_fj,
        "cycles": 10**12,
    }


@pytest.mark.slow
def test_a_long_unrolled_file_is_scored_in_under_600_bytes_an_instruction():
    """That is 1.3 GB for 2.2 million instructions. As parsed JSON, each takes over 1,000 bytes."""
    p, count = Builder(), 60_000
    x = list(p.fill(p.region("x", 1_000), 1.0))
    for n in range(count):
        p.add(x[n % 1_000], x[n % 997], x[n % 991])
    content = gzip.compress(p.build().dumps(), 1)
    tracemalloc.start()
    try:
        assert gridmodel.loads(content).score().logical_instructions["add"] == count
        assert tracemalloc.get_traced_memory()[1] < 600 * count
    finally:
        tracemalloc.stop()


@pytest.mark.slow
def test_300_million_words_are_priced_exactly_in_bounded_memory():
    tracemalloc.start()
    try:
        score = gridmodel.score(matrix_sum(10_000))
        assert tracemalloc.get_traced_memory()[1] < 3 * 2**30
    finally:
        tracemalloc.stop()
    # Each word is written once. Add up the tiles, nearest first.
    tiles = sorted((abs(i - 125) + j, j) for i in range(250) for j in range(125))
    left, hops = 300_000_000, 0
    for links, j in tiles:
        d = machine.cells()[int(j == 0) :, 0][:left]
        left, hops = left - len(d), hops + 128 * links * len(d) + int(d.sum())
    assert score.components["writes"]["energy_fj"] == 2 * hops
    assert score.components["reads"]["scratch_accesses"] == 200_000_000


@pytest.mark.slow
@settings(max_examples=200)
@given(listings())
def test_the_static_price_is_the_literal_one_on_many_more_programs(listing):
    assert_priced_as_defined(SerialProgram(listing))
