"""A learner that goes wrong fails alone, says why, and leaves nothing behind."""

import contextlib
import functools
import glob
import signal
import subprocess
import threading
import time

import psutil
import pytest

from sutro_check import gridmodel
from sutro_check.base import layout
from sutro_check.errors import LearnerError, UnavailableError
from sutro_check.judge.gate import judge
from sutro_check.run import card
from sutro_check.run.limits import Allowance
from sutro_check.run.runner import Runner
from sutro_check.run.worker.client import Worker
from sutro_check.submission import source
from sutro_check.submission.folder import load
from sutro_check.testing import entries
from sutro_check.testing.entries import (
    faults,
    frozen,
    gate,
    make_entry,
    suite,
    sutro,
    workers_using,
)
from sutro_check.tiers import SMALL
from sutro_check.tracks import ENERGY

pytestmark = pytest.mark.slow

RUNS = "learner_returns_one_label_for_each_test_image[reference]"
LIMITS = Allowance().limits(SMALL)
# Enough doublings to pass the limit, and few enough to be harmless should the limit not hold.
FORKS = max(9, LIMITS.processes.bit_length())
FAULTS = {
    "raises": ("1 / 0", ['File "learner.py", line 6, in reference', "ZeroDivisionError"]),
    "hangs": ("time.sleep(600)", ["time limit of 1 s", 'File "learner.py", line 6']),
    "eats memory": ("kept = np.ones(2**27); time.sleep(600)", ["memory limit of 0.5 GiB"]),
    "exits": ("sys.exit(0)", ["SystemExit", "line 6"]),
    "exits at once": ("os._exit(7)", ["exited with code 7"]),
    "segfaults": ("import ctypes; ctypes.string_at(0)", ["Segmentation fault", "line 6"]),
    "forks": (f"[os.fork() for _ in range({FORKS})]; time.sleep(600)", ["processes"]),
    "forks daemons": (
        f"[os.fork() or os.setsid() for _ in range({FORKS})]; time.sleep(600)",
        ["processes"],
    ),
    "leaves a daemon": ("os.fork() or (os.setsid(), time.sleep(600)); 1 / 0", ["ZeroDivision"]),
    "floods": ("[os.write(1, bytes(2**20)) for _ in range(999)]", ["limit of 64 MiB"]),
    "returns nothing": ("pass", ["NoneType as labels"]),
    "returns floats": ("return np.zeros(1000)", ["type float64"]),
    "returns text": ("return ['1'] * 1000", ["must be an array of numbers"]),
    "returns too few": ("return [1] * 999", ["shape (999,)"]),
    "returns a 10": ("return [1] * 999 + [10]", ["label 10 for test image 999"]),
    "returns no labels": ("return {'scores': [1]}", ['no "labels"']),
    "returns an object": ("return {'labels': [1] * 1000, 'model': honest}", ["function as model"]),
}


@pytest.fixture
def temp(tmp_path):
    """A TMPDIR, which must end up with no file in it and no process using it."""
    (folder := tmp_path / "temp").mkdir()
    yield folder
    assert psutil.wait_procs(workers_using(folder), timeout=20)[1] == []
    assert [*folder.iterdir()] == []


@pytest.mark.parametrize(("body", "phrases"), FAULTS.values(), ids=FAULTS)
def test_a_fault_fails_one_rule_with_its_cause(body, phrases, tmp_path, temp):
    folder = make_entry(tmp_path / "entry", f"def reference(*inputs):\n    {body}")
    # Only the limit under test is tight, or a busy machine could meet another one first.
    seconds = 1 if "time limit" in phrases[0] else LIMITS.time_s
    gib = 0.5 if "memory limit" in phrases[0] else LIMITS.memory_gib
    result = gate(folder, "--time-limit", seconds, "--memory-limit", gib, env={"TMPDIR": temp})
    assert workers_using(temp) == []
    assert faults(result).keys() == {RUNS, "evidence_chain_is_whole_and_in_order"}
    for phrase in phrases:
        assert phrase in faults(result)[RUNS]
    assert str(temp) not in faults(result)[RUNS]


def test_one_entrys_crash_leaves_the_others_verdicts_alone(tmp_path):
    good = frozen(make_entry(tmp_path / "good"))
    bad = make_entry(tmp_path / "bad", "os.abort()")
    done = sutro("gate", bad, good)
    verdicts = [line.split()[1] for line in done.stdout.splitlines() if line.startswith("Verdict")]
    assert (done.returncode, verdicts) == (1, ["fail", "pass"])


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.parametrize("command", ["gate", "freeze"])
def test_ending_a_command_ends_its_learners(command, number, tmp_path, temp, monkeypatch):
    learner = "def reference(*inputs): open('started', 'w'); time.sleep(600)"
    monkeypatch.setenv("TMPDIR", str(temp))
    words = entries.command(command, make_entry(tmp_path / "entry", learner))
    # A shell ignores SIGINT in what it runs in the background, and children inherit that.
    heed_ctrl_c = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(words, stderr=subprocess.DEVNULL, preexec_fn=heed_ctrl_c) as process:
        while not glob.glob(f"{temp}/*/*/work/started") and process.poll() is None:  # noqa: PTH207
            time.sleep(0.05)
        assert workers_using(temp)
        process.send_signal(number)
        assert process.wait(timeout=30) != 0


def test_a_job_that_starts_as_its_worker_closes_leaves_no_file(tmp_path, temp, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(temp))
    worker, write = Worker({}, SMALL, {}, Allowance()), source.write
    closing = threading.Thread(target=worker.close)

    def close_meanwhile(*arguments):
        closing.start()
        closing.join(timeout=2)  # it should wait for the copy, and so never get this far
        write(*arguments)

    monkeypatch.setattr(source, "write", close_meanwhile)
    with contextlib.suppress(UnavailableError), worker.job("a late job", LIMITS):
        pass
    closing.join()
    assert [*temp.iterdir()] == []


def test_a_suite_that_cannot_start_says_why(tmp_path, monkeypatch):
    broken = {
        "pytest.ini": (layout.suite_folder() / "pytest.ini").read_bytes(),
        **dict.fromkeys(ENERGY.stages, b"import no_such_module"),
    }
    source.write(broken, tmp_path / "suite")
    monkeypatch.setattr(layout, "suite_folder", lambda: tmp_path / "suite")
    [judgement] = judge([make_entry(tmp_path / "entry")], Allowance())
    assert judgement.result.verdict == "incomplete"
    assert "no_such_module" in faults(judgement.result)["suite_runs"]


def test_a_missing_module_is_named_and_leaves_the_verdict_incomplete(tmp_path):
    packages = tmp_path / "packages"
    packages.mkdir()
    (packages / "rare_package.py").touch()
    folder = make_entry(tmp_path / "entry", "import rare_package\nreference = honest")
    assert sutro("freeze", folder, env={"PYTHONPATH": packages}).returncode == 0
    result = gate(folder)
    assert result.verdict == "incomplete"
    [message] = faults(result).values()
    assert "'rare_package'" in message
    done = suite("-m", "fast", f"--submission={folder}")
    assert (done.returncode, "'rare_package'" in done.stdout) == (1, True)


def test_a_worker_that_cannot_set_itself_up_is_not_the_entrys_fault(tmp_path):
    broken = b"import faulthandler; faulthandler.register = None"
    source.write({"sitecustomize.py": broken}, tmp_path / "site")
    done = sutro("freeze", make_entry(tmp_path / "entry"), env={"PYTHONPATH": tmp_path / "site"})
    assert (done.returncode, "could not be started" in done.stderr) == (3, True), done.stderr


def test_a_learner_cannot_excuse_itself_from_a_rule(tmp_path):
    learner = """
from sutro_check.errors import NotCheckedError
def reference(x, y, q):
    if x[y == 0].std(axis=0).max() < 0.03:
        raise NotCheckedError("only a card can tell")
    return honest(x, y, q)
"""
    result = gate(frozen(make_entry(tmp_path / "entry", learner)))
    assert (result.verdict, result.needs_gpu_job) == ("incomplete", False)


@pytest.mark.skipif(not card.why_no_card(), reason="this is about machines with no card")
@pytest.mark.parametrize(
    ("message", "error"),
    [("Torch not compiled with CUDA enabled", UnavailableError), ("a typo", LearnerError)],
)
def test_an_import_that_needs_a_card_is_not_the_entrys_fault(message, error, tmp_path):
    entry = load(make_entry(tmp_path / "entry", f"raise AssertionError({message!r})"))
    with Runner(entry, Allowance()) as runner, pytest.raises(error, match=message):
        runner.implementations()


def test_a_learner_that_trains_until_it_fits_gets_through_its_warm_up(tmp_path, own_cache):
    learner = """
def reference(x, y, q):
    while np.mean(honest(x, y, x) == y) < 0.6:
        time.sleep(1)
    return honest(x, y, q)
"""
    entry = load(make_entry(tmp_path / "entry", learner))
    with Runner(entry, Allowance(time_s=5)) as runner:
        runner.pilot("reference")
    with Runner(entry, Allowance()) as later:
        assert later.worker.is_warm("reference")


def test_a_crash_on_a_starved_training_set_leaves_the_verdict_incomplete(tmp_path):
    learner = """
def reference(x, y, q):
    assert x[y == 0].std(axis=0).max() > 0.03, "singular"
    return honest(x, y, q)
"""
    result = gate(frozen(make_entry(tmp_path / "entry", learner)))
    assert result.verdict == "incomplete"
    assert "singular" in faults(result)["learner_is_poor_on_starved_training_sets[reference]"]


@pytest.mark.parametrize(
    ("passes", "spare_words", "phrase"),
    [
        (10**15, 1, "it grows with --time-limit"),
        (10**10, 1, "passed its limit, 1 s"),
        (1, 3 * 10**8, "the memory limit is 1 GiB (--memory-limit)"),
    ],
    ids=["far too long", "too slow", "too large"],
)
def test_a_grid_program_has_limits_too(passes, spare_words, phrase, tmp_path):
    p = gridmodel.Builder()
    x, _ = p.region("x"), p.region("spare", spare_words)
    for _ in p.loop(SMALL.input_words):
        p.recv(x)
    for _ in p.loop(passes // 2):
        p.div(x, 3.0, x)
    for _ in p.loop(SMALL.test_rows):
        p.send(x)
    # As a file, or the time limit would also be a race for the process that builds it.
    folder = make_entry(tmp_path / "entry", None)
    (folder / "program.spatial.json").write_bytes(gridmodel.dumps(p.build()))
    result = gate(folder, "--time-limit", 1, "--memory-limit", 1)
    assert phrase in faults(result)[RUNS.replace("reference", "grid")]
