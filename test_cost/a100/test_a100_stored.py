"""Stored records: which speak for an entry, and whether they hold."""

import json
import shutil

import pytest

from sutro_check.a100 import records
from sutro_check.a100.entry import load
from sutro_check.errors import InputError
from sutro_check.testing.a100 import Evidence, make_entry
from sutro_check.testing.entries import faults, gate


def findings(folder):
    entry = load(folder)
    return [
        finding
        for stored in entry.stored()[0]
        for finding in (
            *records.mismatches(stored, entry.source, entry.function, entry.band_bp),
            *(records.miscalculations(stored.record) if stored.record else []),
            *([stored.failure] if stored.is_official and stored.failure else []),
        )
    ]


def setting(*path):
    """An edit that sets one value of the record. The last argument is the value."""

    def edit(document):
        place = document["record"]
        for key in path[:-2]:
            place = place[key]
        place[path[-2]] = path[-1]

    return edit


EDITS = {
    "SHA-256 000": setting("source_sha256", "0" * 64),
    "it ran other()": setting("function", "other"),
    "band is 600": setting("band_bp", 600),
    "mnist-a100/1.1.0": setting("version", "mnist-a100/1.1.0 (older)"),
    "its version is 'sutro-check/": setting("version", records.our_version([])),
    "no sandbox": setting("sandboxed", False),
    "ran on 'cpu (not": lambda document: document["record"].update(device="cpu (not an A100 time)"),
    "11 MNIST and 4": lambda document: document["record"]["calls"].pop(),
    "and 4 hold-out": setting("holdout", "fashion"),
    "a score, but each MNIST draw": setting("calls", 0, "correct", 9_000),
    "a score, but call 2": setting("calls", 1, "parent_ms", 99),
    "ranked_ms is 9.99, and its readings give 10": setting("ranked_ms", 9.99),
    "mj_per_call is 900": setting("energy", "mj_per_call", 900),
    "mj_per_call is 'few'": setting("energy", "mj_per_call", "few"),
    "idle_w is 70": setting("energy", "idle_w", 70),
    "j_per_tflop is 9": setting("energy", "reference", "j_per_tflop", 9),
    "an energy, but the card was busy": setting("energy", "windows", 4, "utilization_max", 9),
    "lasted 2 s": setting("energy", "windows", 5, "seconds", 2),
    "a time and a count": setting("energy", "windows", 5, "calls", 200),
    "windows are not": setting("energy", "windows", []),
    "not the readings": setting("energy", "windows", 0, "seconds", 0),
    "64 short": setting("problems", ["64 short"]),
    "exited with 1": lambda document: document.update(returncode=1, record=None),
}


@pytest.mark.fast
@pytest.mark.parametrize("words", EDITS)
def test_each_false_record_is_found(words, tmp_path):
    Evidence(make_entry(tmp_path)).add(edit=EDITS[words])
    [finding] = findings(tmp_path)
    assert words in finding


@pytest.mark.fast
def test_honest_records_hold_in_each_of_their_forms(tmp_path):
    evidence = Evidence(make_entry(tmp_path))
    evidence.add()
    evidence.add(edit=setting("ranked_ms", 10 + 1e-14))
    evidence.add(edit=setting("energy", {"mj_per_call": None, "reason": "no NVML"}))
    evidence.add(edit=setting("energy", "windows", 0, "contexts", None))
    evidence.add(edit=setting("energy", "device", {}))  # authors strip out logs and cards' ids
    evidence.add(edit=lambda document: document.pop("stderr"))
    bare = evidence.add(edit=lambda document: document["record"].pop("energy"))
    as_on_windows = {"encoding": "utf-8-sig", "newline": "\r\n"}
    bare.write_text(json.dumps(json.loads(bare.read_text())["record"], indent=1), **as_on_windows)
    assert len(load(tmp_path).stored()[0]) == 7
    assert findings(tmp_path) == []


@pytest.mark.fast
def test_records_of_baselines_and_of_other_entries_are_left_alone(tmp_path):
    Evidence(make_entry(tmp_path)).add()
    shutil.copy(tmp_path / "submission.py", tmp_path / "other.py")
    make_entry(tmp_path, "return y")
    Evidence(tmp_path, "evidence/baseline").add(edit=setting("source_sha256", "0"))
    Evidence(tmp_path, "evidence/harder").add(edit=setting("band_bp", 340))
    Evidence(tmp_path, "evidence/reviewer-20261101").add()
    (tmp_path / "evidence/baseline/run-2.json").write_text("[]")
    (tmp_path / "evidence/run-2.json").write_text('{"returncode": 0, "stdout": "", "stderr": ""}')
    own, others = load(tmp_path).stored()
    assert ([each.folder for each in own], len(others)) == (["evidence/reviewer-20261101"], 3)


@pytest.mark.fast
def test_a_file_that_has_changed_since_its_official_runs_is_found_wherever_they_are(tmp_path):
    ours = Evidence(make_entry(tmp_path), "evidence/sutro-check")
    ours.add(edit=setting("version", records.our_version([])))
    Evidence(tmp_path, "evidence/default").add()
    assert findings(tmp_path) == []
    make_entry(tmp_path, "return y")
    [finding] = findings(tmp_path)
    assert "its source has the SHA-256" in finding


PLACES = [
    "evidence/d3/run-1.json",
    "evidence/same-board/run-2-ours.json",
    "historical-review/run-1.json",
    "sandbox-run-1.json",
    "evaluation.json",
]
"""Published entries keep records in each of these."""


@pytest.mark.fast
@pytest.mark.parametrize("words", ["SHA-256 000", "64 short", "mj_per_call is 900"])
@pytest.mark.parametrize("place", PLACES)
def test_a_stale_failed_or_false_run_is_found_under_any_name(place, words, tmp_path):
    path = Evidence(make_entry(tmp_path)).add(edit=EDITS[words])
    (tmp_path / place).parent.mkdir(exist_ok=True)
    path.rename(tmp_path / place)
    (tmp_path / "manifest.json").write_text('{"source_sha256": "0"}')
    [finding] = findings(tmp_path)
    assert words in finding


@pytest.mark.fast
def test_official_runs_of_the_file_before_it_was_minified_are_not_the_entrys(tmp_path):
    Evidence(make_entry(tmp_path)).add()
    shutil.copy(tmp_path / "submission.py", tmp_path / "readable.py")
    make_entry(tmp_path, "return y")
    [finding] = findings(tmp_path)
    assert "its source has the SHA-256" in finding
    assert findings((tmp_path / "submission.py").rename(tmp_path / "next_try.py")) == []


@pytest.mark.fast
def test_a_checkout_that_changed_the_line_ends_is_named_as_the_cause(tmp_path):
    Evidence(make_entry(tmp_path)).add()
    path = tmp_path / "submission.py"
    path.write_text(path.read_text(), "utf-8-sig", newline="\r\n")
    [finding] = findings(tmp_path)
    assert "changed its line ends" in finding


@pytest.mark.fast
def test_copies_of_a_run_count_once(tmp_path):
    path = Evidence(make_entry(tmp_path)).add()
    for copy in (path.with_name("run-2.json"), tmp_path / "evaluation.json"):
        shutil.copy(path, copy)
    assert [each.name for each in load(tmp_path).stored()[0]] == ["evidence/official/run-1.json"]


@pytest.mark.fast
@pytest.mark.parametrize(
    "field", [("device", "NVIDIA L4"), ("sandboxed", False), ("torch", "2.12.1")]
)
def test_a_run_on_the_authors_own_machine_is_not_official(field, tmp_path):
    evidence = Evidence(make_entry(tmp_path), "evidence/local")
    evidence.add(edit=setting(*field))
    evidence.add(edit=lambda document: document["record"].update([field], problems=["uneven"]))
    assert findings(tmp_path) == []
    assert [each.is_official for each in load(tmp_path).stored()[0]] == [False, False]


@pytest.mark.fast
@pytest.mark.parametrize("content", ["", "[]", '{"version": 1}', '{"a":' + "[" * 100_000, None])
def test_a_damaged_record_is_named(content, tmp_path):
    path = Evidence(folder := make_entry(tmp_path / "entry")).add()
    if content is None:
        path.symlink_to(path.rename(tmp_path / "outside.json"))
    else:
        path.write_text(content)
    with pytest.raises(InputError, match=r"evidence/official/run-1\.json is not a record"):
        load(folder).stored()


def with_no_data(folder, edit):
    """The gate's result for three runs, of which the second is edited, and its other faults."""
    evidence = Evidence(make_entry(folder / "entry"))
    for each in (bool, edit, bool):
        evidence.add(edit=each)
    nothing = {"SUTRO_MNIST_DIR": folder, "SUTRO_CACHE_DIR": folder / "cache"}
    result = gate(folder / "entry", env=nothing)
    found = faults(result)
    assert "SUTRO_MNIST_DIR" in found.pop("every_call_returns_labels_in_time")
    return result, found


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("stored_records_are_of_this_entry", "SHA-256 000"),
        ("stored_figures_follow_from_their_readings", "mj_per_call is 900"),
        ("stored_official_runs_each_passed", "64 short"),
    ],
)
def test_the_gate_checks_records_with_no_data(rule, words, tmp_path):
    result, found = with_no_data(tmp_path, EDITS[words])
    assert "evidence/official/run-2.json: " in found[rule]
    assert words in found.pop(rule)
    assert (result.verdict, found) == ("fail", {})


@pytest.mark.slow
def test_a_run_in_which_the_scorer_broke_down_does_not_fail_the_entry(tmp_path):
    result, found = with_no_data(tmp_path, lambda run: run.update(returncode=2, record=None))
    assert "Make that run again" in found.pop("stored_official_runs_each_passed")
    assert (result.verdict, found) == ("incomplete", {})
    assert [(run.origin, run.score_ms) for run in result.a100.runs] == [("official", 10)] * 2
