"""Entries to the A100 track through the real commands, on the stand-in for CUDA."""

import re

import pytest

from sutro_check import standin
from sutro_check.a100 import runs, schedule
from sutro_check.a100.caller import Caller, blank
from sutro_check.a100.entry import load
from sutro_check.base import layout
from sutro_check.data import mnist
from sutro_check.errors import LearnerError, NotCheckedError, UnavailableError
from sutro_check.run.limits import Allowance
from sutro_check.submission import source
from sutro_check.testing import a100
from sutro_check.testing.entries import faults, gate, snapshot, suite, sutro
from sutro_check.tracks import A100

needs_torch = pytest.mark.skipif(bool(standin.why_not()), reason=str(standin.why_not()))
pytestmark = [pytest.mark.slow, needs_torch]


@pytest.fixture(autouse=True)
def no_card(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr("sutro_check.run.card.why_no_card", lambda: "there is no card")


@pytest.mark.skipif(not mnist.DEBIAN_FASHION.exists(), reason="install dataset-fashion-mnist")
def test_the_template_passes_difficulty_1_on_the_real_data(mnist_folder, tmp_path):
    """It is also the honest control for each rule that needs no card."""
    sutro("new", folder := tmp_path / "mine", "--difficulty", 1)
    before = snapshot(folder)
    result = gate(folder)
    assert (result.verdict, result.track, result.a100.function) == ("pass", "a100", "classify")
    assert result.accuracy.correct > 104_060 + 300
    assert result.a100.holdout_accuracy.total == 40_000
    assert result.implementations["gpu"].emulated
    assert {rule.id for rule in result.having("not checked")} == {
        "cuda_events_see_all_the_work",
        "every_call_does_the_same_work",
    }
    assert result.a100.runs == []
    assert snapshot(folder) == before


def test_an_entry_that_keeps_its_warm_ups_model_fails_every_rule_of_learning(tmp_path, monkeypatch):
    a100.use_easy_sets_in_commands(monkeypatch, tmp_path, missing=["kmnist"])
    body = 'return (q @ KEPT.setdefault("means", means(x, y)).T).argmax(1)'
    result = gate(a100.make_entry(tmp_path / "entry", body))
    found = faults(result)
    assert "needs 104,060" in found.pop("mnist_total_meets_the_band")
    assert "needs 9,310 correct, and 11 of 11" in found.pop("no_mnist_draw_is_far_below_the_band")
    assert "needs 6,000" in found.pop("holdout_is_learned")
    assert "more labels right after a warm-up" in found.pop("each_call_starts_afresh")
    assert not found
    assert result.a100.missing_sets == {"kmnist": "there is no kmnist here"}


def test_a_source_that_breaks_a_static_rule_is_not_run(tmp_path):
    """It is in a subfolder, and the command is given the folder above."""
    code = b"import zlib\nN = len([])\ndef f(x, y, q): 1\n"
    source.write({"d2/a.py": code, "d3/b.py": code}, tmp_path / "both")
    result = gate(tmp_path / "both", "--difficulty", 2)
    message = "a.py:2: it calls len() at import: move it into a function"
    assert (result.name, faults(result)) == ("both/d2", {"source_passes_the_static_rules": message})
    assert result.a100.flags == ["can decode data: imports zlib"]
    assert not result.sandbox


def test_pytest_runs_the_same_rules_and_an_unclear_entry_fails_the_first(tmp_path):
    (path := tmp_path / "a.py").write_text("def f(): 1\ndef g(): 1\n")
    failed = suite(f"--submission={path}", "--difficulty=1", "-m", "fast").stdout
    assert "entry_has_one_file_function_and_difficulty" in re.findall(
        r"ERROR .*::test_(\w+)", failed
    )
    assert suite(f"--submission={path}:g", "--difficulty=1", "-m", "fast").returncode == 0


def test_code_that_only_a_card_can_run_needs_the_gpu_job(tmp_path, monkeypatch):
    a100.use_easy_sets_in_commands(monkeypatch, tmp_path)
    result = gate(a100.make_entry(tmp_path / "entry", "import ctypes; ctypes.CDLL('libnvrtc.so')"))
    assert (result.verdict, result.needs_gpu_job, faults(result)) == ("incomplete", True, {})


BAD_CALLS = {
    "labels.tolist()": "returned list, and must return a torch.Tensor",
    "torch.nn.Parameter(labels, requires_grad=False)": "returned Parameter",
    "labels[1:]": r"the shape \(9999,\)",
    "labels.float()": "labels must be integers",
    "labels.cpu()": "a tensor on cpu",
    "1 / 0": r"submission.py\", line \d+(?s:.*)ZeroDivisionError",
    "mnist.score(method)": "may use the scorer only under",
}


def test_a_call_must_return_integers_on_the_card(tmp_path, monkeypatch):
    """The first training label picks the fault, so that one warm worker serves them all."""
    a100.use_easy_sets(monkeypatch)
    choices = ", ".join(f"lambda: {each}" for each in [*BAD_CALLS, "labels + 256", "labels.byte()"])
    body = f"labels = nearest_mean(x, y, q)\nreturn [{choices}][min(int(y[0]), 8)]()"
    task = schedule.of_a_run(0, {}).calls[0].draw.task()

    def labels(choice):
        task.train_y[0] = choice
        return caller.labels("It", task, task)

    with Caller(load(a100.make_entry(tmp_path, body)), Allowance(), print) as caller:
        assert task.correct(labels(8)) > 9_900
        assert task.correct(labels(7)) == 0  # labels out of range are merely wrong
        for choice, words in enumerate(BAD_CALLS.values()):
            with pytest.raises(LearnerError, match=words):
                labels(choice)


def test_what_only_our_sandbox_refuses_is_not_the_entrys_fault(tmp_path):
    folder = a100.make_entry(tmp_path, f"open({str(tmp_path / 'built')!r}, 'w')")
    with Caller(load(folder), Allowance(), print) as caller:
        if "landlock" not in caller.worker.sandbox or not tmp_path.is_relative_to("/tmp"):
            pytest.skip("this needs Landlock, and a temporary folder in /tmp")
        with pytest.raises(UnavailableError, match="upstream's sandbox allows"):
            caller.labels("It", blank(), blank())


def test_a_slow_entry_keeps_the_calls_that_the_budget_had_time_for(tmp_path, monkeypatch):
    a100.use_easy_sets(monkeypatch)

    def progress(what, done, total):
        if done == 2:
            caller.emulation._budget_s = 0

    with Caller(load(a100.make_entry(tmp_path)), Allowance(draws_at_once=1), progress) as caller:
        run = runs.emulated(caller, schedule.of_a_run(0, {}))
    assert 2 <= len(run.calls) < 15
    with pytest.raises(NotCheckedError, match=r"used its budget .* runs of method\(\)"):
        run.finished()


def test_a_pilot_compares_two_versions_on_the_same_splits(tmp_path, monkeypatch):
    a100.use_easy_sets_in_commands(monkeypatch, tmp_path)
    a100.make_entry(tmp_path / "new")
    a100.make_entry(
        tmp_path / "old", "labels = nearest_mean(x, y, q)\nlabels[:700] = -1\nreturn labels"
    )
    shown = sutro("pilot", "new", "--against", "old", "--draws", 4, cwd=tmp_path).stdout
    assert re.search(r"(?s)3, to submit +over 99%.*Weak draws +4 .*3, to submit +under 1%", shown)
    assert "new has +7,700 ± 0 labels in a run over old" in shown


def test_every_rule_has_a_wrong_entry():
    """Only a machine can break the rule about the sandbox."""
    root = layout.suite_folder()
    texts = [(root / stage).read_text() for stage in A100.stages]
    rules = {name for text in texts for name in re.findall(r"def test_(\w+)", text)}
    tests = "".join(path.read_text() for path in root.glob("test_*/a100/test_*.py"))
    quoted = {*re.findall(r'"(\w+)["[]', tests)}
    assert rules - quoted == {"entry_runs_in" + "_a_sandbox"}
