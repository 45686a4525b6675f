"""The commands, as users call them."""

import json
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from sutro_check.base import layout
from sutro_check.data.draws import draw
from sutro_check.testing.entries import (
    SEEDS,
    faults,
    frozen,
    gate,
    make_entry,
    snapshot,
    suite,
    sutro,
    without_torch,
)
from sutro_check.tiers import SMALL

pytestmark = pytest.mark.slow


def mlp_entry(folder, **changes):
    assert sutro("new", folder, "--from", "h32-mlp").returncode == 0
    text = (folder / "submission.toml").read_text()
    for key, value in {"seeds": SEEDS, **changes}.items():
        text = re.sub(rf"(?m)^{key} = .*", f"{key} = {json.dumps(value)}", text)
    (folder / "submission.toml").write_text(text)
    return folder


def gate_with_one_gpu_run(folder):
    """A whole gate of an emulated kernel is slow, so `gpu` has only the quick rules."""
    done = suite("-m", "fast", "-k", "gpu", f"--submission={folder}")
    assert done.returncode == 0, done.stdout
    learner, manifest = folder / "learner.py", folder / "submission.toml"
    learner.write_text(f"{learner.read_text()}\ndel gpu\n")
    manifest.write_text(manifest.read_text().replace('gpu = "bits"', ""))
    return gate(frozen(folder))


def test_the_gate_prints_the_h32_figures_and_writes_each_view(tmp_path, tmp_path_factory):
    """Its `gpu` is left out, as the entry's own rules run that."""
    env = without_torch(tmp_path_factory.mktemp("hook"))
    views = ("--json", "a.json", "--junit", "a.xml", "--summary", "a.md")
    done = sutro("gate", "h32-mlp", *views, cwd=tmp_path, env=env)
    assert done.returncode == 0, done.stdout
    for figure in ("7,375 / 11,000", "242,990,182,992 fJ", "3,073,508,456 cycles"):
        assert figure in done.stdout
        assert figure in (tmp_path / "a.md").read_text()
    assert len(re.findall(r"202612\d\d +\d+ / 1,000", done.stdout)) == 11
    assert "grid on the declared draws" in done.stderr
    [result] = json.loads((tmp_path / "a.json").read_text())
    assert result["implementations"]["grid"]["arrays_compared"] == [
        "b1",
        "b2",
        "labels",
        "w1",
        "w2",
    ]
    ran = [found for found in result["implementations"].values() if found["accuracy"]]
    assert [(found["observed"], found["accuracy"]["correct"]) for found in ran] == [
        ("bits", 7_375)
    ] * 2
    assert len(ElementTree.parse(tmp_path / "a.xml").findall(".//testcase")) == len(result["rules"])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.json", "a.md", "a.xml"]


def test_another_mlp_needs_only_other_params(tmp_path):
    changes = {"width": 21, "epochs": 200, "batch": 8, "learning_rate": 0.1}
    result = gate_with_one_gpu_run(mlp_entry(tmp_path / "mlp", **changes))
    assert (result.verdict, result.implementations["grid"].observed) == ("pass", "bits")


def test_an_illegal_param_gets_one_line(tmp_path):
    done = sutro("freeze", mlp_entry(tmp_path / "mlp", batch=7))
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].endswith(
        "batch must divide the 1,000 training rows, and 7 does not"
    )
    assert "Traceback" not in done.stderr


def test_the_mlp_runs_on_the_medium_tier_by_its_manifest_alone(mnist_folder, tmp_path):
    changes = {"tier": "medium", "accuracy_target": 88, "epochs": 4, "learning_rate": 0.1}
    result = gate_with_one_gpu_run(mlp_entry(tmp_path / "mlp", **changes))
    assert faults(result) == {}
    assert (result.accuracy.total, result.implementations["grid"].observed) == (110_000, "bits")


def test_the_original_tier_works_end_to_end(mnist_folder, tmp_path):
    nearest_mean = """
def reference(x, y, q):
    means = np.stack([x[y == digit].mean(axis=0).ravel() for digit in range(10)])
    return np.argmax(q.reshape(len(q), -1) @ means.T - (means**2).sum(axis=1) / 2, axis=1)
"""
    entry = make_entry(tmp_path / "e", nearest_mean, tier="original", accuracy_target=99, seeds=[])
    result = gate(frozen(entry), "--seeds-from", "no matter")
    assert faults(result).keys() == {
        "learner_is_not_far_under_its_target[reference]",
        "frozen_predictions_meet_the_target",
        "rerun_meets_the_target[reference]",
    }
    assert result.accuracy.total == 10_000
    assert 8_000 < result.accuracy.correct < 8_400


def test_pilot_gives_the_margin_and_the_chance_and_avoids_the_declared_seeds(tmp_path):
    declared = [draw(SMALL, seed).train_labels[:20].tolist() for seed in range(1, 12)]
    learner = f"""
def reference(x, y, q):
    assert y[:20].tolist() not in {declared}
    return honest(x, y, q)
"""
    entry = make_entry(tmp_path / "entry", learner, seeds=[*range(1, 12)])
    before = snapshot(entry)
    done = sutro("pilot", entry, "--draws", 13)
    assert "on 13 pilot draws" in done.stdout, done.stderr
    assert re.search(r"60% \(declared\) +\+\d+\.\d\d pp +over 99%", done.stdout)
    assert snapshot(entry) == before


@pytest.mark.parametrize(
    ("body", "code"), [("raise ValueError('not_yet')", 1), ("import not_yet", 3)]
)
def test_pilot_shows_the_references_accuracy_before_a_later_error(body, code, tmp_path):
    entry = make_entry(tmp_path, f"reference = honest\ndef grid(tier): {body}")
    done = sutro("pilot", entry, "--draws", 2)
    assert "on 2 pilot draws" in done.stdout
    assert (done.returncode, "not_yet" in done.stderr) == (code, True)


def test_pilot_names_the_setting_that_fails_and_prices_the_others(tmp_path):
    learner = """
def reference(x, y, q, rows):
    return y[: len(q)]

def grid(tier, rows):
    from sutro_check.gridmodel import trace
    return trace(lambda x, y, q: y[:rows], tier)
"""
    entry = make_entry(tmp_path, learner, "[params]\nrows = 1000")
    done = sutro("pilot", entry, "--draws", 1, "--set", "rows=5,1000")
    assert re.search(r"rows=1000 .* fJ", done.stdout), done.stderr
    assert re.findall("With rows=(.*), an implementation could not run", done.stdout) == ["5"]
    assert "grid() failed" in done.stderr


@pytest.mark.parametrize("command", ["pilot", "freeze"])
def test_a_claim_for_a_missing_implementation_is_refused_before_it_costs_an_attempt(
    command, tmp_path
):
    done = sutro(command, make_entry(tmp_path, tables='[parity]\ngpu = "bits"'))
    assert (done.returncode, "makes a claim for gpu" in done.stderr) == (2, True)
    assert not list(tmp_path.glob("evidence/*/*"))


@pytest.mark.parametrize("state", ["never frozen", "changed since"])
def test_the_gate_runs_only_frozen_source_on_the_declared_draws(state, tmp_path):
    entry = make_entry(tmp_path / "entry")
    if state == "changed since":
        make_entry(frozen(entry), "reference = honest  # edited")
    result = gate(entry)
    assert (result.verdict, len(faults(result))) == ("fail", 1)
    assert result.accuracy is result.implementations["reference"].accuracy is None


def test_a_selection_of_rules_is_no_success_when_a_rule_left_out_would_fail(tmp_path):
    entry = frozen(make_entry(tmp_path, "def reference(x, y, q): return y"))
    done = suite("-k", "mirrored", f"--submission={entry}")
    assert (done.returncode, "blocked: see rerun_meets" in done.stdout) == (1, True)
    done = suite("-k", "rerun_meets", f"--submission={make_entry(entry)}")
    assert (done.returncode, "learner.py has changed" in done.stdout) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gate", "nowhere"], "not a folder, nor a shipped entry"),
        (["gate", "."], "has no submission.toml"),
        (["gate", "entry", "--seeds-from", ""], "--seeds-from is empty"),
        (["gate", "entry", "--time-limit", "0"], "more than 0"),
        (["gate", "entry", "--json", "entry/a.json"], "outside the entry's folder"),
        (["freeze", "qda"], "is a shipped entry"),
        (["new", "entry"], "not an empty folder"),
        (["new", "other", "--from", "h32"], "h32-mlp"),
        (["pilot", "entry", "--set", "width"], "--set takes NAME=VALUE"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_bad_usage_exits_with_2_and_changes_nothing(arguments, message, tmp_path):
    before = snapshot(make_entry(tmp_path / "entry").parent)
    done = sutro(*arguments, cwd=tmp_path)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert snapshot(tmp_path) == before


def test_the_quick_check_needs_no_evidence_and_runs_only_rules(tmp_path):
    done = suite("-v", "-m", "fast", f"--submission={make_entry(tmp_path)}")
    assert done.returncode == 0, done.stdout
    files = set(re.findall(r"(\w+)\.py::", done.stdout))
    assert files == {"test_entry", "test_grid", "test_pilot"}


def test_neither_optimised_python_nor_an_ascii_terminal_changes_a_verdict(tmp_path):
    entry = frozen(make_entry(tmp_path / "e", "def reference(x, y, q): return [0] * len(q)"))
    env = {"PYTHONOPTIMIZE": 1, "PYTHONIOENCODING": "ascii"}
    assert "rerun_meets_the_target[reference]" in faults(gate(entry, env=env))
    assert re.search("Verdict +fail", sutro("gate", entry, env=env).stdout)


def test_help_imports_nothing_heavy():
    script = "import sys, sutro_check.cli; sutro_check.cli.build(); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"matplotlib", "numba", "numpy", "pytest", "torch", "triton"} & {*imported}


def test_a_clone_without_links_is_told_so(tmp_path):
    ignore = shutil.ignore_patterns("reference", "kernels", "gridmodel", "suite")
    shutil.copytree(
        layout.suite_folder() / "src/sutro_check", tmp_path / "sutro_check", ignore=ignore
    )
    done = sutro("--help", env={"PYTHONPATH": tmp_path})
    assert (done.returncode, "core.symlinks=true" in done.stderr) == (3, True)
