"""The track's three data sets, its draws, and the calls of a run."""

import contextlib
import gzip
import hashlib
from collections import Counter

import numpy as np
import pooch
import pytest

from sutro_check.a100 import schedule
from sutro_check.data import mnist, whitened
from sutro_check.errors import UnavailableError
from sutro_check.run.limits import Allowance
from sutro_check.run.worker import tasks
from sutro_check.run.worker.client import Worker
from sutro_check.tiers import SMALL

NAMES = ("train-images-idx3-ubyte", "train-labels-idx1-ubyte")


@pytest.mark.slow
def test_seed_0_gives_the_published_draw(mnist_folder):
    draw = whitened.draw("mnist", 0)
    task = draw.task()
    assert [*draw.train_rows[:2], *draw.test_rows[:2]] == [53120, 43736, 3834, 44322]
    assert draw.class_names.tolist() == [1, 4, 9, 2, 7, 6, 8, 5, 0, 3]
    assert task.train_x[0, :2] == pytest.approx([0.28169, 0.72233], abs=1e-5)
    assert np.cov(task.train_x.T) == pytest.approx(np.eye(60), abs=1e-5)
    assert [array.dtype.name for array in task] == ["float32", "int64"] * 2
    for each in (task, disguised := task.disguised(np.random.default_rng(0))):
        means = np.stack([each.train_x[each.train_y == y].mean(axis=0) for y in range(10)])
        distances = np.square(each.test_x[:, None] - means).sum(axis=2)
        assert each.correct(distances.argmin(axis=1)) == 8_437
    assert not np.allclose(task.test_x, disguised.test_x)
    assert not np.array_equal(task.test_y, disguised.test_y)


@pytest.mark.slow
@pytest.mark.skipif(not mnist.DEBIAN_FASHION.exists(), reason="install dataset-fashion-mnist")
def test_debians_fashion_counts_although_it_was_zipped_again(tmp_path, monkeypatch):
    monkeypatch.setenv("SUTRO_MNIST_DIR", str(tmp_path))
    pixels, labels = whitened.table("fashion")
    assert pixels.shape == (60_000, 81)
    assert np.bincount(labels).tolist() == [6_000] * 10


@pytest.fixture
def kmnist(tmp_path, monkeypatch):
    """Two images stand in for the set. Returns their zipped files, by name."""
    images = np.array([0x803, 2, 28, 28], ">u4").tobytes() + bytes(784) + b"\xff" * 784
    labels = np.array([0x801, 2], ">u4").tobytes() + b"\x07\x02"
    zipped = dict(zip(NAMES, map(gzip.compress, (images, labels)), strict=True))
    files = [mnist.IdxFile(n, hashlib.sha256(zipped[n]).hexdigest(), None, "kmnist") for n in NAMES]
    monkeypatch.setitem(mnist.TRAINING_FILES, "kmnist", files)
    monkeypatch.setenv("SUTRO_MNIST_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("SUTRO_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("MNIST_CACHE_DIR", str(tmp_path / "upstream"))
    return zipped


def put(zipped, folder, prefix=""):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in zipped.items():
        (folder / f"{prefix}{name}.gz").write_bytes(content)


@pytest.mark.fast
@pytest.mark.parametrize(
    ("folder", "prefix"), [("data/kmnist", ""), ("data", "kmnist-"), ("upstream", "kmnist-")]
)
def test_a_foreign_set_is_found_in_each_layout(kmnist, folder, prefix, tmp_path, monkeypatch):
    put(kmnist, tmp_path / folder, prefix)
    if folder == "upstream":
        monkeypatch.delenv("SUTRO_MNIST_DIR")
    pixels, labels = whitened.table.__wrapped__("kmnist")
    assert pixels == pytest.approx(np.repeat([[0], [1]], 81, axis=1), abs=1e-6)
    assert labels.tolist() == [7, 2]


@pytest.mark.fast
def test_a_missing_or_wrong_set_says_what_to_get(kmnist, tmp_path):
    put(kmnist, tmp_path / "data")  # where MNIST's files of the same names belong
    with pytest.raises(UnavailableError, match=r"has no kmnist/train-.*codh\.rois"):
        whitened.table.__wrapped__("kmnist")
    put(dict.fromkeys(NAMES, gzip.compress(b"other")), tmp_path / "data/kmnist")
    with pytest.raises(UnavailableError, match="checksum, so it is not KMNIST's"):
        whitened.table.__wrapped__("kmnist")


@pytest.mark.fast
def test_a_foreign_set_comes_from_its_own_mirror_into_its_own_folder(kmnist, tmp_path, monkeypatch):
    def retrieve(url, sha256, name, folder, *_):
        assert url == f"https://codh.rois.ac.jp/kmnist/dataset/kmnist/{name}"
        put(kmnist, folder)
        return folder / name

    monkeypatch.delenv("SUTRO_MNIST_DIR")
    monkeypatch.setattr(pooch, "retrieve", retrieve)
    assert whitened.table.__wrapped__("kmnist")[1].tolist() == [7, 2]
    assert len([*tmp_path.glob("cache/kmnist/*.gz")]) == 2


@pytest.mark.slow
def test_an_entry_can_read_no_data_set(kmnist, tmp_path):
    """The control, with no sandbox, reads them all."""
    put(kmnist, tmp_path / "data/kmnist")
    put(kmnist, tmp_path / "upstream", "kmnist-")
    paths = [*tmp_path.glob("**/*labels*"), *mnist.DEBIAN_FASHION.glob("train-labels*")]
    learner = f"""
def opens(path):
    try:
        return bool(open(path, "rb").read(1))
    except PermissionError:
        return False
def reference():
    return [opens(path) for path in {[*map(str, paths)]}]
"""
    for sandbox in (False, True):
        worker = Worker({"learner.py": learner.encode()}, SMALL, {}, Allowance(sandbox=sandbox))
        with contextlib.closing(worker), worker.job("It", Allowance().limits(SMALL)) as job:
            if sandbox and not worker.sandbox:
                pytest.skip("this kernel offers no sandbox")
            opened = job.call(tasks.run_reference, dict, inputs=[])["labels"]
        assert opened.tolist() == [not sandbox] * len(paths)


@pytest.mark.fast
def test_a_run_has_11_and_4_calls_on_one_split_and_warms_up_on_the_other_set():
    runs = [schedule.of_a_run(seed, {}) for seed in range(4)]
    assert {run.holdout for run in runs} == {"fashion", "kmnist"}
    for run in runs:
        draws = [call.draw for call in run.calls]
        assert Counter(draw.data_set for draw in draws) == {"mnist": 11, run.holdout: 4}
        assert {call.warm_up.data_set for call in run.calls} == {"fashion", "kmnist"} - {
            run.holdout
        }
    own = [draw for draw in draws if draw.data_set == "mnist"]
    shown = np.concatenate([draw.train_rows for draw in own])
    assert not np.isin(shown, np.concatenate([draw.test_rows for draw in own])).any()


@pytest.mark.fast
@pytest.mark.parametrize(
    ("missing", "holdout", "warm_up", "calls"),
    [(["kmnist"], "fashion", "fashion", 15), (["fashion", "kmnist"], None, "mnist", 11)],
)
def test_a_run_makes_do_with_the_sets_that_there_are(missing, holdout, warm_up, calls):
    run = schedule.of_a_run(0, dict.fromkeys(missing, ""))
    assert (run.holdout, run.warm_up.data_set, len(run.calls)) == (holdout, warm_up, calls)
