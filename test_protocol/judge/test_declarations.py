"""What a manifest can declare: a sampler, a tape order, pretraining and a parity claim."""

import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pytest

from sutro_check.data.draws import draw
from sutro_check.evidence import chain
from sutro_check.testing.entries import SEEDS, faults, forge, frozen, gate, make_entry, sutro
from sutro_check.tiers import SMALL

pytestmark = pytest.mark.slow

# The nearest class mean gets about 50%, which is enough to tell a working program from chance.
NEAREST_MEAN = """
from sutro_check import gridmodel
from sutro_check.gridmodel import Builder, Raw

def reference(x, y, q):
    sums, counts = np.zeros((10, 9), "f"), np.zeros(10, "f")
    np.add.at(sums, y, x.reshape(-1, 9))
    np.add.at(counts, y, 1)
    means, distances = sums / counts[:, None], np.zeros((1000, 10), "f")
    for i in range(9):
        distances += (q.reshape(-1, 1, 9)[..., i] - means[:, i]) ** 2
    return {"labels": distances.argmin(1), "means": means, "distances": distances}

def program(order=("train_images", "train_labels", "test_images"), pixels=9, spare=1):
    p = Builder()
    t, flag, best, label = map(p.region, ["t", "flag", "best", "label"])
    means, counts = p.fill(p.region("means", 10, 9), 0.0), p.fill(p.region("counts", 10), 0.0)
    shapes = {"train_images": (1000, 9), "train_labels": (1000,), "test_images": (1000, 9)}
    x, y, q = arrays = [p.region(name, *shape) for name, shape in shapes.items()]
    distances = p.region("distances", 1000, 10)
    p.region("spare", spare)
    for name in order:
        for word in p.each(arrays[list(shapes).index(name)]):
            p.recv(word)
    for c in range(10):
        for row in p.loop(1000):
            p.cmp(flag, y[row], Raw(c), "eq")
            p.add(counts[c], counts[c], p.select(t, flag, 1.0, 0.0))
            for i in p.loop(pixels):
                p.add(means[c, i], means[c, i], p.select(t, flag, x[row, i], 0.0))
        for i in p.loop(9):
            p.div(means[c, i], means[c, i], counts[c])  # the mean
    for row in p.loop(1000):
        p.set(best, np.inf)
        p.set(label, Raw(0))
        for c in range(10):
            p.set(flag, 0.0)
            for i in p.loop(9):
                p.sub(t, q[row, i], means[c, i])
                p.add(flag, flag, p.mul(t, t, t))
            p.copy(distances[row, c], flag)
            p.cmp(t, flag, best)
            p.select(best, t, flag, best)
            p.select(label, t, Raw(c), label)
        p.send(label)
    return p.build()
"""
LABELS_LAST = ["train_images", "test_images", "train_labels"]
BITS = '[parity]\ngrid = "bits"'
AGREES = "implementations_agree_on_a_pilot_draw[grid]"


def nearest_mean(folder, grid, **keys):
    return make_entry(folder, f"{NEAREST_MEAN}\ndef grid(tier): return {grid}", BITS, **keys)


def outcome(result, rule_id):
    return next(rule.outcome for rule in result.rules if rule.id == rule_id)


def test_the_spawned_sampler_picks_the_declared_rows(tmp_path):
    folder = frozen(make_entry(tmp_path / "entry", sampler="spawned"))
    stored = chain.read(folder)[0].record("draws").draws[0]
    spawned = draw(dataclasses.replace(SMALL, sampler="spawned"), SEEDS[0])
    assert (
        stored.train_rows
        == spawned.train_rows.tolist()
        != draw(SMALL, SEEDS[0]).train_rows.tolist()
    )
    assert gate(folder).verdict == "pass"


def test_a_program_at_chance_is_told_its_tape_order_and_accused_of_nothing(tmp_path):
    grid = f"program({LABELS_LAST})"
    found = faults(gate(frozen(nearest_mean(tmp_path / "entry", grid))))
    about_the_program = [rule for rule in found if rule.endswith("[grid]")]
    advice = 'tape_order = ["train_images", "test_images", "train_labels"]'
    assert advice in found[about_the_program[0]]
    assert not any("follow" in rule or "starved" in rule for rule in found)
    assert advice in sutro("pilot", tmp_path / "entry", "--draws", 2).stdout
    declared = gate(nearest_mean(tmp_path / "declared", grid, tape_order=LABELS_LAST))
    assert outcome(declared, AGREES) == "passed"


def test_a_broken_program_is_shown_its_own_accuracy_and_the_line_to_look_at(tmp_path):
    folder = nearest_mean(tmp_path / "entry", "program(pixels=2)")
    source = (folder / "learner.py").read_text().splitlines()
    line = 1 + next(n for n, text in enumerate(source) if text.endswith("# the mean"))
    for said in (sutro("pilot", folder, "--draws", 2).stdout, faults(gate(folder))[AGREES]):
        assert "means, distances and labels differ" in said
        assert f"last written at learner.py:{line}" in said
        assert ("so it has a bug" in said, "change its claim" in said) == (True, False)


@pytest.mark.parametrize(
    ("grid", "says"),
    [
        ("gridmodel.tune(program())", "distances was dropped by `tune`"),
        ("gridmodel.tune(program(), keep=['means', 'distances'])", None),
    ],
    ids=["dropped", "kept"],
)
def test_a_bits_claim_does_not_shrink_when_tuning_drops_an_array(grid, says, tmp_path):
    result = gate(nearest_mean(tmp_path / "entry", grid))
    assert outcome(result, AGREES) == ("failed" if says else "passed")
    assert not says or says in faults(result)[AGREES]


def test_a_bits_claim_must_cover_more_than_the_labels(tmp_path):
    folder = nearest_mean(tmp_path / "entry", "program()")
    learner = (folder / "learner.py").read_text()
    (folder / "learner.py").write_text(learner.replace('": means, "distances"', 's": means, "d"'))
    assert "only the labels can be compared" in faults(gate(folder))[AGREES]


def test_a_program_is_judged_if_one_run_of_it_fits_the_memory_limit(tmp_path):
    folder = nearest_mean(tmp_path / "entry", "program(spare=5_000_000)")
    result = gate(frozen(folder), "--memory-limit", 0.4)  # all its runs together would take more
    assert outcome(result, AGREES) == "passed"
    assert result.implementations["grid"].accuracy.total == 11_000


def test_an_entry_that_declares_its_pretraining_passes(tmp_path):
    learner = (Path(__file__).with_name("known_wrong") / "pretrained.py").read_text()
    folder = make_entry(tmp_path / "entry", learner, pretrained=True)
    np.savez(folder / "stored.npz", **{k: [v] for k, v in draw(SMALL, 0).inputs._asdict().items()})
    result = gate(frozen(folder))
    assert (result.verdict, result.pretrained) == ("pass", True)


def test_evidence_that_lists_an_editors_backup_still_belongs_to_the_source(tmp_path):
    folder = frozen(make_entry(tmp_path / "entry"))
    shutil.copy(folder / "learner.py", folder / "learner.py~")
    listed = {"learner.py~": "0" * 64, "Thumbs.db": "0" * 64}
    forge(folder, "protocol", lambda step: step["record"]["source_sha256"].update(listed))
    assert gate(folder).verdict == "pass"


def test_seeds_from_a_value_change_the_fresh_draws_and_repeat(tmp_path):
    folder = frozen(make_entry(tmp_path / "entry"))
    results = [gate(folder, "--seeds-from", value) for value in ("a", "b", "a")]
    first, other, again = (result.implementations["reference"] for result in results)
    assert first == again
    assert first.fresh_accuracy != other.fresh_accuracy
    assert first.starved_percent != other.starved_percent


def test_pilot_shows_several_settings_on_the_same_draws(tmp_path):
    learner = "def reference(x, y, q, rows, unused=0): return honest(x[:rows], y[:rows], q)"
    folder = make_entry(tmp_path / "entry", learner, "[params]\nrows = 1")
    done = sutro("pilot", folder, "--draws", 4, "--set", "rows=1000,150", "--set", "unused=0,1")
    rows = {line.split("  ")[0]: line for line in done.stdout.splitlines()}
    assert "+0.00 ± 0.00 pp" in rows["rows=1000 unused=1"]
    assert " -" in rows["rows=150 unused=0"]
