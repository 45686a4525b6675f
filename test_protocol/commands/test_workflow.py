"""The pull-request workflow: what it may do, and its own commands run on a real repository."""

import os
import re
import shutil
import socket
import sys
import zipfile
from pathlib import Path

import pytest
import typer
import yaml

from sutro_check import pull_request
from sutro_check.base import layout
from sutro_check.errors import InputError, UnavailableError
from sutro_check.judge.result import Findings, Judgement, Result, Rule
from sutro_check.pull_request import changed_folders, main, may_need_torch
from sutro_check.submission import requirements, source
from sutro_check.testing.entries import make_entry, run, sutro

PATH = layout.suite_folder() / ".github/workflows/gate.yml"
MANIFEST = "submission.toml"


def step(job, name):
    steps = yaml.safe_load(PATH.read_text())["jobs"][job]["steps"]
    return next(each["run"] for each in steps if each.get("name") == name)


def bash(script, folder, **env):
    return run(["bash", "-e", "-c", script], folder, env)


@pytest.fixture
def workspace(tmp_path):
    """A runner's folder, with upstream's layout. One old entry would fail, and one is deleted."""
    (tmp_path / "venv").symlink_to(sys.prefix)
    for name in ("untouched", "withdrawn"):
        make_entry(tmp_path / "entries/mnist/submissions" / name)
    old = {"mnist/README.md": b"", "mnist/submissions/old-20260911/run.py": b""}
    source.write(old, tmp_path / "entries")
    commit(tmp_path)
    shutil.rmtree(tmp_path / "entries/mnist/submissions/withdrawn")
    return tmp_path


def commit(workspace):
    git = "git -c user.name=test -c user.email=test@example.invalid"
    script = f"git init -q && git add -A && {git} commit -qm change"
    assert bash(script, workspace / "entries").returncode == 0


def run_gate(workspace, job="cpu", name="Gate", **env):
    files = {key: workspace / key for key in ("GITHUB_STEP_SUMMARY", "GITHUB_OUTPUT")}
    for path in files.values():
        path.write_text("")
    defaults = {"SEEDS_FROM": "", "SUTRO_SKIP": "", "SUTRO_GPU_RUNNER": "false"}
    done = bash(step(job, name), workspace, **{**defaults, **files, **env})
    return done.returncode, *(path.read_text() for path in files.values())


@pytest.mark.fast
def test_the_workflow_has_a_read_only_token_no_secrets_and_a_trusted_suite():
    workflow = yaml.safe_load(PATH.read_text())
    assert workflow["permissions"] == {"contents": "read"}
    assert workflow["env"]["SEEDS_FROM"] == "${{ github.sha }}"
    assert "secrets." not in PATH.read_text()
    for job in ("cpu", "gpu"):
        suite, entries, python = (each["with"] for each in workflow["jobs"][job]["steps"][:3])
        assert (suite["path"], suite["ref"]) == ("suite", "${{ inputs.suite-ref }}")
        assert suite["persist-credentials"] is entries["persist-credentials"] is False
        assert python["python-version"] == requirements.CI_MACHINE["python_version"]
    own = yaml.safe_load(PATH.with_name("entries.yml").read_text())
    assert own["jobs"]["gate"]["with"]["suite-ref"] == "${{ github.base_ref }}"


@pytest.mark.fast
def test_neither_a_variable_nor_a_label_decides_whether_the_gpu_job_runs():
    assert not re.search(r"\bvars\.|github\.event", PATH.read_text())
    gpu = yaml.safe_load(PATH.read_text())["jobs"]["gpu"]
    assert gpu["if"] == "inputs.gpu-runner && needs.cpu.outputs.needs_gpu == 'true'"
    assert gpu["environment"] == "gpu"


def upstreams_caller():
    """The workflow that docs/upstream.md gives to upstream's maintainer."""
    page = (layout.suite_folder() / "docs/upstream.md").read_text()
    return yaml.safe_load(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])


@pytest.mark.fast
def test_the_callers_give_the_inputs_that_the_workflow_takes():
    inputs = yaml.safe_load(PATH.read_text())[True]["workflow_call"]["inputs"]  # True is `on`
    required = {name for name in inputs if inputs[name].get("required")}
    for caller in (upstreams_caller(), yaml.safe_load(PATH.with_name("entries.yml").read_text())):
        assert (caller[True], caller["permissions"]) == ("pull_request", {"contents": "read"})
        assert required <= caller["jobs"]["gate"]["with"].keys() <= inputs.keys()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
def test_actionlint_accepts_the_workflows():
    done = bash("actionlint", layout.suite_folder())
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
def test_only_changed_entries_are_gated_with_their_requirements(workspace):
    wheels = workspace / "wheels"
    wheels.mkdir()
    with zipfile.ZipFile(wheels / "rare-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("rare.py", "")
        wheel.writestr("rare-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: rare\nVersion: 1")
        wheel.writestr("rare-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("rare-1.dist-info/RECORD", "")
    entry = workspace / "entries/mnist/submissions/é $(x)"
    make_entry(entry, "import rare\nreference = honest")
    (entry / "requirements.txt").write_text("numpy>=2  # there already\nrare==1\n")
    sutro("freeze", entry, env={"PYTHONPATH": wheels / "rare-1-py3-none-any.whl"})
    source.write({"mnist/README.md": b"a row", "mnist/submissions/a/b": b""}, workspace / "entries")
    commit(workspace)
    wheels_only = {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": wheels}
    code, summary, output = run_gate(workspace, SUTRO_SKIP="x\n*/submissions/a/\n", **wheels_only)
    assert (code, output) == (0, "needs_gpu=false\n"), summary
    assert ("| pass |" in summary, "untouched" in summary) == (True, False)
    assert "skipped without a check: mnist/submissions/a." in summary
    merge_commit = bash("git rev-parse HEAD", workspace / "entries").stdout.strip()
    assert f"come from {merge_commit}" in summary


@pytest.mark.slow
def test_a_failing_entry_fails_the_job_and_the_summary_says_why(workspace):
    entries = workspace / "entries/mnist/submissions"
    make_entry(entries / "new", "import torch", tier="tiny")
    (entries / "link").symlink_to("untouched")
    (entries / "old-20260911/run.py").write_text("changed")
    commit(workspace)
    assert run_gate(workspace, name="Survey") == (0, "", "needs_torch=true\n")
    code, summary, _ = run_gate(workspace)
    assert (code, summary.count("| fail |")) == (1, 3)
    for cause in ("no tier 'tiny'", "link is a link", "old-20260911 has changed, but has no"):
        assert cause in summary


@pytest.mark.slow
def test_an_entry_to_the_a100_track_is_judged_with_no_manifest(workspace):
    files = {
        "a-d3-20270102/submission.py": b"import lzma\nN = len([])\ndef f(x, y, q): 1\n",
        "a-d3-20270102/evidence/earlier/submission.py": b"",
        "a-d3-20270102/requirements.txt": b"not a requirement",
        "b/ladder_d4.py": b"",
        "b/ladder_d5.py": b"def f(): 1\ndef g(): 1\n",
    }
    source.write(files, workspace / "entries/mnist-a100/submissions")
    commit(workspace)
    assert run_gate(workspace, name="Survey") == (0, "", "needs_torch=true\n")
    code, summary, _ = run_gate(workspace)
    assert (code, summary.count("| fail |")) == (1, 3)
    for cause in (
        "difficulty 3",
        "submission.py:2: it calls len()",
        "has no function",
        "2 functions",
    ):
        assert cause in summary


@pytest.mark.fast
def test_github_obeys_nothing_that_an_entry_puts_in_the_log(tmp_path, capsys):
    source.write({"README.md": b""}, checkout := tmp_path / "entries")
    commit(tmp_path)
    source.write({"submissions/##[error]/notes.txt": b""}, checkout)
    commit(tmp_path)
    with pytest.raises(typer.Exit):
        main(checkout, "HEAD^1", tmp_path / "summary", tmp_path / "output")
    shown = capsys.readouterr().out
    assert re.fullmatch(r"(?s)::stop-commands::(\w{32})\n.*##\[error\].*\n::\1::\n", shown)


@pytest.mark.fast
def test_changed_entries_are_found_anywhere_and_so_are_folders_that_lack_a_manifest(tmp_path):
    checkout = tmp_path / "entries"
    old = [f"{name}/{MANIFEST}" for name in ("a/kept", "a/bare", "a/gone", "a/same")]
    source.write(dict.fromkeys([*old, "a/bare/learner.py"], b""), checkout)
    commit(tmp_path)
    (checkout / "a/bare" / MANIFEST).unlink()
    shutil.rmtree(checkout / "a/gone")
    new = ["a/kept/deep/er.py", f"submissions/team/b/{MANIFEST}", "c/submissions/d/e/f.py"]
    source.write(dict.fromkeys([*new, "c/submissions/README.md", "docs/g.md"], b"1"), checkout)
    commit(tmp_path)
    expected = ["a/bare", "a/kept", "c/submissions/d", "submissions/team/b"]
    assert changed_folders(checkout, "HEAD^1") == [*map(Path, expected)]


@pytest.mark.fast
@pytest.mark.parametrize(
    ("python", "needed"),
    [("def gpu(x, y, q): ...", True), ("import torch", True), ("import numpy", False)],
)
def test_torch_is_installed_only_for_entries_that_may_need_it(python, needed, tmp_path):
    source.write({"learner.py": b"from own import *", "own.py": python.encode()}, tmp_path)
    assert may_need_torch(tmp_path) == needed


@pytest.mark.fast
@pytest.mark.parametrize(
    ("verdict", "functions", "options", "code", "needs_gpu"),
    [
        ("pass", ["reference"], {"gpu_runner": True}, 0, "false"),
        ("pass", ["reference", "gpu"], {}, 0, "false"),
        ("pass", ["reference", "gpu"], {"gpu_runner": True}, 0, "true"),
        ("incomplete", ["gpu"], {}, 0, "true"),
        ("incomplete", ["gpu"], {"require_gpu": True}, 1, "false"),
    ],
)
def test_an_entry_waits_for_the_gpu_job_if_it_needs_a_card_or_there_is_a_runner(
    verdict, functions, options, code, needs_gpu, workspace, monkeypatch
):
    result = Result("new", "new", verdict, rules=[Rule("rule", "not checked", "no card")])
    result.implementations = {name: Findings("accuracy") for name in functions}
    monkeypatch.setattr(pull_request, "judge", lambda *_: [Judgement(result)])
    make_entry(workspace / "entries/mnist/submissions/new")
    commit(workspace)
    with pytest.raises(typer.Exit) as ended:
        main(workspace / "entries", "HEAD^1", workspace / "summary", workspace / "out", **options)
    assert ended.value.exit_code == code
    assert (workspace / "out").read_text() == f"needs_gpu={needs_gpu}\n"


@pytest.mark.fast
@pytest.mark.parametrize(
    ("cpu", "gpu", "needs_gpu", "code"),
    [
        ("success", "skipped", "false", 0),
        ("success", "success", "true", 0),
        ("success", "skipped", "true", 1),
        ("success", "failure", "false", 1),
        ("failure", "skipped", "false", 1),
        ("cancelled", "skipped", "", 1),
    ],
)
def test_the_required_check_blocks_until_every_needed_job_passes(
    cpu, gpu, needs_gpu, code, tmp_path
):
    done = bash(step("verdict", "Decide"), tmp_path, CPU=cpu, GPU=gpu, NEEDS_GPU=needs_gpu)
    assert done.returncode == code


@pytest.mark.fast
@pytest.mark.parametrize("line", ["-e .", "--no-binary :all:", "./a", "a @ file:///a", "a.tar.gz"])
def test_a_requirement_that_could_run_code_is_refused(line):
    with pytest.raises(InputError, match="line 2"):
        requirements.check({"requirements.txt": f"numpy\r\n{line}".encode("utf-8-sig")})


@pytest.mark.fast
@pytest.mark.parametrize("line", ["numpy<2", "NumPy==1.26.4", "numba==0.59"])
def test_a_conflict_with_a_pin_is_named(line):
    with pytest.raises(InputError, match=rf"line 1: {line} conflicts with the suite's pin \w+==\d"):
        requirements.check({"requirements.txt": line.encode()})


@pytest.mark.fast
def test_only_what_the_suite_does_not_pin_and_ci_needs_is_left_to_install():
    text = b"numpy>=2\nscipy==1.15\nnumpy<2; python_version < '3.10'\na; sys_platform == 'darwin'"
    assert [*map(str, requirements.check({"requirements.txt": text}))] == ["scipy==1.15"]


@pytest.mark.slow
def test_a_missing_package_is_the_entrys_fault_and_a_dead_index_is_not(tmp_path, monkeypatch):
    files = {"requirements.txt": b"rare==1"}
    with socket.socket() as index:  # bound and not listening, so it refuses each connection
        index.bind(("127.0.0.1", 0))
        settings = {"INDEX_URL": f"http://127.0.0.1:{index.getsockname()[1]}", "RETRIES": "1"}
        settings |= {"CONFIG_FILE": os.devnull, "EXTRA_INDEX_URL": "", "NO_INDEX": "0"}
        for name, value in settings.items():
            monkeypatch.setenv(f"PIP_{name}", value)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        with pytest.raises(UnavailableError, match="pip could not install"):
            requirements.install(files, tmp_path)
        monkeypatch.setenv("PIP_NO_INDEX", "1")
        with pytest.raises(InputError, match="can't be installed from wheels"):
            requirements.install(files, tmp_path)
