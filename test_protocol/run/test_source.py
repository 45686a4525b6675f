"""What tools leave in an entry's folder is not source, so it changes no hash and no verdict."""

import subprocess

import pytest

from sutro_check.submission import source

pytestmark = pytest.mark.fast

ENTRY = ["learner.py", "lib/thumbs.py", "submission.toml"]
CLUTTER = [
    "learner.py~",
    "#learner.py#",
    "learner.py.orig",
    "lib/model.py.bak",
    "Thumbs.db",
    "lib/desktop.ini",
    "learner.py:Zone.Identifier",
    "__MACOSX/learner.py",
    "env/pyvenv.cfg",
    "env/lib/numpy.py",
    "conda/conda-meta/history",
]


def make(folder, names):
    source.write(dict.fromkeys(names, b""), folder)
    return folder


def git(folder, *words):
    subprocess.run(["git", "-C", folder, *words], check=True, capture_output=True)


@pytest.fixture
def repository(tmp_path, monkeypatch):
    for name in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"):  # a hook that runs tests sets these
        monkeypatch.delenv(name, raising=False)
    git(tmp_path, "init")
    return tmp_path


def test_backups_and_environments_are_not_source(tmp_path):
    make(tmp_path, ENTRY + CLUTTER)
    (tmp_path / "env/python").symlink_to("/usr/bin/python3")
    assert list(source.read(tmp_path)) == ENTRY
    assert [name for name in ENTRY + CLUTTER if source.is_source(tmp_path, name)] == ENTRY


def test_ignored_files_are_not_source_unless_git_tracks_them(repository):
    (repository / ".gitignore").write_text("*.log\nruns/\n")
    folder = make(repository / "entry", [*ENTRY, "tracked.log", "lib/train.log", "runs/0.npy"])
    git(folder, "add", "--force", "tracked.log")
    assert list(source.read(folder)) == [*ENTRY, "tracked.log"]
    recorded = ["tracked.log", "lib/train.log", "runs/0.npy", "deleted.log", "deleted.py"]
    assert [n for n in recorded if source.is_source(folder, n)] == ["tracked.log", "deleted.py"]


@pytest.mark.parametrize("pattern", ["*", "scratch/", "entry/", "scratch/entry/*"])
def test_an_entry_that_is_itself_ignored_keeps_its_source(pattern, repository):
    (repository / ".gitignore").write_text(pattern)
    folder = make(repository / "scratch/entry", ENTRY)
    assert list(source.read(folder)) == ENTRY
    assert all(source.is_source(folder, name) for name in ENTRY)


def test_reading_a_folder_runs_no_command_from_its_git_configuration(repository):
    git(make(repository, ENTRY), "add", ".")
    git(repository, "config", "core.fsmonitor", "touch ran; false")
    source.read(repository), source.is_source(repository, "learner.py")
    assert not (repository / "ran").exists()
    git(repository, "status")  # the control: git itself does run it
    assert (repository / "ran").exists()
