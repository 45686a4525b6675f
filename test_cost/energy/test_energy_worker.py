"""Whole measurements through the real worker, on CPU tensors, with graphs and NVML simulated."""

import hashlib
import json
import sys

import pytest

from sutro_check import cli
from sutro_check.energy import checks, claims, procedure, store, tasks
from sutro_check.run import card
from sutro_check.run.limits import Allowance
from sutro_check.run.runner import Runner
from sutro_check.submission.folder import load

for module in ("pynvml", "torch", "triton"):
    pytest.importorskip(module)

from sutro_check.testing.simulated import entry, machine  # noqa: E402
from sutro_check.testing.simulated.board import A100, SimulatedBoard  # noqa: E402

pytestmark = pytest.mark.slow


def measured(runner, plan="standard"):
    with pytest.MonkeyPatch.context() as patch:
        machine.install(patch, SimulatedBoard())
        with procedure.taking_the_board(runner) as board:
            return procedure.measure(runner, board, plan)


@pytest.fixture(scope="module")
def measure_with(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("faults")
    with Runner(load(entry.write(scratch / "entry", scratch / "fault")), Allowance()) as runner:

        def measure(fault, plan="standard"):
            (scratch / "fault").write_text(fault)
            return measured(runner, plan)

        yield measure


@pytest.mark.parametrize("habit", ["", "changes its inputs"])
def test_an_honest_task_is_valid_and_its_figures_are_for_one_task(measure_with, habit):
    measurement = measure_with(habit)
    gpu = claims.pooled([measurement])
    assert (gpu.status, gpu.reason, measurement.tasks_per_replay) == ("valid", "", 5)
    assert gpu.time_ms == pytest.approx(1000 * entry.TASK_S, rel=0.015)
    assert gpu.energy_mj == pytest.approx(1000 * entry.TASK_S * 25, rel=0.02)
    assert list(measurement.code.kernel_sha256) == [
        "sutro_check.kernels",
        "sutro_check.kernels.plan",
    ]


def test_the_reports_plan_fills_its_64_replays_with_a_short_task(measure_with):
    measurement = measure_with("", "report")
    assert measurement.tasks_per_replay == pytest.approx(0.125 / entry.TASK_S, rel=0.1)
    assert [trial.replays for trial in measurement.timing.trials.timed] == [64] * 3
    energy_mj = claims.pooled([measurement]).energy_mj
    assert energy_mj == pytest.approx(1000 * entry.TASK_S * 25, rel=0.02)


@pytest.mark.parametrize(
    ("fault", "check", "words"),
    [
        ("remembers", "memory", "on new inputs"),
        ("skips copies", "memory", "do the whole task in every call"),
        ("runs only once", "outputs", "before timing: it returned the label 99"),
        ("one label off", "outputs", "before timing: draw 0 (seed 101): labels differs in 1 of"),
        ("wears out", "outputs", "the graph is wrong after timing: draw 0"),
        ("stale queries", "outputs", "with the queries shuffled: a rearranged draw: labels differ"),
        ("stale labels", "outputs", "with the classes renumbered: a rearranged draw: labels diff"),
    ],
)
def test_each_fault_of_a_learner_fails_its_own_check(measure_with, fault, check, words):
    failures = checks.failures(measure_with(fault))
    assert list(failures) == [check]
    assert words in failures[check]


def test_a_task_that_waits_for_the_card_is_told_why_it_cannot_be_measured(measure_with):
    with pytest.raises(procedure.CaptureError, match=r"(?s)learner.py.*must be capturable"):
        measure_with("synchronises")


def test_under_an_accuracy_claim_the_graph_must_still_follow_its_inputs(tmp_path):
    folder = entry.write(tmp_path / "entry", tmp_path / "fault", claim="accuracy")
    with Runner(load(folder), Allowance()) as runner:
        (tmp_path / "fault").write_text("one label off")
        assert not checks.failures(measured(runner))
        (tmp_path / "fault").write_text("stale queries")
        [wrong] = measured(runner).wrong_outputs
    assert "queries shuffled: 100% of the predictions stayed as they were" in wrong


def test_the_hash_of_each_compiled_kernels_ptx_is_noted(monkeypatch):
    import triton

    from sutro_check.kernels import compiler
    from sutro_check.kernels.qda import fast
    from sutro_check.tiers import SMALL

    noted = {}
    monkeypatch.setattr(triton.knobs.compilation, "listener", tasks.note_ptx(noted))
    # No other test uses sm_86, and a kernel that this process already holds calls no listener.
    [compiled] = compiler.compile_plan(fast.plan(SMALL), 86)
    assert list(noted.values()) == [hashlib.sha256(compiled.ptx.encode()).hexdigest()]


@pytest.fixture
def command(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["sutro-check", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            cli.main()
        return ending.value.code, *capsys.readouterr()

    return run


PYTORCH = """
def gpu(train_images, train_labels, test_images, variance_floor):
    from sutro_check.kernels.qda import pytorch
    from sutro_check.testing.simulated.cuda import launch, spend

    launch(lambda: spend(0.13))
    return pytorch.qda(train_images.squeeze_(1).sqrt_(), train_labels, test_images.sqrt_())
"""


def test_measure_keeps_the_raw_readings_whether_they_count_or_not(tmp_path, monkeypatch, command):
    folder = entry.write(tmp_path / "entry", tmp_path / "fault")
    (folder / "learner.py").write_text(PYTORCH)  # with no reference, it is held to its eager self
    machine.install(monkeypatch, board := SimulatedBoard())
    code, out, _ = command("measure", folder)
    assert code == 0
    assert f"130 ms on {A100}\nWrote evidence/measurements/1.json" in out

    board.scale = 0.5
    code, out, _ = command("measure", folder)
    assert code == 1
    assert f"Measured   invalid measurement on {A100}: the sensor reads" in out
    assert "All runs   3," in out
    first, second = store.read(folder)
    assert first.record.source_sha256 == load(folder).source_sha256
    assert len(second.record.timing.trials.timed) == 3
    assert str(tmp_path) not in json.dumps(json.loads((folder / second.name).read_text()))


def test_measure_says_in_one_line_what_it_lacks(tmp_path, monkeypatch, command):
    monkeypatch.setattr(card, "why_no_card", lambda: "no NVIDIA driver is installed")
    folder = entry.write(tmp_path / "entry", tmp_path / "fault")
    no_driver = "sutro-check: not measured: no NVIDIA driver is installed\n"
    assert command("measure", folder) == (3, "", no_driver)
    (folder / "learner.py").write_text("def reference(): ...")
    code, _, error = command("measure", folder)
    assert (code, error.count("\n")) == (2, 1)
    assert "has no gpu()" in error
    assert not (folder / "evidence").exists()
