"""Makes entries and records for the A100 track."""

import functools
import json
import os
import textwrap
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pytest

from sutro_check.a100 import records, scoring, windows
from sutro_check.a100.scoring import TimedCall
from sutro_check.a100.windows import Window
from sutro_check.base.arrays import Floats, Ints
from sutro_check.data import whitened
from sutro_check.errors import UnavailableError
from sutro_check.submission import source

CARD = "NVIDIA A100-SXM4-80GB"
_ENTRY = """\
import mnist
import torch

KEPT = {{}}

def means(x, y):
    return (y == torch.arange(10, device=x.device)[:, None]).float() @ x

def nearest_mean(x, y, q):
    return (q @ means(x, y).T).argmax(1)

def spend(seconds):
    from sutro_check.testing.simulated import cuda
    cuda.spend(seconds)

def method(x, y, q):
{body}
if __name__ == "__main__":
    mnist.score(method)
"""


def make_entry(folder: Path, body: str = "return nearest_mean(x, y, q)") -> Path:
    """An entry at difficulty 1, whose `method(x, y, q)` has this body."""
    code = _ENTRY.format(body=textwrap.indent(body.strip(), "    "))
    source.write({"submission.py": code.encode()}, folder)
    return folder


def use_easy_sets(patch: pytest.MonkeyPatch, missing: Collection[str] = ()) -> None:
    """Stand in for the three data sets with clusters, which the nearest class mean tells apart."""

    @functools.cache
    def table(data_set: str) -> tuple[Floats, Ints]:
        if data_set in missing:
            raise UnavailableError(f"there is no {data_set} here")
        generator = np.random.default_rng([*data_set.encode()])
        labels = generator.integers(0, 10, 60_000)
        centres, noise = (generator.random((rows, 81), np.float32) for rows in (10, 60_000))
        return centres[labels] + noise, labels

    patch.setattr(whitened, "table", table)


def use_easy_sets_in_commands(
    patch: pytest.MonkeyPatch, scratch: Path, missing: Collection[str] = ()
) -> None:
    """Applies `use_easy_sets` in child commands too. Call it after `install_in_the_gate`."""
    with (scratch / "sitecustomize.py").open("a") as file:
        file.write(
            "import sys\n"
            "if sys.orig_argv[3:4] in (['pytest'], ['sutro_check']):\n"
            f"    from {__name__} import pytest, use_easy_sets\n"
            f"    use_easy_sets(pytest.MonkeyPatch(), {[*missing]})\n"
        )
    patch.setenv("PYTHONPATH", str(scratch), prepend=os.pathsep)


def calls(ms: float = 10, gap_ms: float = 0, correct: int = 9_600) -> list[TimedCall]:
    """The calls of a run that passes difficulty 1: the MNIST ones, and then the hold-out's."""
    mnist = TimedCall("mnist", ms, ms + gap_ms + 3, correct, 10_000, 3)
    return [mnist] * 11 + [msgspec.structs.replace(mnist, dataset="kmnist")] * 4


def energy_windows(ms: float = 10) -> list[Window]:
    """Idle at 60 W, with 10 mJ for an empty call and 1,000 mJ more for the method's."""
    idle = [Window(f"idle {number}", 5, 300, 0, 1) for number in (1, 2, 3, 4)]
    reference = Window("reference", 5, 1_050, matmuls=680, dim=4_096, exact=True)
    control = Window("control", 5, 310, calls=1_000)
    method = Window("method", 20, 1_301, calls=100, ms=[ms] * 100, correct=[9_600] * 100)
    return [idle[0], reference, idle[1], control, idle[2], method, idle[3]]


@dataclass(frozen=True)
class Evidence:
    """Writes the records that upstream's runner would, for an entry from `make_entry`."""

    folder: Path
    place: str = "evidence/official"

    def add(self, ms: float = 10, edit: Callable[[Any], object] = bool) -> Path:
        """Writes the next record, and returns its path. `edit` may change its JSON in place."""
        timed, taken = calls(ms), energy_windows(ms)
        earlier = len([*self.folder.glob("**/*.json")])  # no two real runs have the same calls
        timed[-1] = msgspec.structs.replace(timed[-1], correct=9_000 + earlier)
        figures = windows.figures(taken, CARD, 540, ms)
        record = records.RunRecord(
            version=f"{records.SCORER} (a test's)",
            file="renamed.py",
            function="method",
            source_sha256=records.sha256((self.folder / "submission.py").read_bytes()),
            band_bp=540,
            sandboxed=True,
            holdout="kmnist",
            device=CARD,
            torch=records.IMAGES_TORCH,
            calls=timed,
            ranked_ms=scoring.score_ms(timed),
            energy={**figures, "device": {"name": CARD}, "windows": taken},
        )
        path = records.write(record, self.folder / self.place)
        edit(document := json.loads(path.read_bytes()))
        path.write_text(json.dumps(document))
        return path
