"""NVIDIA's own race check, which watches shared memory, on the kernels of each entry."""

import re
import shutil
import subprocess
import sys

import pytest

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer"),
]

# The check is slow, so H32 takes a few steps. Its code is the same for any number.
PROGRAM = """
import dataclasses, sys, torch
from sutro_check.kernels import mlp, shared
from sutro_check.kernels.qda import fast, ordered
from sutro_check.testing.graphs import task_of
from sutro_check.testing.kernels import random_inputs
from sutro_check.testing.published import H32
from sutro_check.tiers import SMALL, Tier

plans = [mlp.plan(Tier("brief", 50, 28, side=3), dataclasses.replace(H32, epochs=2))]
if sys.argv[1] == "without barriers":
    shared.sync_block = shared.sync_warp
else:
    plans += [ordered.plan(SMALL), fast.plan(SMALL)]
for plan in plans:
    task_of(plan)(*(torch.from_numpy(array).cuda() for array in random_inputs(plan.tier)))
    torch.cuda.synchronize()
"""


def race_check(version):
    """The number of hazards, and the report."""
    command = ["compute-sanitizer", "--tool", "racecheck", sys.executable, "-P", "-c", PROGRAM]
    done = subprocess.run([*command, version], capture_output=True, text=True)
    report = done.stdout + done.stderr
    if "Device not supported" in report:
        pytest.skip("compute-sanitizer does not support this card, or this sandbox")
    summary = re.search(r"RACECHECK SUMMARY: (\d+) hazard", report)
    assert summary, report
    assert done.returncode == 0, report
    return int(summary[1]), report


def test_on_a_card_the_race_check_passes_every_kernel():
    hazards, report = race_check("as shipped")
    assert hazards == 0, report


def test_on_a_card_the_race_check_fails_the_persistent_kernel_without_its_block_barriers():
    hazards, report = race_check("without barriers")
    assert hazards > 0, report
