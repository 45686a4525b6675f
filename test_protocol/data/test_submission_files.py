"""submission.toml as people type it, and which files count as source."""

import os

import pytest

from sutro_check.base import layout
from sutro_check.errors import InputError
from sutro_check.submission import manifest, new, settings, source
from sutro_check.submission.folder import load
from sutro_check.tiers import TAPE_ORDER

pytestmark = pytest.mark.fast

CLEAN = 'name = "Café"\ntier = "small"\naccuracy_target = 60\nseeds = [1, 2]\n'


def test_a_parameter_may_repeat_the_tape_order_that_is_in_force(tmp_path):
    (tmp_path / "submission.toml").write_text(f"{CLEAN}[params]\ntape_order = {[*TAPE_ORDER]}")
    assert load(tmp_path).manifest.params == {"tape_order": [*TAPE_ORDER]}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.rstrip().replace('"', "'").replace(" = ", "\t=").encode(),
        CLEAN.replace("60", "60.0").encode(),
    ],
    ids=["CRLF", "BOM", "other quotes and spaces", "60.0"],
)
def test_a_manifest_reads_the_same_however_it_was_saved(content):
    assert manifest.parse(content) == manifest.parse(CLEAN.encode())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "contributers = []", "'contributers'; the nearest valid one is 'contributors'"),
        (CLEAN + "[Params]", "'Params'; the nearest valid one is 'params'"),
        (CLEAN + "[parity]\nrefrence = 'bits'", "'refrence'; the nearest valid one is 'reference'"),
        (CLEAN + "[parity]\ngpu = 'bit'", "parity.gpu is one of accuracy, labels, bits, not 'bit'"),
        (CLEAN + "[params]\nday = 2027-01-01", "params.day must be"),
        (CLEAN + "[params]\nrate = [nan]", "params.rate must be"),
        (CLEAN + "sampler = 'spawn'", 'sampler is "direct" or "spawned"'),
        (CLEAN + "tape_order = ['train_images']", "tape_order must name each of"),
        (CLEAN + "pretrained = 'yes'", "pretrained"),
        (CLEAN + "[params]\nsampler = 'spawned'", "sampler is under [params]"),
        (CLEAN + f"[params]\ntape_order = {[*TAPE_ORDER[::-1]]}", "tape_order is under [params]"),
        (CLEAN + "colour = 'red'", "unknown key 'colour'; it takes name, tier, accuracy_target"),
        (CLEAN + "contributors = 'Ann'", "Expected a [list], got `str` - at `contributors`"),
        (CLEAN + "name = 'again'", "not valid TOML"),
        (CLEAN.replace("small", "tiny"), "the tiers are small, medium, original"),
        (CLEAN.replace("60", "0.6"), "accuracy_target on the small tier is one of 60, 67, not 0.6"),
        (CLEAN.replace("60", "'60%'"), "accuracy_target"),
        (CLEAN.replace("[1,", "[-1,"), "seeds[0]"),
        (CLEAN.replace("[1,", "[true,"), "seeds[0]"),
        (CLEAN.replace("Café", " "), "name"),
        (CLEAN.replace('"', "“"), "line 1"),
        (CLEAN.replace("tier", "[params]\ntier"), "tier is under [params]"),
        (CLEAN + "a = " + "[" * 5_000, "not valid TOML"),
        (CLEAN + "#" * manifest.MAX_BYTES, "larger than the limit"),
    ],
    ids=lambda text: text[-20:],
)
def test_a_wrong_manifest_gets_one_line_that_names_the_cause(text, message):
    with pytest.raises(InputError) as caught:
        manifest.parse(text.encode())
    assert message in str(caught.value)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_manifest_in_another_encoding_is_told_to_use_utf8(encoding):
    with pytest.raises(InputError, match="save it as UTF-8"):
        manifest.parse(CLEAN.encode(encoding))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN, "11 seeds, one for each draw, not 2"),
        (CLEAN.replace("small", "original").replace("60", "99"), "remove seeds"),
        (CLEAN.replace("seeds", "[params]\nseeds"), r"seeds is under \[params\]"),
    ],
    ids=["too few", "original tier", "misplaced"],
)
def test_the_seeds_must_suit_the_tier(text, message):
    with pytest.raises(InputError, match=message):
        manifest.check_seeds(manifest.parse(text.encode()))


def test_source_is_every_file_but_evidence_caches_dotfiles_and_markdown(tmp_path):
    kept = ["data/evidence/table.bin", "learner.py"]
    others = ["evidence/a.json", "data/__pycache__/a.pyc", ".venv/a.py", "data/.a", "data/a.md"]
    source.write(dict.fromkeys(kept + others, b""), tmp_path)
    assert list(source.read(tmp_path)) == kept


def test_line_ends_count_only_in_binary_files():
    hashes = source.hashes({"a": b"x\r\n", "b": b"x\n", "c": b"\0\r\n", "d": b"\0\n"})
    assert hashes["a"] == hashes["b"]
    assert hashes["c"] != hashes["d"]


@pytest.mark.parametrize("make", [os.mkfifo, lambda path: path.symlink_to(__file__)])
def test_links_and_special_files_are_refused(make, tmp_path):
    make(tmp_path / "weights")
    with pytest.raises(InputError, match="weights is a link or a special file"):
        source.read(tmp_path)


def test_an_enormous_source_is_refused_before_it_is_read(tmp_path):
    with (tmp_path / "weights").open("wb") as file:
        file.truncate(2**40)
    with pytest.raises(InputError, match="more than the limit"):
        source.read(tmp_path)


@pytest.mark.parametrize("name", [None, *layout.shipped_entries()])
def test_a_new_entry_has_fresh_seeds_and_no_evidence(name, tmp_path):
    first, second = tmp_path / "a", tmp_path / "b"
    new.create(first, name)
    new.create(second, name)
    assert not {*load(first).manifest.seeds} & {*load(second).manifest.seeds}
    entry = load(first)
    assert (entry.manifest.name, len(entry.draws)) == ("a", entry.manifest.tier.draws)
    assert not (first / "evidence").exists()
    with pytest.raises(InputError, match="not an empty folder"):
        new.create(first)


def test_a_copy_has_its_own_name_and_seeds_however_the_manifest_was_typed(tmp_path, monkeypatch):
    typed = (
        "name='Theirs'\n  'contributors' = ['A [B]']\ntier = 'small'  # kept\n"
        "accuracy_target = 60\nseeds=[  # [fresh]\n  1,\n  2,\n]\n[params]\nname = 'kept'"
    )
    content = typed.replace("\n", "\r\n").encode("utf-8-sig")
    source.write({manifest.FILE_NAME: content}, tmp_path / "theirs")
    monkeypatch.setattr(layout, "shipped_entries", lambda: {"theirs": tmp_path / "theirs"})
    new.create(tmp_path / "mine", "theirs")
    mine = load(tmp_path / "mine")
    assert (mine.manifest.name, mine.manifest.contributors, len(mine.draws)) == ("mine", [], 11)
    assert mine.manifest.params == {"name": "kept"}
    assert b"# kept" in mine.files[manifest.FILE_NAME]


@pytest.mark.parametrize(
    ("assignments", "wanted"),
    [
        ([], [{}]),
        (["a=1,2.5", "b = relu"], [{"a": 1, "b": "relu"}, {"a": 2.5, "b": "relu"}]),
        (["a=[1,2]", "a=true", 'a="x,y"'], [{"a": [1, 2]}, {"a": True}, {"a": "x,y"}]),
    ],
)
def test_set_gives_each_combination_of_its_values(assignments, wanted, tmp_path):
    source.write({manifest.FILE_NAME: f"{CLEAN}[params]\nkept = 0".encode()}, tmp_path)
    variants = settings.variants(load(tmp_path), assignments).values()
    assert [each.manifest.params for each in variants] == [{"kept": 0, **w} for w in wanted]


@pytest.mark.parametrize("assignment", ["a", "a=", "=1", "a=.5", "a=False", "a=1" + ",1" * 100])
def test_a_value_for_set_that_could_be_misread_is_refused(assignment, tmp_path):
    source.write({manifest.FILE_NAME: CLEAN.encode()}, tmp_path)
    with pytest.raises(InputError, match="--set"):
        settings.variants(load(tmp_path), [assignment])


def test_only_the_projects_own_entries_are_shipped(tmp_path, monkeypatch):
    for name in ("ours", "theirs"):
        source.write({manifest.FILE_NAME: CLEAN.encode()}, tmp_path / "submissions" / name)
    (tmp_path / "suite/submissions").mkdir(parents=True)
    (tmp_path / "suite/submissions/ours").symlink_to(tmp_path / "submissions/ours")
    monkeypatch.setattr(layout, "_PACKAGE", tmp_path)
    assert layout.shipped_entries() == {"ours": tmp_path / "submissions/ours"}
