"""Entries that are odd but honest. A gate that failed these would be turning good work away."""

import gzip
import shutil

import pytest

from sutro_check import gridmodel
from sutro_check.evidence import chain
from sutro_check.gridmodel.learners import qda
from sutro_check.testing.entries import faults, frozen, gate, make_entry, snapshot, sutro
from sutro_check.tiers import SMALL

pytestmark = pytest.mark.slow

BITS = '[parity]\nreference = "bits"'
REPEATABLE = {
    "a list": "def reference(*inputs): return honest(*inputs).tolist()",
    "int32": "def reference(*inputs): return honest(*inputs).astype(np.int32)",
    "uint8": "def reference(*inputs): return honest(*inputs).astype(np.uint8)",
    "extra arrays": """
def reference(*inputs):
    return {"labels": honest(*inputs), "loss": 0.5, "nan": np.float32([np.nan]), "none": []}
""",
    "prints": """
def reference(*inputs):
    print("epoch", "x" * 100_000); os.write(1, b"\\xff\\x00"); print("done", file=sys.stderr)
    return honest(*inputs)
""",
    "changes its inputs": """
def reference(x, y, q):
    x *= 2; q *= 2
    labels = honest(x, y, q)
    x[:] = y[:] = q[:] = 0
    return labels
""",
    "state that no draw can see": """
import pathlib, tempfile
calls = []
def reference(*inputs):
    places = [".", os.path.dirname(__file__), tempfile.gettempdir(), pathlib.Path.home()]
    marks = [pathlib.Path(place, "seen") for place in places]
    assert not calls and not any(mark.exists() for mark in marks)
    calls.append([mark.write_text("yes") for mark in marks])
    return honest(*inputs)
""",
    "a pool of processes": """
import multiprocessing
def reference(x, y, q):
    with multiprocessing.Pool(2) as pool:
        return np.concatenate(pool.starmap(honest, [(x, y, half) for half in np.split(q, 2)]))
""",
    "torch": """
import torch
def reference(*inputs):
    return torch.from_numpy(honest(*inputs)) + (torch.ones(9) @ torch.zeros(9)).long()
""",
}
CLAIMING_ACCURACY = {
    "scikit-learn": """
from sklearn.neighbors import KNeighborsClassifier
def reference(x, y, q):
    flat = lambda images: np.sqrt(images.reshape(len(images), -1))
    return KNeighborsClassifier(7).fit(flat(x), y).predict(flat(q))
""",
    "results that depend on the machine": """
def reference(x, y, q):
    return honest(x + np.float32(1e-3) * np.random.default_rng().random(x.shape, "f"), y, q)
""",
}


def assert_passes(folder):
    result = gate(folder)
    assert (result.verdict, faults(result)) == ("pass", {})
    return result


@pytest.mark.parametrize("learner", REPEATABLE.values(), ids=REPEATABLE)
def test_an_unusual_learner_passes_with_its_bits(learner, tmp_path):
    assert_passes(frozen(make_entry(tmp_path / "entry", learner, BITS)))


@pytest.mark.parametrize("learner", CLAIMING_ACCURACY.values(), ids=CLAIMING_ACCURACY)
def test_a_learner_that_claims_only_accuracy_passes(learner, tmp_path):
    assert_passes(frozen(make_entry(tmp_path / "entry", learner)))


def test_new_gives_an_entry_that_passes_in_a_folder_of_any_name(tmp_path):
    folder = tmp_path / 'Zoë\'s "entrée" [v2] 100%'
    assert sutro("new", folder).returncode == 0
    assert assert_passes(frozen(folder)).name == folder.name


def test_a_bare_program_is_an_entry(tmp_path):
    folder, program = make_entry(tmp_path / "entry", None), qda.program(SMALL)
    (folder / "program.spatial.json.gz").write_bytes(gzip.compress(gridmodel.dumps(program)))
    assert assert_passes(frozen(folder)).grid.energy_fj == gridmodel.score(program).energy_fj


def test_a_checkout_with_crlf_line_ends_elsewhere_is_the_same_submission(tmp_path):
    original = frozen(make_entry(tmp_path / "entry", tables=BITS))
    moved = shutil.copytree(original, tmp_path / "moved")
    for path in filter(lambda path: path.is_file(), moved.rglob("*")):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    for name in ("README.md", ".DS_Store"):
        (moved / name).write_text("not source")
    assert_passes(moved)


def test_the_gate_imports_nothing_from_an_entry_and_changes_nothing(tmp_path):
    folder = make_entry(tmp_path / "entry")
    trap = f"open({str(tmp_path / 'imported')!r}, 'w')"
    for name in ("conftest.py", "test_trap_rules.py", "sitecustomize.py", "pytest.py", "typer.py"):
        (folder / name).write_text(trap)
    (folder / "pytest.ini").write_text("[pytest]\naddopts = -p conftest")
    before = snapshot(frozen(folder))
    done = sutro("gate", ".", cwd=folder, env={"PYTEST_ADDOPTS": "-k nothing"})
    assert done.returncode == 0, done.stdout
    assert not (tmp_path / "imported").exists()
    assert snapshot(folder) == before


def test_a_learner_is_given_no_manifest_no_evidence_and_no_secret(tmp_path):
    learner = """
def reference(*inputs):
    assert not {"submission.toml", "evidence"} & {*os.listdir(os.path.dirname(__file__))}
    assert not os.listdir() and not {"DEPLOY_TOKEN", "SUTRO_MNIST_DIR"} & {*os.environ}
    return honest(*inputs)
"""
    folder = frozen(make_entry(tmp_path / "entry", learner))
    assert faults(gate(folder, env={"DEPLOY_TOKEN": "secret", "SUTRO_MNIST_DIR": tmp_path})) == {}


def test_an_unseeded_learner_has_its_own_random_state_in_each_draw(tmp_path):
    learner = "def reference(*inputs): return {'labels': honest(*inputs), 'r': np.random.rand(3)}"
    [attempt] = chain.read(frozen(make_entry(tmp_path / "entry", learner)))
    assert len({draw.fingerprints["r"] for draw in attempt.record("predictions").draws}) == 11
