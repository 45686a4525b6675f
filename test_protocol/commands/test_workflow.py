"""The pull-request workflow: what it may do, and its own commands run on a real repository."""

import shutil
import sys
import zipfile

import pytest
import yaml

from sutro_check.base import layout
from sutro_check.errors import InputError
from sutro_check.pull_request import missing_requirements
from sutro_check.run import card
from sutro_check.testing.entries import frozen, make_entry, run, sutro

PATH = layout.suite_folder() / ".github/workflows/gate.yml"


def step(job, name):
    steps = yaml.safe_load(PATH.read_text())["jobs"][job]["steps"]
    return next(each["run"] for each in steps if each.get("name") == name)


def bash(script, folder, **env):
    return run(["bash", "-e", "-c", script], folder, env)


@pytest.fixture
def workspace(tmp_path):
    """A runner's folder. On the base branch, one entry would fail and another will be deleted."""
    (tmp_path / "venv").symlink_to(sys.prefix)
    for name in ("untouched", "withdrawn"):
        make_entry(tmp_path / "entries/submissions" / name)
    commit(tmp_path)
    shutil.rmtree(tmp_path / "entries/submissions/withdrawn")
    return tmp_path


def commit(workspace):
    git = "git -c user.name=test -c user.email=test@example.invalid"
    script = f"git init -q && git add -A && {git} commit -qm change"
    assert bash(script, workspace / "entries").returncode == 0


def run_gate(workspace, job="cpu", **env):
    files = {name: workspace / name for name in ("GITHUB_STEP_SUMMARY", "GITHUB_OUTPUT")}
    done = bash(step(job, "Gate"), workspace, **{"SEEDS_FROM": "", **files, **env})
    return done.returncode, *(path.read_text() for path in files.values())


@pytest.mark.fast
def test_the_workflow_has_a_read_only_token_no_secrets_and_the_base_branchs_suite():
    workflow = yaml.safe_load(PATH.read_text())
    assert list(workflow[True]) == ["pull_request"]  # YAML reads the key `on` as true
    assert workflow["permissions"] == {"contents": "read"}
    assert "secrets." not in PATH.read_text()
    for job in ("cpu", "gpu"):
        suite, entries = (each["with"] for each in workflow["jobs"][job]["steps"][:2])
        assert (suite["path"], suite["ref"]) == ("suite", "${{ github.base_ref }}")
        assert suite["persist-credentials"] is entries["persist-credentials"] is False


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
    entry = workspace / "entries/submissions/é $(x)"
    make_entry(entry, "import rare\nreference = honest")
    (entry / "requirements.txt").write_text("numpy>=2  # there already\nrare==1\n")
    sutro("freeze", entry, env={"PYTHONPATH": wheels / "rare-1-py3-none-any.whl"})
    commit(workspace)
    code, summary, output = run_gate(
        workspace, PIP_NO_INDEX=1, PIP_FIND_LINKS=wheels, SEEDS_FROM="a"
    )
    assert (code, output) == (0, "needs_gpu=false\n"), summary
    assert ("| pass |" in summary, "untouched" in summary) == (True, False)


@pytest.mark.slow
def test_a_failing_entry_fails_the_job_and_the_summary_says_why(workspace):
    (frozen(make_entry(workspace / "entries/submissions/new")) / "late.py").touch()
    (workspace / "entries/submissions/link").symlink_to("untouched")
    commit(workspace)
    code, summary, _ = run_gate(workspace)
    assert (code, "late.py is new" in summary, "link is a link" in summary) == (1, True, True)


@pytest.mark.slow
@pytest.mark.skipif(not card.why_no_card(), reason="this is about runners with no card")
def test_a_gpu_only_entry_waits_for_the_gpu_job(workspace):
    # Evidence as a machine with a card would leave it; no rule here reads which function ran.
    learner = "globals()['reference' if 'CUDA_PRETEND' in os.environ else 'gpu'] = honest"
    entry = make_entry(workspace / "entries/submissions/new", learner)
    assert sutro("freeze", entry, env={"CUDA_PRETEND": 1}).returncode == 0
    commit(workspace)
    code, summary, output = run_gate(workspace)
    assert (code, output, "needs the GPU job" in summary) == (0, "needs_gpu=true\n", True)
    assert run_gate(workspace, "gpu")[0] == 1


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
        missing_requirements(f"numpy\r\n{line}".encode("utf-8-sig"))
