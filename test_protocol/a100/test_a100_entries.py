"""Which file, function and difficulty a user means."""

from pathlib import Path

import pytest
from typer.testing import CliRunner

from sutro_check.a100.entry import load, separately
from sutro_check.cli import build
from sutro_check.errors import InputError
from sutro_check.submission import source
from sutro_check.testing.a100 import Evidence, make_entry
from sutro_check.tracks import A100, ENERGY, track_of

pytestmark = pytest.mark.fast

ONE, TWO = b"def f(): 1\n", b"def f(): 1\ndef g(): 1\n"
SCORED = TWO + b"if __name__ == '__main__':\n print(mnist.score(g, difficulty=4))"
TREE = {
    "one.py": ONE,
    "two.py": TWO,
    "scored.py": SCORED,
    "new-d3-20261020/submission.py": ONE,
    "new-d3-20261020/verify.py": TWO,
    "old-20260929/ladder_d4.py": ONE,
    "old-20260929/ladder_d5.py": ONE + b"\n",
    "old-20260929/verify.py": TWO,
    "energy-d1/submission.toml": b"",
    "energy-d1/learner.py": ONE,
    "3d1x/run.py": ONE,
    "lost-its-manifest-d1/learner.py": ONE,
    "with-the-scorer-d2/mine.py": ONE,
    "with-the-scorer-d2/mnist.py": TWO,
    "mended/first.py": ONE,
    "mended/repair/submission.py": ONE,
    "mended/evidence/submission.py": ONE,
    "submissions/a-d1/submission.py": ONE,
    "submissions/b/run.py": ONE,
    "both-d4-d5/plot.py": ONE,
    "both-d4-d5/d4/a.py": ONE,
    "both-d4-d5/d5/b.py": ONE,
    "both-d4-d5/d5_notes/c.md": b"",
}


@pytest.fixture(autouse=True)
def tree(tmp_path, monkeypatch):
    source.write(TREE, tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("given", "difficulty", "meant"),
    [
        ("one.py", 2, ("one.py", "f", 2)),
        ("two.py:g", 1, ("two.py", "g", 1)),
        ("scored.py", None, ("scored.py", "g", 4)),
        ("scored.py:f", 5, ("scored.py", "f", 5)),
        ("new-d3-20261020", None, ("submission.py", "f", 3)),
        ("both-d4-d5/d5", None, ("b.py", "f", 5)),
        ("both-d4-d5", 4, ("a.py", "f", 4)),
        ("with-the-scorer-d2", None, ("mine.py", "f", 2)),
        ("new-d3-20261020:g", 1, ("submission.py", "g", 1)),
        ("old-20260929", 5, ("ladder_d5.py", "f", 5)),
        ("old-20260929/ladder_d4.py", None, ("ladder_d4.py", "f", 4)),
    ],
)
def test_an_entry_needs_no_manifest(given, difficulty, meant):
    assert track_of(Path(given)) is A100
    entry = load(Path(given), difficulty)
    assert (entry.path.name, entry.function, entry.difficulty) == meant


def test_the_records_name_what_nothing_else_does():
    folder = make_entry(Path("minified"))
    code = (folder / "submission.py").read_text().partition("if __name__")[0]
    (folder / "submission.py").write_text(code)
    Evidence(folder).add()
    (folder / "submission.py").rename(folder / "k.py")
    (folder / "plot.py").write_bytes(ONE)
    assert track_of(folder) is A100
    entry = load(folder)
    assert (entry.path.name, entry.function, entry.difficulty) == ("k.py", "method", 1)


def test_other_folders_keep_their_meaning():
    assert track_of(Path("energy-d1")) is ENERGY
    assert track_of(Path("energy-d1/learner.py")) is track_of(Path("3d1x")) is None
    assert track_of(Path("lost-its-manifest-d1")) is None


@pytest.mark.parametrize(
    ("folder", "parts"),
    [
        ("both-d4-d5", ["d4", "d5"]),
        ("old-20260929", ["ladder_d4.py", "ladder_d5.py"]),
        ("mended", ["first.py", "repair"]),
        ("new-d3-20261020", ["new-d3-20261020"]),
    ],
)
def test_a_folder_may_hold_several_entries(folder, parts):
    assert [path.name for path in separately(Path(folder))] == parts


def test_the_records_of_a_source_outrank_a_main_guard_that_was_never_run():
    Evidence(make_entry(Path("copied"))).add(edit=lambda run: run["record"].update(band_bp=270))
    assert load(Path("copied")).difficulty == 3


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("gate one.py", "give --difficulty N"),
        ("gate two.py --difficulty 1", "two.py:g"),
        ("gate none.py --difficulty 1", "an existing file"),
        ("gate submissions", "has no submission.toml"),
        ("pilot old-20260929", "ladder_d4.py, ladder_d5.py"),
        ("gate energy-d1 --difficulty 1", "for entries to the A100 track"),
        ("pilot energy-d1 --against one.py", "for entries to the A100 track"),
        ("pilot scored.py --set a=1", "--against"),
        ("freeze scored.py", "neither `freeze` nor `measure`"),
        ("gate scored.py --json scored.py", "would change it"),
        ("new new-d3-20261020 --difficulty 3", "nothing was written"),
        ("new mine-d1 --difficulty 3", "means difficulty 1"),
    ],
)
def test_bad_usage_says_what_to_do(arguments, words):
    error = CliRunner().invoke(build(), arguments.split()).exception
    assert isinstance(error, InputError)
    assert words in str(error)


def test_a_link_in_an_entry_is_not_read():
    Path("linked-d1").mkdir()
    Path("linked-d1/submission.py").symlink_to("../one.py")
    with pytest.raises(InputError, match="is a link"):
        load(Path("linked-d1"))
