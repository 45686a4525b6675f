"""For each rule, an entry that breaks it. A rule that no entry can fail would check nothing."""

import hashlib
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest

from sutro_check.base import layout
from sutro_check.data.draws import draw
from sutro_check.testing.entries import SEEDS, faults, forge, frozen, gate, make_entry, sutro
from sutro_check.testing.simulated.machine import install_in_the_gate
from sutro_check.tiers import ORIGINAL, SMALL
from sutro_check.tracks import ENERGY, TRACKS

LEARNERS = Path(__file__).with_name("known_wrong")
QDA_PROGRAM = """
def grid(tier):
    from sutro_check.gridmodel.learners import qda
    return qda.program(tier)
"""


@dataclass(frozen=True)
class Wrong:
    rule: str
    says: str
    learner: str = "reference = honest"
    """Source, or the name of a file in known_wrong/."""
    manifest: dict = field(default_factory=dict)
    freeze: bool = True
    then: Callable = lambda folder: None
    also: tuple = ()
    """The other rules that it can't help breaking."""


def editing(step, edit, relink=True):
    return lambda folder: forge(folder, step, edit, relink)


def writing(name, text):
    return lambda folder: (folder / name).write_text(text)


def overlap_one_row(step):
    draw = step["record"]["draws"][4]
    draw["test_rows"][0] = draw["train_rows"][0]


def add_a_correct_label(step):
    step["record"]["accuracy"]["correct"] += 1


NO_EVIDENCE = ("evidence_chain_is_whole_and_in_order",)
STARVED = "learner_is_poor_on_starved_training_sets[reference]"
FAR_UNDER = "learner_is_not_far_under_its_target[reference]"
FROZEN_COUNT = "frozen_predictions_meet_the_target"
RERUN = "rerun_meets_the_target[reference]"
FRESH = "target_is_met_on_seeds_that_the_author_did_not_choose[reference]"
MIRRORED = "target_is_met_with_the_images_mirrored[reference]"
FOLLOWS_QUERIES = "outputs_follow_changed_queries[reference]"
FOLLOWS_LABELS = "outputs_follow_changed_training_labels[reference]"

CASES = {
    "typo": Wrong(
        "manifest_is_valid",
        "unknown key 'acuracy_target'; the nearest valid one is 'accuracy_target'",
        manifest={"acuracy_target": 60},
        freeze=False,
        also=NO_EVIDENCE,
    ),
    "repeated seed": Wrong(
        "seeds_are_one_for_each_draw_and_distinct",
        "7000001 is there 2 times",
        manifest={"seeds": [SEEDS[0], *SEEDS[:10]]},
        freeze=False,
        also=NO_EVIDENCE,
    ),
    "a requirement from a path": Wrong(
        "requirements_can_be_installed_beside_the_suite",
        "requirements.txt, line 1",
        then=lambda folder: (
            writing("requirements.txt", "-e .")(folder),
            frozen(folder, "--again"),
        ),
    ),
    "a module that is not Python": Wrong(
        "python_files_compile",
        "kernels.py, line 1, is not Python",
        "reference = honest\ndef unused(): from kernels import parzen",
        then=lambda folder: (writing("kernels.py", "a b")(folder), frozen(folder, "--again")),
    ),
    "claim for nothing": Wrong(
        "entry_has_the_implementations_that_it_claims",
        "claim for gpu",
        manifest={"tables": '[parity]\ngpu = "bits"'},
        freeze=False,
        also=NO_EVIDENCE,
    ),
    "program and grid()": Wrong(
        "entry_has_the_implementations_that_it_claims",
        "both program.spatial.json and grid()",
        QDA_PROGRAM,
        freeze=False,
        then=writing("program.spatial.json", "{}"),
        also=NO_EVIDENCE,
    ),
    "unwritten read": Wrong("grid_program_is_valid[grid]", "body[0].src[0]", "unwritten_read.py"),
    "short tape": Wrong(
        "grid_program_reads_and_writes_exactly_the_tiers_tapes[grid]",
        "must receive 19,000",
        "skips_the_queries.py",
    ),
    "two programs": Wrong(
        "grid_program_is_the_one_whose_price_is_reported[grid]",
        "two different programs",
        "changing_program.py",
    ),
    "understated price": Wrong(
        "grid_program_is_the_one_whose_price_is_reported[grid]",
        "gives energy_fj as 1000",
        QDA_PROGRAM,
        then=lambda f: (writing("grid-score.json", '{"energy_fj": 1000}')(f), frozen(f, "--again")),
    ),
    "scores for labels": Wrong(
        "learner_returns_one_label_for_each_test_image[reference]",
        "shape (1000, 10)",
        "def reference(*inputs): return np.eye(10, dtype=int)[honest(*inputs)]",
        freeze=False,
        also=NO_EVIDENCE,
    ),
    "another learner on the grid": Wrong(
        "implementations_agree_on_a_pilot_draw[grid]",
        'from "labels" to "accuracy"',
        f"reference = honest\n{QDA_PROGRAM}",
        manifest={"tables": '[parity]\ngrid = "labels"'},
        also=("rerun_agrees_with_the_frozen_outputs[grid]",),
    ),
    "edited step": Wrong(
        "evidence_chain_is_whole_and_in_order",
        "protocol.json does not have the hash",
        then=editing("protocol", lambda step: step["software"].clear(), relink=False),
    ),
    "protocol dated after its evaluation": Wrong(
        "evidence_chain_is_whole_and_in_order",
        "draws.json is dated before",
        then=editing("protocol", lambda step: step.update(utc="2999-01-01T00:00:00Z")),
    ),
    "missing step": Wrong(
        "evidence_chain_is_whole_and_in_order",
        "draws.json is missing",
        then=lambda folder: (folder / "evidence/attempt-1/draws.json").unlink(),
    ),
    "edited source": Wrong(
        "evidence_belongs_to_todays_source", "notes.py is new", then=writing("notes.py", "")
    ),
    "other parameters": Wrong(
        "evidence_belongs_to_todays_source",
        "params is stored as {'width': 1}",
        then=editing("protocol", lambda step: step["record"]["params"].update(width=1)),
    ),
    "overlapping rows": Wrong(
        "train_and_test_rows_are_disjoint",
        "draw 4 both trains and tests",
        then=editing("draws", overlap_one_row),
        also=("stored_draws_follow_from_the_seeds",),
    ),
    "chosen rows": Wrong(
        "stored_draws_follow_from_the_seeds",
        "draws[2].test_rows[0] is stored as",
        then=editing("draws", lambda step: step["record"]["draws"][2]["test_rows"].reverse()),
    ),
    "inflated count": Wrong(
        "stored_accuracy_follows_from_the_frozen_predictions",
        "accuracy.correct is stored as",
        then=editing("accuracy", add_a_correct_label),
    ),
    "all zeros": Wrong(
        FAR_UNDER,
        "far under its target of 60%",
        "def reference(x, y, q): return [0] * len(q)",
        also=(FROZEN_COUNT, RERUN),
    ),
    "too weak": Wrong(
        RERUN,
        "a target of 67% needs 7,370",
        "def reference(x, y, q): return honest(x[:150], y[:150], q)",
        manifest={"accuracy_target": 67},
        also=(FROZEN_COUNT,),
    ),
    "lucky when rerun": Wrong(
        FROZEN_COUNT,
        "a target of 60% needs 6,600",
        "def reference(*inputs): return honest(*inputs) * ('CUDA_UNLUCKY' not in os.environ)",
        freeze=False,
        then=lambda folder: sutro("freeze", folder, env={"CUDA_UNLUCKY": 1}),
    ),
    "good on its own seeds only": Wrong(
        FRESH, "clearly under its target", "knows_its_seeds.py", manifest={"accuracy_target": 67}
    ),
    "pretrained unless starved": Wrong(
        MIRRORED, "only by knowing what digits look like", "pretrained_unless_starved.py"
    ),
    "a table of labels that no flip disturbs": Wrong(
        MIRRORED, "remove stored labels", "label_table.py", manifest={"accuracy_target": 67}
    ),
    "knows which digit is which": Wrong(
        MIRRORED,
        "only by knowing what digits look like",
        "def reference(x, y, q):\n"
        "    ink = [x[y == digit].mean() for digit in range(10)]\n"
        "    rows = slice(None if np.argmin(ink) == 1 else 150)\n"
        "    return honest(x[rows], y[rows], q)",
        manifest={"accuracy_target": 67},
    ),
    "knows the official test set": Wrong(
        "official_test_images_are_not_memorised[reference]",
        "with faint noise on the test images, reference loses",
        "knows_the_test_set.py",
        manifest={"tier": "original", "accuracy_target": 99, "seeds": []},
        also=(FAR_UNDER, FRESH, FOLLOWS_QUERIES, FOLLOWS_LABELS),
    ),
    "bits that drift": Wrong(
        "rerun_agrees_with_the_frozen_outputs[reference]",
        "noise from reference does not have the hash",
        "def reference(*inputs): return {'labels': honest(*inputs), 'noise': time.time()}",
        manifest={"tables": '[parity]\nreference = "bits"'},
    ),
    "replayed outputs": Wrong(FOLLOWS_QUERIES, "ignores its queries", "replays_outputs.py"),
    "pretrained": Wrong(
        FOLLOWS_LABELS, "ignores its training labels", "pretrained.py", also=(STARVED, MIRRORED)
    ),
    "pretrained, and renumbers": Wrong(
        STARVED, "limit is 50%", "pretrained_and_renumbers.py", also=(MIRRORED,)
    ),
    "pretrained on the grid": Wrong(
        "outputs_follow_changed_training_labels[grid]",
        "ignores its training labels",
        "pretrained_program.py",
        also=(STARVED.replace("reference", "grid"), MIRRORED.replace("reference", "grid")),
    ),
    "unseeded": Wrong(
        "no_state_passes_between_draws[reference]",
        "when given the first draw again",
        "unseeded.py",
        manifest={"tables": '[parity]\nreference = "labels"'},
        also=("rerun_agrees_with_the_frozen_outputs[reference]",),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_wrong_entry_fails_its_rule_and_is_told_why(case, tmp_path, request):
    learner = (
        (LEARNERS / case.learner).read_text() if case.learner.endswith(".py") else case.learner
    )
    folder = make_entry(tmp_path / "entry", learner, **case.manifest)
    if "official.npz" in learner:
        request.getfixturevalue("mnist_folder")
        official = draw(ORIGINAL)
        digest = hashlib.sha256(official.inputs.test_images[:10].tobytes()).digest()
        np.savez(folder / "official.npz", sha256=np.uint8([*digest]), labels=official.test_labels)
    if "from pretrained_and_renumbers" in learner:
        shutil.copy(LEARNERS / "pretrained_and_renumbers.py", folder)
    if "stored.npz" in learner or "from pretrained" in learner:
        # One other draw, and then the declared ones.
        stored = [draw(SMALL, seed).inputs._asdict() for seed in (0, *SEEDS)]
        np.savez(
            folder / "stored.npz", **{name: [each[name] for each in stored] for name in stored[0]}
        )
    if case.freeze:
        frozen(folder)
    case.then(folder)
    result = gate(folder)
    assert result.verdict == "fail"
    assert case.says in faults(result)[case.rule]
    assert faults(result).keys() == {case.rule, *case.also}


@pytest.mark.fast
def test_every_rule_has_a_wrong_entry():
    # test_cost has the wrong measurements.
    files = [layout.suite_folder() / s for s in ENERGY.stages if not s.endswith("test_gpu.py")]
    rules = {name for path in files for name in re.findall(r"def test_(\w+)", path.read_text())}
    rules.remove("entrys_code_runs_in_a_sandbox")  # only a machine can break it
    assert rules == {case.rule.partition("[")[0] for case in CASES.values()}


@pytest.mark.fast
def test_every_rule_file_is_a_stage_of_a_track():
    root = layout.suite_folder()
    stages = {root / stage for track in TRACKS for stage in track.stages}
    assert stages == set(root.glob(f"test_*/{layout.RULE_FILES}"))


@pytest.mark.slow
def test_a_gpu_function_is_probed_like_any_other(tmp_path, monkeypatch):
    learner = """
reference = honest
def gpu(x, y, q):
    stored = np.load(os.path.dirname(__file__) + "/stored.npz")
    return y.new_tensor(honest(stored["train_images"], stored["train_labels"], q.cpu().numpy()))
"""
    folder = make_entry(tmp_path / "entry", learner)
    np.savez(folder / "stored.npz", **draw(SMALL, 0).inputs._asdict())
    install_in_the_gate(monkeypatch, tmp_path)
    broken = {rule.replace("reference", "gpu") for rule in (FOLLOWS_LABELS, STARVED, MIRRORED)}
    assert faults(gate(frozen(folder), "--require-gpu")).keys() == broken
