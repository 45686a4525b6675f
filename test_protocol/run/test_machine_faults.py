"""A full disk or a busy machine is never blamed on the learner."""

import errno
import os
import shutil
from types import SimpleNamespace

import pytest

from sutro_check.errors import LearnerError, LimitError, UnavailableError
from sutro_check.submission import source

pytestmark = pytest.mark.slow

# The keeper is told that the learner is always ready to run, and gets a share of a processor.
BUSY_MACHINE = """
import time, psutil
started = {{}}
def cpu_times(process):
    now = time.monotonic()
    return [{share} * (now - started.setdefault(process.pid, now))]
cpu_times.cache_activate = cpu_times.cache_deactivate = lambda _: None
psutil.Process.cpu_times = cpu_times
psutil.Process.status = lambda _: psutil.STATUS_RUNNING
"""


def test_a_full_tmpdir_is_the_machines_fault(script, monkeypatch):
    def fill(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with script() as entry:
        with pytest.raises(UnavailableError, match="set TMPDIR"):
            entry.run("Path('/dev/full').write_text('scratch')")
        with pytest.raises(LearnerError, match="ld failed"):
            entry.run("raise RuntimeError('ld failed')")
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
        with pytest.raises(UnavailableError, match="set TMPDIR"):
            entry.run("raise RuntimeError('ld failed')")
        monkeypatch.setattr(source, "write", fill)
        with pytest.raises(UnavailableError, match="set TMPDIR"):
            entry.run("pass")


def test_a_missing_tmpdir_is_the_machines_fault(script, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "gone"))
    with pytest.raises(UnavailableError, match="set TMPDIR"):
        script()


@pytest.mark.parametrize(("processor_share", "error"), [(0.5, LimitError), (0.1, UnavailableError)])
def test_a_learner_is_blamed_only_for_the_time_that_it_got(
    processor_share, error, script, tmp_path, monkeypatch
):
    (tmp_path / "sitecustomize.py").write_text(BUSY_MACHINE.format(share=processor_share))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with script(time_s=0.5) as entry:
        assert entry.run("time.sleep(0.6); answer = 'late, but not by its own fault'")
        with pytest.raises(error, match="--time-limit"):
            entry.run("time.sleep(600)")


@pytest.mark.parametrize("code", ["time.sleep(600)", "while True: time.sleep(0.02)"])
def test_a_learner_that_sleeps_past_the_limit_is_blamed(code, script):
    with script(time_s=1) as entry, pytest.raises(LimitError, match="time limit of 1 s"):
        entry.run(code)
