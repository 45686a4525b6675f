"""What stored measurements amount to, and the gate's verdict on sound and unsound ones."""

import json
import shutil
from pathlib import Path
from unittest import mock

import pytest
from msgspec.structs import replace

from sutro_check.energy import claims, staleness, store
from sutro_check.energy.readings import Code
from sutro_check.errors import InputError
from sutro_check.evidence import steps
from sutro_check.evidence.records import Protocol
from sutro_check.judge import gate
from sutro_check.judge.result import Gpu
from sutro_check.run import card
from sutro_check.run.limits import Allowance
from sutro_check.submission import source
from sutro_check.submission.folder import load
from sutro_check.submission.new import create
from sutro_check.testing.entries import faults, frozen, suite

pytest.importorskip("pynvml")

from sutro_check.testing.simulated import entry, machine
from sutro_check.testing.simulated.board import A100, H100, H200, SimulatedBoard

STORED = "gpu_figures_follow_from_the_stored_readings"
REMEASURED = "gpu_figures_hold_when_measured_here[gpu]"

COMPILING = """
def fit(x):
    pass

def gpu_setup(tier, variance_floor, usual=gpu_setup):
    import triton

    source = triton.compiler.ASTSource(triton.jit(fit), {"x": "*fp32"})
    triton.compile(source, triton.backends.compiler.GPUTarget("cuda", 80, 32))
    return usual(tier, variance_floor)
"""


def add(folder, task_s=0.1, changes=None, plan="standard", **board):
    """Store a simulated measurement of the folder's source."""
    measurement = SimulatedBoard(**board).measurement(task_s, plan)
    changes = {"source_sha256": load(folder).source_sha256, **(changes or {})}
    return folder / store.add(folder, store.read(folder), replace(measurement, **changes)).name


def claimed(folder):
    return claims.of(store.read(folder), load(folder))


@pytest.fixture
def mine(tmp_path):
    create(tmp_path / "mine")
    return tmp_path / "mine"


@pytest.mark.fast
def test_measuring_again_joins_the_mean_and_cannot_replace_it(mine):
    for settings in ({"task_w": 110}, {"scale": 0.5}, {"task_w": 90}):
        add(mine, **settings)
    [claim] = claimed(mine)
    assert (claim.status, claim.energy_mj) == ("valid", pytest.approx(10_000, rel=0.01))
    assert claim.details["Measurements"] == "2 valid, 1 invalid, 0 stale"
    assert "6 trials" in claim.details["Energy above idle"]


@pytest.mark.fast
def test_wrong_outputs_even_once_leave_that_source_no_figure(mine):
    add(mine, changes={"wrong_outputs": ["a race"], "timing": None})
    add(mine)
    assert [(c.status, c.reason, c.energy_mj) for c in claimed(mine)] == [
        ("invalid", "a race", None)
    ]
    (mine / "fix.py").touch()
    add(mine)
    assert claimed(mine)[0].details["Measurements"] == "1 valid, 0 invalid, 2 stale"


@pytest.mark.fast
def test_a_measurement_whose_hash_took_in_an_editors_backup_is_still_current(mine):
    listed = load(mine).file_hashes | {"learner.py~": "0" * 64}
    protocol = replace(Protocol.of(load(mine)), source_sha256=listed)
    steps.write(mine, "evidence/attempt-1/protocol.json", protocol, None)
    add(mine, changes={"source_sha256": source.one_hash(listed)})
    assert claimed(mine)[0].status == "valid"
    (mine / "fix.py").touch()
    assert claimed(mine)[0].status == "stale"


@pytest.mark.fast
def test_kinds_of_card_are_never_mixed_and_a_valid_a100_leads(mine):
    add(mine, name=H200, task_w=100)
    add(mine, name=H100, task_w=200)
    add(mine, scale=0.5)
    assert [claim.card for claim in claimed(mine)] == [H100, H200, A100]
    add(mine, task_w=300)
    add(mine, name=H200, task_w=100)
    found = {claim.card: round(claim.energy_mj, -3) for claim in claimed(mine)}
    assert list(found.items()) == [(A100, 30_000), (H200, 10_000), (H100, 20_000)]


@pytest.mark.fast
def test_the_reports_schedule_is_never_ranked_and_cannot_lower_the_standard_figure(mine):
    add(mine, plan="report", task_w=90)
    [claim] = claimed(mine)
    assert (claim.status, claim.energy_mj) == ("unranked", pytest.approx(9_000, rel=0.01))
    add(mine, task_w=100)
    add(mine, plan="report", task_w=90)
    [claim] = claimed(mine)
    assert (claim.energy_mj, claim.details["Schedule"]) == (
        pytest.approx(10_000, rel=0.01),
        "standard",
    )


@pytest.mark.fast
@pytest.mark.parametrize("module", ["kernels.launcher", "reference.qda.params", "tiers"])
def test_a_measurement_is_stale_once_a_module_that_it_ran_changes(mine, monkeypatch, module):
    hashes, ran = staleness.library_hashes(), f"sutro_check.{module}"
    code = replace(SimulatedBoard().measurement().code, kernel_sha256={ran: hashes[ran]})
    add(mine, changes={"code": code})
    monkeypatch.setitem(hashes, "sutro_check.kernels.compiler", "changed, but it did not run")
    assert claimed(mine)[0].status == "valid"
    monkeypatch.setitem(hashes, ran, "changed")
    [claim] = claimed(mine)
    assert claim.status == "stale"
    assert claim.reason.startswith(f"{ran} has changed")


def compiled_to(*digests, stripped=True):
    """Changes for `add`: one Triton kernel, in a variant for each digest."""
    ptx = {f"{index}:fit.ptx": digest for index, digest in enumerate(digests)}
    return {"code": Code("12.8", {}, ptx, 0, stripped)}


@pytest.mark.fast
@pytest.mark.parametrize(
    ("earlier", "counts"),
    [
        (compiled_to("b", "a"), "2 valid, 0 invalid, 0 stale"),
        (compiled_to("a"), "2 valid, 0 invalid, 0 stale"),  # an autotuner had its choice cached
        (compiled_to("a", "c"), "1 valid, 0 invalid, 1 stale"),
        (compiled_to("c", stripped=False), "2 valid, 0 invalid, 0 stale"),  # not comparable
    ],
)
def test_measurements_of_different_ptx_are_not_pooled(mine, earlier, counts):
    add(mine, changes=earlier)
    add(mine, changes=compiled_to("a", "b"))
    assert claimed(mine)[0].details["Measurements"] == counts


@pytest.mark.fast
@pytest.mark.parametrize(("name", "status"), [(A100, "valid"), (H100, "stale")])
def test_a_file_from_version_0_1_opens_and_gives_the_same_figure(mine, name, status):
    """That version wrote the file beside this one, of a simulated card, and read 2504.050 mJ."""
    text = Path(__file__).with_name("measured_by_0.1.json").read_text()
    file = mine / store.file_name(1)
    file.parent.mkdir(parents=True)
    file.write_text(text.replace(A100, name).replace("SOURCE", load(mine).source_sha256))
    [claim] = claimed(mine)
    assert (claim.status, claim.energy_mj) == (status, pytest.approx(2504.050, abs=1e-3))


@pytest.mark.fast
@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda file: file.unlink(), "1.json is missing"),
        (lambda file: file.rename(file.with_name("best.json")), "1.json is missing"),
        (lambda file: file.write_text("{"), "can't be read as evidence"),
        (lambda file: file.with_name("2.json").replace(file), "follows a step that is missing"),
        (lambda file: file.write_text(file.read_text().replace("580.", "590.")), "the hash"),
    ],
)
def test_a_measurement_cannot_be_dropped_or_edited_unnoticed(mine, damage, words):
    first = add(mine)
    add(mine)
    damage(first)
    with pytest.raises(InputError, match=words):
        store.read(mine)


@pytest.mark.fast
@pytest.mark.parametrize(
    ("time_ms", "energy_mj", "words"),
    [(75, 750, None), (900, 9000, None), (100, 749, "749 mJ"), (74, 1000, "26% under the 100 ms")],
)
def test_a_claim_may_be_at_most_a_quarter_under_the_gates_reading(time_ms, energy_mj, words):
    own = Gpu(A100, "valid", time_ms=100, energy_mj=1000)
    problem = claims.overclaim(replace(own, time_ms=time_ms, energy_mj=energy_mj), own)
    assert words in problem if words else problem is None


@pytest.fixture(scope="module")
def copy_of(tmp_path_factory):
    """Makes copies of one entry that has a `gpu` function."""
    scratch = tmp_path_factory.mktemp("entries")
    original = entry.write(scratch / "original")
    return lambda name: shutil.copytree(original, scratch / name)


def gated(*folders, rules="gpu_figures"):
    """By default only the rules about figures run, as the others take most of a gate's time."""
    with mock.patch.object(
        gate, "_pytest", lambda *words, whole=gate._pytest: [*whole(*words), "-k", rules]
    ):
        return [(each.result, faults(each.result)) for each in gate.judge(folders, Allowance())]


def outcome(result, rule_id):
    [rule] = [rule for rule in result.rules if rule.id == rule_id]
    return rule.outcome


@pytest.mark.slow
@pytest.mark.skipif(not card.why_no_card(), reason="it is about a machine with no card")
def test_without_a_card_only_damaged_readings_fail_an_entry(copy_of, mine):
    sound, invalid, stale, damaged = map(copy_of, ("sound", "invalid", "stale", "damaged"))
    add(sound)
    add(sound, name=H100, task_w=200)
    add(invalid, scale=0.5)
    add(stale, changes={"source_sha256": "of an earlier source"})
    document = json.loads((file := add(damaged)).read_text())
    del document["record"]["timing"]["trials"]["timed"][1]
    file.write_text(json.dumps(document))
    add(mine)  # which has no gpu()

    *passing, (damaged, its_faults), (_, my_faults) = gated(sound, invalid, stale, damaged, mine)
    assert [(found, r.gpu.status, r.gpu.remeasured) for r, found in passing] == [
        ({}, status, False) for status in ("valid", "invalid", "stale")
    ]
    assert passing[0][0].gpu.energy_mj == pytest.approx(2500, rel=0.02)
    assert "20,000 mJ" in passing[0][0].gpu.details[f"On {H100}"]
    assert passing[1][0].gpu.energy_mj is None
    assert (damaged.verdict, damaged.gpu, list(its_faults)) == ("fail", None, [STORED])
    assert "has no gpu()" in my_faults[STORED]


@pytest.fixture
def with_a_card(monkeypatch, tmp_path):
    for module in ("torch", "triton"):
        pytest.importorskip(module)
    monkeypatch.setenv("SUTRO_CACHE_DIR", str(tmp_path))  # for a lock on this card alone
    return lambda **board: machine.install_in_the_gate(monkeypatch, tmp_path, **board)


@pytest.mark.slow
def test_on_the_same_kind_of_card_the_gate_confirms_a_claim_or_fails_it(copy_of, with_a_card):
    with_a_card()
    folders = [copy_of(name) for name in ("fair", "too good", "elsewhere")]
    add(folders[0], entry.TASK_S, task_w=22)
    add(folders[1], entry.TASK_S, task_w=17)
    add(folders[2], entry.TASK_S, task_w=17, name=H100)

    (fair, _), (too_good, found), (elsewhere, _) = gated(*folders)
    assert (outcome(fair, REMEASURED), fair.gpu.remeasured) == ("passed", True)
    assert fair.gpu.energy_mj == pytest.approx(1000 * entry.TASK_S * 22, rel=0.02)
    assert (too_good.verdict, too_good.gpu.energy_mj, list(found)) == ("fail", None, [REMEASURED])
    assert "% under the" in found[REMEASURED]
    assert (outcome(elsewhere, REMEASURED), elsewhere.gpu.remeasured) == ("not applicable", False)


@pytest.mark.slow
def test_a_figure_is_stale_if_its_kernel_compiles_to_other_ptx_here(tmp_path, with_a_card):
    """The claim is too good as well, but it is about other code, so that is no fail."""
    with_a_card()
    folder = entry.write(tmp_path / "entry")
    with (folder / "learner.py").open("a") as learner:
        learner.write(COMPILING)
    add(folder, entry.TASK_S, compiled_to("another hash"), task_w=17)
    [(result, found)] = gated(frozen(folder), rules="")
    assert (result.verdict, found, result.gpu.status) == ("pass", {}, "stale")
    assert "the kernel fit compiles to other PTX here" in result.gpu.reason


def gpu_rules(*options):
    return suite("test_cost/rules/test_gpu.py", "-m", "gpu", "-rs", *options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "board", "words"),
    [
        # A faulty card here says nothing of the claim, which stays unconfirmed.
        (
            "",
            {"sensor_scale": 0.5},
            ["1 failed, 1 skipped", "own measurement is invalid: the sensor"],
        ),
        ("remembers", {}, ["2 failed", f"on this {A100}, a task takes"]),
    ],
)
def test_pytest_measures_and_blames_the_card_or_the_learner(
    tmp_path, with_a_card, fault, board, words
):
    with_a_card(fault=fault, **board)
    folder = entry.write(tmp_path / "entry")
    add(folder, entry.TASK_S)
    run = gpu_rules(f"--submission={folder}")
    assert (run.returncode, [w for w in words if w not in run.stdout]) == (1, []), run.stdout


@pytest.mark.slow
def test_a_run_over_several_entries_measures_only_the_first(tmp_path, with_a_card):
    with_a_card()
    folders = {name: entry.write(tmp_path / name) for name in ("one", "two")}
    (tmp_path / "two_entries.py").write_text(
        "from pathlib import PosixPath\nfrom sutro_check.base import layout\n"
        f"layout.shipped_entries = lambda: {folders!r}\n"
    )
    run = gpu_rules("-p", "two_entries", "-k", "passes_its_checks")
    assert run.stdout.count("Energy above idle") == 1
    assert "a run measures one entry" in run.stdout
    assert (run.returncode, "1 passed, 1 skipped" in run.stdout) == (0, True), run.stdout


@pytest.mark.slow
def test_a_gpu_run_that_measured_no_energy_does_not_exit_with_0(tmp_path, with_a_card):
    with_a_card(mig=True)
    folder = entry.write(tmp_path / "entry")
    (tmp_path / "one_entry.py").write_text(
        "from pathlib import PosixPath\nfrom sutro_check.base import layout\n"
        f"layout.shipped_entries = lambda: { {'entry': folder}!r}\n"
    )
    run = gpu_rules("-p", "one_entry")
    assert (run.returncode, "failed" in run.stdout) == (1, False), run.stdout
    assert "no energy was measured: the card is split by MIG" in run.stdout


@pytest.mark.slow
def test_gpu_tests_collect_without_the_dev_extra_and_the_rules_come_first(tmp_path, monkeypatch):
    """Any other GPU test opens CUDA in the judge, which would spoil a rule's measurement."""
    (tmp_path / "no_dev.py").write_text(
        "import sys\nsys.modules.update(dict.fromkeys(['build', 'mypy', 'sklearn', 'yaml']))\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    listed = suite("-p", "no_dev", "-m", "gpu", "--collect-only", "-q")
    assert listed.returncode == 0, listed.stdout
    is_rule = ["/rules/" in line for line in listed.stdout.splitlines() if "::" in line]
    assert set(is_rule) == {True, False}
    assert is_rule == sorted(is_rule, reverse=True)


@pytest.mark.slow
def test_a_gpu_test_that_a_gpu_run_would_not_collect_stops_every_other_run(tmp_path):
    (hidden := tmp_path / "test_hidden.py").write_text(
        "import pytest\n@getattr(pytest.mark, 'gpu')\ndef test_it(): pass\n"
    )
    run = suite("-c", "pytest.ini", "-m", "not gpu", str(hidden))
    assert (run.returncode, "would miss" in run.stderr) == (4, True), run.stdout
