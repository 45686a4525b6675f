"""Upstream's thresholds, timing gates, score and energy, each at its edge."""

import pytest
from msgspec.structs import replace

from sutro_check.a100 import scoring, windows
from sutro_check.a100.windows import Window
from sutro_check.testing.a100 import CARD, calls, energy_windows
from sutro_check.tracks.a100 import BANDS_BP

pytestmark = pytest.mark.fast


def changed(run, *indices, **values):
    return [replace(call, **values) if n in indices else call for n, call in enumerate(run)]


def test_the_thresholds_are_the_published_ones():
    least = [scoring.least_correct(110_000, band) for band in BANDS_BP.values()]
    assert least == [104_060, 106_260, 107_030, 107_470, 107_910]
    assert [*map(scoring.least_in_a_draw, BANDS_BP.values())] == [9_310, 9_510, 9_580, 9_620, 9_660]
    assert scoring.least_correct(40_000, scoring.HOLDOUT_BAND_BP) == 6_000
    assert scoring.least_correct(3, 5_000) == 2


HOLDOUT = range(11, 15)
EDGES = {
    "1 short": lambda over: changed(calls(correct=9_460), 0, correct=9_460 - over),
    "down to 9,309": lambda over: changed(calls(), 0, correct=9_310 - over),
    "needs 6,000": lambda over: changed(calls(), *HOLDOUT, correct=1_500 - over),
    "limit is 60,000 ms": lambda over: changed(calls(59_000), 0, ms=6e4 + over, parent_ms=6e4 + 3),
    "call 3 took 10.000": lambda over: changed(calls(), 2, parent_ms=13 + 55 + over / 100),
    "call 1 took 10.000": lambda over: changed(calls(), 0, parent_ms=9 - over / 100),
    "MNIST calls took a mean": lambda over: changed(
        calls(), *range(11), parent_ms=17.5 + over / 99
    ),
    "the MNIST calls took a": lambda over: changed(calls(), *range(2 + over), parent_ms=60),
    "the hold-out calls took a": lambda over: changed(calls(), *HOLDOUT[: 1 + over], parent_ms=60),
    "allows 3.000 to 22.000": lambda over: changed(calls(), 0, ms=22 + over / 100, parent_ms=25),
    "hold-out calls took 2.990": lambda over: changed(calls(), 14, ms=3 - over / 100),
}


@pytest.mark.parametrize("words", EDGES)
def test_each_gate_passes_at_its_edge_and_fails_beyond_it(words):
    assert scoring.problems(EDGES[words](0), 540) == []
    [problem] = scoring.problems(EDGES[words](1), 540)
    assert words in problem


def test_the_score_is_the_slower_sets_time_and_the_judges_clock_is_its_floor():
    assert scoring.score_ms(calls(10, gap_ms=0.15)) == pytest.approx(10)
    assert scoring.score_ms(calls(10, gap_ms=2)) == pytest.approx(11.85)
    assert scoring.score_ms(changed(calls(), 14, ms=14, parent_ms=17)) == pytest.approx(11)


def test_a_published_run_gets_its_published_score():
    """The hold-out calls of the first official run in pull request 137."""
    published = [
        (3.3794240951538086, 6.824905999998521, 3.058199999187849),
        (3.4225919246673584, 6.621873000000278, 2.853216999523596),
        (3.3664000034332275, 6.45138000000145, 2.7788760002601407),
        (3.3942720890045166, 8.672735999994075, 2.6789590013456746),
    ]
    run = [
        scoring.TimedCall("fashion", ms, parent, 0, 10_000, over) for ms, parent, over in published
    ]
    assert scoring.score_ms(run) == pytest.approx(4.183457389778942, rel=1e-12)


def test_published_windows_give_the_published_control_and_sensor_figures():
    """The first five windows of the same run."""
    taken = energy_windows()
    taken[:5] = [
        Window("idle 1", 5.008067217000004, 432.815),
        Window("reference", 5.184904357999997, 1287.731, matmuls=688, dim=4096, exact=True),
        Window("idle 2", 5.005043542999999, 443.175),
        Window("control", 5.006043828000003, 470.192, calls=2765),
        Window("idle 3", 5.004764305000009, 442.636),
    ]
    found = windows.figures(taken, CARD, 540, 10)
    assert found["control_mj_per_call"] == pytest.approx(9.83205503128966, rel=1e-12)
    assert found["reference"]["j_per_tflop"] == pytest.approx(8.821375272861545, rel=1e-12)
    assert found["reference"]["tflops_per_s"] == pytest.approx(18.23717342882876, rel=1e-12)


def test_the_energy_is_above_idle_and_less_an_empty_call():
    assert windows.figures(energy_windows(), CARD, 540, 10)["mj_per_call"] == pytest.approx(1_000)


@pytest.mark.parametrize(
    ("index", "values", "words"),
    [
        (3, {"joules": -1}, "ran backwards"),
        (1, {"exact": False}, "product wrong"),
        (1, {"joules": 400}, "no sound A100"),
        (1, {"matmuls": 540}, "no sound A100"),
        (6, {"utilization_max": 1}, "busy"),
        (0, {"contexts": 2}, "another process"),
        (5, {"correct": [9_309] * 100}, "needs 9,310"),
        (5, {"ms": [2.9] * 100}, "when timed"),
        (5, {"joules": 1_201}, "no more energy"),
    ],
)
def test_each_fault_makes_the_energy_null(index, values, words):
    taken = changed(energy_windows(), index, **values)
    found = windows.figures(taken, CARD, 540, 10)
    [problem] = found["problems"]
    assert words in problem
    assert found["mj_per_call"] is None
    elsewhere = windows.figures(taken, "NVIDIA H200", 540, 10)
    assert (elsewhere["mj_per_call"] is None) == ("A100" not in words)
