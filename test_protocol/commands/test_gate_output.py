"""The gate's exit code and files survive whatever becomes of its output."""

import json
import os
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from sutro_check.cli import build, streams
from sutro_check.judge import gate
from sutro_check.judge.result import Judgement, Result
from sutro_check.testing.entries import make_entry

LOUD = """
import sys
from sutro_check.cli import streams
streams.protect()
with open(sys.argv[1], "w") as kept:
    for stream in (sys.stdout, sys.stderr) * 3:
        print("é" * 100_000, file=stream)
    kept.write("whole")
sys.exit(3)
"""


def with_no_reader(words, redirection=""):
    """The exit code, with stdout and stderr on a pipe whose reader has gone."""
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        script = ["bash", "-c", f'exec "$@" {redirection}', "bash", *map(str, words)]
        return subprocess.run(script, stdout=pipe, stderr=pipe).returncode


@pytest.mark.slow
@pytest.mark.parametrize("redirection", ["", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_output_that_nobody_reads_is_dropped(redirection, tmp_path):
    assert with_no_reader([sys.executable, "-c", LOUD, tmp_path / "kept"], redirection) == 3
    assert (tmp_path / "kept").read_text() == "whole"


@pytest.mark.slow
@pytest.mark.parametrize("redirection", ["", ">&-"])
def test_the_gate_keeps_its_exit_code_and_its_json(redirection, tmp_path):
    # A broken pipe usually gives exit code 1, so the verdict here is one that gives 3.
    entry = make_entry(tmp_path / "entry")
    path, script = tmp_path / "result.json", tmp_path / "judge.py"
    script.write_text(
        "from sutro_check.cli import main\n"
        "from sutro_check.judge import gate, result\n"
        "gate.judge = lambda *_: [result.Judgement(result.Result('a', 'a', 'incomplete'))]\n"
        "main()"
    )
    words = [sys.executable, script, "gate", entry, "--json", path, "--summary", "/dev/stderr"]
    assert with_no_reader(words, redirection) == 3
    assert json.loads(path.read_text())[0]["verdict"] == "incomplete"


@pytest.mark.fast
def test_a_file_is_replaced_at_once_and_a_link_to_it_is_kept(tmp_path):
    (tmp_path / "file").write_text("old")
    (tmp_path / "link").symlink_to("file")
    with (tmp_path / "file").open() as earlier_reader:
        streams.write(tmp_path / "link", b"new")
        assert earlier_reader.read() == "old"
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "file").read_text() == "new"


@pytest.mark.fast
def test_a_pipe_and_cis_summary_are_written_in_place(tmp_path, monkeypatch):
    os.mkfifo(tmp_path / "pipe")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        streams.write(tmp_path / "pipe", b"piped")
        assert reader.read() == "piped"
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary := tmp_path / "summary"))
    summary.write_text("earlier, ")
    streams.write(summary, b"later")
    assert summary.read_text() == "earlier, later"


@pytest.mark.fast
@pytest.mark.parametrize("name", ["gate", "board", "report"])
@pytest.mark.parametrize("options", [[], ["--no-sandbox"]])
def test_the_sandbox_is_on_unless_the_option_turns_it_off(name, options, tmp_path, monkeypatch):
    allowances = []

    def judge(folders, allowance, *_):
        allowances.append(allowance)
        return [Judgement(Result("a", "a"))]

    monkeypatch.setattr(gate, "judge", judge)
    CliRunner().invoke(build(), [name, str(make_entry(tmp_path)), *options])
    assert [allowance.sandbox for allowance in allowances] == [not options]
