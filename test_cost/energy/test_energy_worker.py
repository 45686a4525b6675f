"""Whole measurements through the real worker, on CPU tensors, with graphs and NVML simulated."""

import functools
import json
import runpy
import sys

import pytest

from sutro_check import cli
from sutro_check.energy import checks, claims, procedure, rented, store, tasks
from sutro_check.errors import LearnerError, UnavailableError
from sutro_check.run import card
from sutro_check.run.limits import Allowance
from sutro_check.run.runner import Runner
from sutro_check.submission.folder import load

for module in ("pynvml", "torch", "triton"):
    pytest.importorskip(module)

from sutro_check.testing.entries import frozen, make_entry  # noqa: E402
from sutro_check.testing.simulated import entry, machine  # noqa: E402
from sutro_check.testing.simulated.board import A100, H100, SimulatedBoard  # noqa: E402

pytestmark = pytest.mark.slow


def measured(runner, fault, plan="standard"):
    with pytest.MonkeyPatch.context() as patch:
        machine.install(patch, SimulatedBoard(), fault)
        with procedure.taking_the_card(runner) as telemetry:
            return procedure.measure(runner, telemetry, plan)


@pytest.fixture(scope="module")
def measure_with(tmp_path_factory):
    folder = entry.write(tmp_path_factory.mktemp("faults") / "entry")
    with Runner(load(folder), Allowance()) as runner:
        yield functools.partial(measured, runner)


@pytest.mark.parametrize("habit", ["", "changes its inputs"])
def test_an_honest_task_is_valid_and_its_figures_are_for_one_task(measure_with, habit):
    measurement = measure_with(habit)
    gpu = claims.pooled([measurement])
    assert (gpu.status, gpu.reason, measurement.tasks_per_replay) == ("valid", "", 5)
    assert gpu.time_ms == pytest.approx(1000 * entry.TASK_S, rel=0.015)
    assert gpu.energy_mj == pytest.approx(1000 * entry.TASK_S * 25, rel=0.02)
    ran = measurement.code.kernel_sha256.keys()
    assert {"sutro_check.kernels.plan", "sutro_check.tiers"} <= ran
    assert "sutro_check.kernels.mlp" not in ran


MARKS_ITS_CACHE = """
import os, pathlib
(mark := pathlib.Path(os.environ["XDG_CACHE_HOME"], "mark")).mkdir(parents=True, exist_ok=True)
was_warm = (mark / "file").exists()
(mark / "file").touch()

def gpu(x, y, q, variance_floor):
    raise ValueError(f"warm: {was_warm}")
"""


def test_a_measurement_gets_what_was_compiled_for_its_own_kind_of_card(tmp_path, monkeypatch):
    (entry.write(tmp_path / "entry", "accuracy") / "learner.py").write_text(MARKS_ITS_CACHE)
    monkeypatch.setenv("SUTRO_CACHE_DIR", str(tmp_path / "cache"))
    machine.install(monkeypatch, board := SimulatedBoard())
    with Runner(load(tmp_path / "entry"), Allowance()) as runner:
        runner.code.prepared("gpu")
        for name in (A100, H100):
            board.name = name
            with pytest.raises(LearnerError, match=f"warm: {name == A100}"):
                procedure.measure(runner, None, "standard")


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
        ("one label off", "outputs", "before timing: draw 0 (seed 101): labels differs; labels"),
        ("wears out", "outputs", "the graph is wrong after timing: draw 0"),
        ("stale queries", "outputs", "with the queries shuffled: a rearranged draw: labels differ"),
        ("stale labels", "outputs", "with the classes renumbered: a rearranged draw: labels diff"),
    ],
)
def test_each_fault_of_a_learner_fails_its_own_check(measure_with, fault, check, words):
    failures = checks.failures(measure_with(fault))
    assert list(failures) == [check]
    assert words in failures[check]


def test_a_miss_shows_its_count_only_once_the_source_is_frozen(tmp_path):
    learner = entry.write(tmp_path, "accuracy") / "learner.py"
    learner.write_text(f"{learner.read_text()}\ndef honest(x, y, q): return y.copy()\n")
    with Runner(load(tmp_path), Allowance()) as runner:
        before = checks.failures(measured(runner, ""))["outputs"]
        frozen(tmp_path)
        after = checks.failures(measured(runner, ""))["outputs"]
    assert "short of 67%" in before
    assert ("/ 11,000" in before, "/ 11,000" in after) == (False, True)


def test_a_task_that_waits_for_the_card_is_told_why_it_cannot_be_measured(measure_with):
    with pytest.raises(procedure.CaptureError, match=r"(?s)learner.py.*must be capturable"):
        measure_with("synchronises")


def test_under_an_accuracy_claim_the_graph_must_still_follow_its_inputs(tmp_path):
    folder = entry.write(tmp_path / "entry", claim="accuracy")
    with Runner(load(folder), Allowance()) as runner:
        assert not checks.failures(measured(runner, "one label off"))
        [wrong] = measured(runner, "stale queries").wrong_outputs
    assert "queries shuffled: 100% of the predictions stayed as they were" in wrong


KERNEL = """
import triton
import triton.language as tl

@triton.jit
def scale(x):
    tl.store(x, tl.load(x) * {factor})
"""


def test_a_kernels_ptx_hash_follows_its_code_and_not_its_place(tmp_path, monkeypatch):
    import triton
    from triton.backends.compiler import GPUTarget

    noted = {}
    monkeypatch.setattr(triton.knobs.compilation, "listener", tasks.note_ptx(noted))
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    for index, factor in enumerate([3.0, 3.0, 5.0]):
        (file := tmp_path / f"copy_{index}.py").write_text(
            "\n" * index + KERNEL.format(factor=factor)
        )
        source = triton.compiler.ASTSource(runpy.run_path(str(file))["scale"], {"x": "*fp32"})
        triton.compile(source, GPUTarget("cuda", 80, 32))
    assert noted["0:scale.ptx"] == noted["1:scale.ptx"] != noted["2:scale.ptx"]


@pytest.fixture
def command(monkeypatch, capsys):
    monkeypatch.setattr(cli.streams, "protect", lambda: None)  # it would bypass capsys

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
    folder = entry.write(tmp_path / "entry")
    (folder / "learner.py").write_text(PYTORCH)  # with no reference, it is held to its eager self
    machine.install(monkeypatch, board := SimulatedBoard())
    code, out, _ = command("measure", folder)
    assert code == 0
    assert f"130 ms on {A100}\nWrote evidence/measurements/1.json" in out

    board.sensor_scale = 0.5
    code, out, _ = command("measure", folder)
    assert code == 1
    assert f"Measured     invalid measurement on {A100}: the sensor reads" in out
    assert "All runs     3," in out
    first, second = store.read(folder)
    assert first.record.source_sha256 == load(folder).source_sha256
    assert len(second.record.timing.trials.timed) == 3
    assert str(tmp_path) not in json.dumps(json.loads((folder / second.name).read_text()))


def test_measure_says_in_one_line_what_it_lacks(tmp_path, monkeypatch, command):
    monkeypatch.setattr(card, "why_no_card", lambda: "no NVIDIA driver is installed")
    folder = entry.write(tmp_path / "entry")
    no_driver = "sutro-check: not measured: no NVIDIA driver is installed\n"
    assert command("measure", folder) == (3, "", no_driver)
    code, _, error = command("measure", folder := make_entry(tmp_path / "no-gpu"))
    assert (code, error.count("\n")) == (2, 1)
    assert "has no gpu()" in error
    assert not (folder / "evidence").exists()


@pytest.fixture
def container(monkeypatch, tmp_path):
    """Stands for Modal: runs the container's side here, on the uploaded copy of the package."""

    def call(root, packages, name, options):
        with monkeypatch.context() as patch:
            patch.setenv("PYTHONPATH", str(root), prepend=":")
            return rented.in_the_container(str(root / "entry"), name, options)

    monkeypatch.setattr(rented, "_call", call)


def test_modal_brings_back_the_next_file_of_the_chain(tmp_path, monkeypatch, command, container):
    folder = entry.write(tmp_path / "entry")
    store.add(folder, [], SimulatedBoard().measurement())
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    code, _, error = command("measure", folder, "--modal")
    assert (code, len(store.read(folder))) == (3, 1)
    assert "not measured" in error

    machine.install_in_the_gate(monkeypatch, tmp_path)
    code, out, _ = command("measure", folder, "--modal", "--plan", "report")
    assert (code, "never ranked" in out) == (0, True)
    _, brought = store.read(folder)
    assert brought.record.schedule == "report"
    assert brought.record.source_sha256 == load(folder).source_sha256


def test_modal_refuses_the_requirements_that_the_gate_refuses(tmp_path, command, container):
    folder = entry.write(tmp_path / "entry")
    (folder / "requirements.txt").write_text("scipy\n-e .\n")
    code, _, error = command("measure", folder, "--modal")
    assert (code, "requirements.txt, line 2" in error) == (2, True)


def test_modals_own_client_accepts_the_function(tmp_path, monkeypatch):
    """The client checks every argument as it defines the app. It is stopped before it connects."""
    modal = pytest.importorskip("modal", reason="needs the `modal` extra")

    def refuse(app):
        raise modal.exception.AuthError("Token missing")

    monkeypatch.setattr(modal.App, "run", refuse)
    with pytest.raises(UnavailableError, match="Modal answers: Token missing"):
        rented._call(tmp_path, ["scipy"], store.file_name(1), [])
