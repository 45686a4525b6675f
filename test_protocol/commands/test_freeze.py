"""`freeze` only ever adds to the evidence, whatever happens to it."""

import errno
import os
import shutil
import subprocess
import time

import pytest

from sutro_check.evidence import chain
from sutro_check.evidence.freeze import freeze
from sutro_check.run.limits import Allowance
from sutro_check.run.runner import Runner
from sutro_check.submission.folder import load
from sutro_check.testing.entries import command, faults, frozen, gate, make_entry, snapshot, sutro

pytestmark = pytest.mark.slow


@pytest.fixture
def entry(tmp_path):
    return make_entry(tmp_path / "entry")


def steps_of(folder):
    attempts = chain.read(folder)
    chain.check(attempts)
    return [list(attempt.steps) for attempt in attempts]


def test_freeze_goes_on_from_where_it_stopped_and_overwrites_nothing(entry):
    assert steps_of(frozen(entry, "--until", "draws")) == [["protocol", "draws"]]
    assert "predictions.json is missing" in faults(gate(entry)).popitem()[1]
    halfway = snapshot(entry)
    whole = snapshot(frozen(entry))
    assert halfway.items() < whole.items()
    assert snapshot(frozen(entry)) == whole
    assert not any(str(entry.parent).encode() in (content or b"") for content in whole.values())


def test_a_changed_entry_needs_again_and_its_earlier_tries_are_counted(entry):
    first = snapshot(frozen(entry) / "evidence")
    frozen(entry, "--again")  # the same predictions, so no new try
    make_entry(entry, "def reference(x, y, q): return honest(x[:900], y[:900], q)")
    refused = sutro("freeze", entry)
    assert refused.returncode == 2
    assert "learner.py has changed" in refused.stderr
    evidence = gate(frozen(entry, "--again")).evidence
    assert (evidence.attempts, evidence.attempts_with_different_predictions) == (3, 2)
    assert first.items() < snapshot(entry / "evidence").items()


def test_an_earlier_attempt_cannot_be_dropped_unnoticed(entry):
    evidence = frozen(frozen(entry), "--again") / "evidence"
    shutil.rmtree(evidence / "attempt-1")
    assert "attempt-1 is missing" in faults(gate(entry))["evidence_chain_is_whole_and_in_order"]
    (evidence / "attempt-2").rename(evidence / "attempt-1")
    assert "follows a step" in faults(gate(entry))["evidence_chain_is_whole_and_in_order"]


def test_a_learner_that_cannot_run_leaves_no_evidence(tmp_path):
    entry = make_entry(tmp_path / "entry", "def reference(*inputs): 1 / 0")
    done = sutro("freeze", entry)
    assert (done.returncode, "ZeroDivisionError" in done.stderr) == (1, True)
    assert not (entry / "evidence").exists()


def test_killing_freeze_at_any_step_leaves_evidence_that_can_be_finished(entry):
    for step in chain.STEPS:
        with subprocess.Popen(command("freeze", entry), stderr=subprocess.DEVNULL) as process:
            while process.poll() is None and not [*entry.glob(f"evidence/*/*{step}.json*")]:
                time.sleep(0.0005)
            process.kill()
        assert len(steps_of(entry)) <= 1
    assert gate(frozen(entry)).verdict == "pass"
    assert not [*entry.rglob("*.draft")]


def test_a_full_disk_damages_nothing(entry, monkeypatch):
    before = snapshot(frozen(entry, "--until", "protocol"))

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, Runner(load(entry), Allowance()) as runner:
        patch.setattr(os, "fsync", full)
        with pytest.raises(OSError, match="No space"):
            freeze(runner)
    assert snapshot(entry) == before
    assert gate(frozen(entry)).verdict == "pass"


def test_a_second_freeze_at_once_is_turned_away(entry):
    with chain.writing(entry):
        done = sutro("freeze", entry)
    assert (done.returncode, "another sutro-check is writing" in done.stderr) == (2, True)
    racing = [subprocess.Popen(command("freeze", entry), stderr=subprocess.DEVNULL) for _ in "abc"]
    assert 0 in {process.wait() for process in racing}
    assert steps_of(entry) == [list(chain.STEPS)]


@pytest.mark.parametrize(
    "content", ["", "[]", "[" * 10**5, '{"format": "sutro-check-evidence/9"}'], ids=len
)
def test_an_unreadable_step_is_named_and_kept(entry, content):
    path = frozen(entry, "--until", "draws") / "evidence/attempt-1/draws.json"
    path.write_text(content)
    done = sutro("freeze", entry, "--again")
    assert (done.returncode, "draws.json can't be read" in done.stderr) == (2, True)
    assert path.read_text() == content
