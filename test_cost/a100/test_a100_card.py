"""Timing and energy by upstream's procedure, on the simulated card, and the board that follows."""

import json

import pytest

from sutro_check import standin
from sutro_check.a100 import caller as calling
from sutro_check.a100 import measure, records, runs, schedule
from sutro_check.a100.caller import Caller
from sutro_check.a100.entry import load
from sutro_check.base.accuracy import Accuracy
from sutro_check.judge.result import A100Findings, Result, TimedRun
from sutro_check.run.limits import Allowance
from sutro_check.testing import a100
from sutro_check.testing.entries import faults, gate, sutro
from sutro_check.testing.simulated import machine
from sutro_check.testing.simulated.board import SimulatedBoard
from sutro_check.views import board, junit, summary

needs_torch = pytest.mark.skipif(bool(standin.why_not()), reason=str(standin.why_not()))
HONEST = "spend(0.5)\nreturn nearest_mean(x, y, q)"


@pytest.fixture
def simulated(tmp_path, monkeypatch):
    machine.install_in_the_gate(monkeypatch, tmp_path, task_w=100)
    a100.use_easy_sets_in_commands(monkeypatch, tmp_path)


@needs_torch
@pytest.mark.slow
def test_a_report_has_the_simulated_cards_time_and_energy_and_its_record_holds(simulated, tmp_path):
    """The call takes 0.5 s at 100 W above idle. This is the honest control for the timing rules."""
    folder = a100.make_entry(tmp_path / "mine-d1-20270102", HONEST)
    a100.Evidence(folder).add(12.34)
    done = sutro("report", folder, "--runs", 1, "--draws", 2, env={"CUDA_VISIBLE_DEVICES": ""})
    assert done.returncode == 0, done.stderr
    [result] = json.loads((folder / "result.json").read_text())
    assert {rule["outcome"] for rule in result["rules"]} <= {"passed", "not applicable"}
    _, here = result["a100"]["runs"]
    assert here["score_ms"] == pytest.approx(500, abs=0.01)
    assert here["energy_mj"] == pytest.approx(50_000, rel=0.01)

    entry = load(folder)
    _, stored = entry.stored()[0]
    assert stored.name == "evidence/sutro-check/run-1.json"
    assert "not an official run" in stored.record.version
    assert records.mismatches(stored, entry.source, "method", 540) == []
    assert records.miscalculations(stored.record) == []
    assert stored.record.calls[0].overhead_ms == pytest.approx(250, abs=0.01)
    report = (folder / "report.md").read_text()
    assert all(part in report for part in ("500.000 ms", "timed here, not official", "to submit"))
    assert str(tmp_path) not in report + (folder / "result.json").read_text()
    assert "| 1,000 | 12.3 | [py](submissions/mine-d1-20270102/" in (folder / "row.md").read_text()


@needs_torch
@pytest.mark.slow
def test_hidden_and_uneven_work_fail_and_the_failed_run_is_kept(simulated, tmp_path):
    body = """
spend(1)
torch.cuda.Event.elapsed_time = lambda *_: 900.0 if y[0] < 3 else 1.0
return nearest_mean(x, y, q)
"""
    result = gate(a100.make_entry(tmp_path / "entry", body), "--records", tmp_path / "kept")
    found = faults(result)
    assert "1.000 ms by its CUDA events" in found.pop("cuda_events_see_all_the_work")
    assert "1.000 to 900.000 ms" in found.pop("every_call_does_the_same_work")
    assert not found
    [path] = (tmp_path / "kept").iterdir()  # no run follows one that failed
    kept = json.loads(path.read_text())
    assert (kept["returncode"], kept["record"]["ranked_ms"]) == (1, None)


@needs_torch
@pytest.mark.slow
@pytest.mark.parametrize(
    ("spent_s", "calls", "words"),
    [
        ((91, 1), 1, "the cold warm-up of call 2"),
        ((1, 61), 0, "the limit is 60 s"),
    ],
)
def test_each_time_limit_ends_a_run(spent_s, calls, words, tmp_path, monkeypatch):
    """Every warm-up is cold: a file that one leaves in the compile cache never reaches the next."""
    machine.install(monkeypatch, SimulatedBoard())
    a100.use_easy_sets(monkeypatch)
    monkeypatch.setattr(calling, "_EMPTY_CALLS", 1)
    body = f"""
import os, pathlib
compiled = pathlib.Path(os.environ["TRITON_CACHE_DIR"])
spend({spent_s}[compiled.exists()])
compiled.mkdir(parents=True, exist_ok=True)
(compiled / "kernel").touch()
return y
"""
    with Caller(load(a100.make_entry(tmp_path, body)), Allowance(), print) as caller:
        run = runs.timed(caller, schedule.of_a_run(0, {}), "")
    assert len(run.calls) == calls
    assert words in str(run.stopped)


@pytest.mark.slow
def test_a_card_that_is_in_use_gives_no_energy_and_says_why(tmp_path, monkeypatch):
    machine.install(monkeypatch, SimulatedBoard(other_processes=lambda _: 1))
    with Caller(load(a100.make_entry(tmp_path)), Allowance(), print) as caller:
        found = measure.energy(caller, schedule.of_a_run(0, {}), 1)
    assert found == {"mj_per_call": None, "reason": measure.why_not_alone()}
    assert "is in use by" in found["reason"]


@pytest.mark.gpu
def test_the_template_is_timed_on_a_real_card(mnist_folder, tmp_path):
    sutro("new", folder := tmp_path / "mine", "--difficulty", 1)
    result = gate(folder, "--runs", 1, "--records", tmp_path / "kept", "--require-gpu")
    assert result.verdict == "pass", faults(result)
    assert result.a100.runs[0].score_ms > 0


def passed(name, *times_ms, difficulty=1, card="SXM4", origin="official"):
    timed = [TimedRun("evidence/run-1.json", origin, card, True, 0, ms, 9) for ms in times_ms]
    found = A100Findings("submission.py", "method", difficulty, runs=timed)
    accuracy = Accuracy.of([9_900] * 11, 10_000)
    return Result(name, name, "pass", track="a100", sandbox=["a"], accuracy=accuracy, a100=found)


@pytest.mark.fast
def test_the_board_ranks_by_time_within_a_difficulty_and_a_kind_of_card():
    remeasured = passed("remeasured", 9, origin="here")
    remeasured.a100.runs += passed("", 1, 1, 1).a100.runs
    results = [
        *(passed("steady", 2.0, 2.01, 2.02), passed("noisy", 1.5, 1.9, 2.15), remeasured),
        *(
            passed("elsewhere", 1, card="PCIe"),
            passed("harder", 1, difficulty=2),
            passed("untimed"),
        ),
    ]
    tables = {
        title[23] + title.rpartition(":")[2]: rows for title, (_, rows) in board.sections(results)
    }
    noisy, steady, last = tables["1 SXM4"]
    assert noisy[:4] == ["1", "noisy", "1.900", "1.500 to 2.150"]
    assert "within the runs' spread of noisy" in steady[-1]
    assert last[:3] == ["3", "remeasured", "9.000"]
    assert last[-1] == "one run, provisional, timed here, not official"
    assert [tables[title][0][:2] for title in ("1 PCIe", "2 SXM4", "1 no time to rank")] == [
        ["1", "elsewhere"],
        ["1", "harder"],
        ["untimed", "99.00%"],
    ]
    assert tables["1 the published record"] == [["pull request 121", "1.628", "60"]]


@pytest.mark.fast
def test_a_records_text_stays_text_in_ci():
    result = passed("a", 1, card="<img src=x>\n::error::")
    for shown in (
        summary.render([result]),
        junit.render([result]),
        board.render([result]).encode(),
    ):
        assert b"img src" in shown
        assert b"<img" not in shown
        assert b"\n::" not in shown
