"""`report` and `board`: the files of a pull request, and where they may be written."""

import gzip
import json
import re
import shutil

import numpy as np
import pytest

from sutro_check import gridmodel
from sutro_check.base import layout
from sutro_check.data.draws import accuracy_on
from sutro_check.errors import InputError
from sutro_check.gridmodel.learners import mlp
from sutro_check.judge.result import Grid, Judgement, Result
from sutro_check.reference.mlp.params import Mlp
from sutro_check.submission import report_files, source
from sutro_check.submission.folder import load
from sutro_check.testing.entries import frozen, gate, make_entry, snapshot, sutro, without_torch
from sutro_check.tiers import SMALL
from sutro_check.views import bundle

METHOD = "# Mine\n\nA *small* network, see `learner.py`."
TEXT_FILES = {"report.md", "result.json", "row.md", "submission.json", report_files.LIST}


def report(entry, out, judgement=None):
    """Write a report without judging anything."""
    bundle.require_free(entry, out)
    return bundle.write(judgement or Judgement(Result("a", entry.name)), entry, out)


@pytest.mark.slow
def test_a_report_in_the_entry_makes_the_whole_pull_request(tmp_path):
    entry = tmp_path / "mnist/submissions/qda-20270102"
    shutil.copytree(layout.shipped_entries()["qda"], entry)
    (entry / "README.md").write_text(METHOD)
    before, source_sha256 = snapshot(entry), load(entry).source_sha256
    done = sutro("report", entry, "--draws", 11, env=without_torch(tmp_path))
    assert done.returncode == 0, done.stderr
    assert before.items() <= snapshot(entry).items()
    assert load(entry).source_sha256 == source_sha256

    text = (entry / "report.md").read_text()
    for part in (METHOD, "The sampler is `direct`", "`train_images`, `train_labels`", "Chance of"):
        assert part in text
    assert all((entry / link).exists() for link in re.findall(r"\]\(([^#].*?)\)", text))

    date, accuracy, *_, link = cells = (entry / "row.md").read_text()[2:-3].split(" | ")
    assert (len(cells), accuracy) == (7, "67.95% ± 1.64 pp")
    assert link == "[QDA](submissions/qda-20270102/report.md)"

    stated = json.loads((entry / "submission.json").read_text())
    assert (stated["date"], stated["tier"], stated["target_met"]) == (date, "MNIST-small", True)
    labels = [np.load(path) for path in sorted(entry.glob("predictions/draw-*.npy"))]
    assert accuracy_on(load(entry).draws, labels).correct == stated["accuracy"]["correct"] == 7_474
    [program] = entry.glob("program.*")
    price = gridmodel.score(gridmodel.load(program))
    score = json.loads((entry / "grid-score.json").read_text())
    assert (score["energy_fj"], score["program_sha256"]) == (price.energy_fj, price.program_sha256)
    assert f"bytes | {price.active_processors:,} |" in text


@pytest.mark.slow
def test_a_learner_never_sees_a_file_that_is_listed_as_the_reports(tmp_path):
    learner = """
def reference(x, y, q):
    here = os.listdir(os.path.dirname(__file__))
    assert "learner.py" in here and not {"predictions", "result.json"} & {*here}
    return honest(x, y, q)
"""
    entry = frozen(make_entry(tmp_path / "entry", learner))
    added = {"predictions/draw-00.npy": b"labels", "result.json": b"labels"}
    source.write({**added, report_files.LIST: report_files.listing(added)}, entry)
    assert gate(entry).verdict == "pass"


@pytest.mark.fast
@pytest.mark.parametrize("within", [".", "report", "a/b"])
def test_only_listed_files_with_a_reports_names_cease_to_be_source(within, tmp_path):
    entry = make_entry(tmp_path)
    before = source.read(entry)
    for _ in range(2):
        report(entry, entry / within)
        assert source.read(entry) == before
    assert f"/{within}/report.md)".replace("/./", "/") in (entry / within / "row.md").read_text()
    source.write({"more.py": b"", "grid-score.json": b"{}"}, entry / within)
    with (entry / within / report_files.LIST).open("a") as listing:
        listing.write("more.py\n../../learner.py\n")
    assert len(source.read(entry)) == len(before) + 2


@pytest.mark.fast
@pytest.mark.parametrize(
    ("own", "out", "message"),
    [
        ("entry/report.md", "entry", "would be lost"),
        ("entry/submission.json", "entry", "would be lost"),
        ("entry/predictions/draw-00.npy", "entry", "would be lost"),
        ("out/program.spatial.json", "out", "would be lost"),
        ("out/predictions", "out", "in the way"),
        ("out", "out", "is a file"),
        ("other", "entry/evidence/attempt-2", "in the entry's evidence"),
    ],
)
def test_a_report_never_replaces_the_authors_files(own, out, message, tmp_path):
    entry = make_entry(tmp_path / "entry")
    source.write({own: b"mine"}, tmp_path)
    before = snapshot(tmp_path)
    with pytest.raises(InputError, match=message):
        report(entry, tmp_path / out)
    assert snapshot(tmp_path) == before


@pytest.mark.fast
@pytest.mark.parametrize("with_a_list", [True, False], ids=["listed", "of the first release"])
def test_a_report_replaces_an_earlier_one_wholly_and_nothing_else(with_a_list, tmp_path):
    earlier = dict.fromkeys(["report.md", "result.json", "program.spatial.json"], b"")
    listing = {report_files.LIST: report_files.listing(earlier)} if with_a_list else {}
    source.write({**earlier, **listing, "notes.txt": b""}, out := tmp_path / "out")
    report(make_entry(tmp_path / "entry"), out)
    assert {path.name for path in out.iterdir()} == {*TEXT_FILES, "notes.txt"}


@pytest.mark.slow
def test_a_large_program_is_gzipped_unless_the_entry_has_its_own_file(tmp_path, monkeypatch):
    program = mlp.program(SMALL, Mlp(width=2, epochs=1, batch=25, learning_rate=0.1, seed=1))
    judgement = Judgement(Result("a", "a", grid=Grid.of(program, program.score())), program.dumps())
    monkeypatch.setattr(gridmodel, "plot", lambda *_: None)  # which takes seconds
    monkeypatch.setattr(bundle, "GZIP_ABOVE_BYTES", len(program.dumps()) - 1)
    entry = make_entry(tmp_path / "entry", None)
    (entry / "program.spatial.json").write_bytes(program.dumps())
    before = source.read(entry)
    assert "(program.spatial.json)" in report(entry, entry, judgement).read_text()
    assert (source.read(entry), len([*entry.glob("program.*")])) == (before, 1)
    report(entry, tmp_path / "out", judgement)
    [written] = tmp_path.glob("out/program.*")
    assert written.name == "program.spatial.json.gz"
    assert gzip.decompress(written.read_bytes()) == program.dumps()


@pytest.mark.slow
def test_the_board_command_shows_the_records_and_what_did_not_pass(tmp_path):
    entry = make_entry(tmp_path / "invalid", tier="tiny")
    done = sutro("board", entry, "--markdown", tmp_path / "board.md")
    assert done.returncode == 0
    assert re.search(r"\n— +QDA .* 889,633,966 .* published", done.stdout)
    assert "| invalid | fail |" in (tmp_path / "board.md").read_text()
