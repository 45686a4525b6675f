"""`make card`, with stubs in place of the commands that it runs."""

import shutil

import pytest

from sutro_check.base import layout
from sutro_check.submission.folder import load
from sutro_check.testing.entries import run

ROOT = layout.suite_folder()

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (shutil.which("make") and (ROOT / "Makefile").exists()), reason="needs make and a clone"
    ),
]

STUB = """#!/bin/sh
echo "${0##*/} $*" | tee -a "$LOG"
case "$*" in *"$FAILING"*) exit 1;; esac
"""


@pytest.fixture
def make_card(tmp_path):
    """A function that runs it, and returns the exit status and the commands that were run."""
    for name in ("python", "pytest", "sutro-check"):
        (tmp_path / name).write_text(STUB)
        (tmp_path / name).chmod(0o755)

    def make(failing):
        (log := tmp_path / "log").write_text("")
        words = ["make", "card", f"BIN={tmp_path}", f"CARD={tmp_path}/run"]
        done = run(words, ROOT, {"LOG": log, "FAILING": failing, "MAKEFLAGS": ""})
        return done.returncode, log.read_text().splitlines()

    return make


def test_a_broken_host_stops_the_run_at_once(make_card):
    assert make_card("run.card") == (2, ["python -P -m sutro_check.run.card"])


def test_a_failed_step_stops_no_other_and_alone_is_run_again(make_card, tmp_path):
    failing = "measure submissions/h32-mlp"
    status, (probe, first, *later) = make_card(failing)
    assert (status, first.endswith("--submission=submissions/h32-mlp")) == (2, True)
    assert "sutro-check measure submissions/fast-qda" in later
    assert failing in (tmp_path / "run/h32-mlp.energy.failed").read_text()
    baselines = [load(tmp_path / "run/baselines" / name) for name in ("h32-mlp", "qda")]
    assert [entry.manifest.claim("gpu") for entry in baselines] == ["bits", "accuracy"]

    assert make_card("nothing") == (0, [probe, f"sutro-check {failing}"])
    assert make_card("nothing") == (0, [probe])
