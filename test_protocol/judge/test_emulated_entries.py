"""The verdict on an entry whose `gpu` runs on the stand-in for CUDA."""

import re

import pytest

from sutro_check import standin
from sutro_check.errors import NotCheckedError
from sutro_check.run import card
from sutro_check.run.cases import cases
from sutro_check.run.learner import LearnerCode
from sutro_check.run.limits import Allowance
from sutro_check.run.runner import Runner
from sutro_check.submission.folder import load
from sutro_check.testing.entries import faults, frozen, gate, make_entry, suite

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not card.why_no_card(), reason="this is about machines with no card"),
    pytest.mark.skipif(bool(standin.why_not()), reason=str(standin.why_not())),
]

ON_THE_HOST = """
def gpu(*tensors):
    assert all(tensor.is_cuda for tensor in tensors)
    return tensors[1].new_tensor(honest(*(tensor.cpu().numpy() for tensor in tensors)))
"""
WITH_A_PRODUCT = """
def gpu(x, y, q):
    labels = y.new_tensor(honest(*(tensor.cpu().numpy() for tensor in (x, y, q))))
    return {"labels": labels, "product": x.flatten(1).T @ x.flatten(1)}
"""
NEEDS_NVCC = """
def gpu(x, y, q):
    from torch.utils.cpp_extension import load_inline
    return load_inline("mine", "", cuda_sources="__global__ void f() {}").run(x, y, q)
"""
WITH_A_RACE = """
import triton, triton.language as tl

@triton.jit
def count(total):
    tl.store(total, tl.load(total) + 1)

def gpu(x, y, q):
    count[(2,)](y.new_zeros(1), num_warps=1)
    return y.new_zeros(len(q))
"""
BITS = '[parity]\ngpu = "bits"'


def outcomes(result):
    """Of the rules that need no measurement."""
    return {r.outcome for r in result.rules if r.id.endswith("[gpu]") and r.id[:4] != "gpu_"}


def test_an_entry_with_only_gpu_passes_and_earns_no_figure(tmp_path):
    folder = frozen(make_entry(tmp_path / "entry", ON_THE_HOST, BITS))
    result = gate(folder, "--require-gpu")
    found = result.implementations["gpu"]
    assert (found.emulated, found.observed, found.unchecked) == (True, "bits", None)
    assert found.draws_run > 11
    assert (outcomes(result), result.gpu) == ({"passed", "not applicable"}, None)
    assert result.needs_gpu_job  # only because of --require-gpu
    done = suite("-m", "gpu", f"--submission={folder}")
    assert (done.returncode, "no GPU test could run" in done.stdout) == (1, True)


def test_bits_that_a_library_rounds_are_left_to_a_card(tmp_path):
    result = gate(frozen(make_entry(tmp_path / "entry", WITH_A_PRODUCT, BITS)))
    assert "can't vouch" in result.implementations["gpu"].unchecked
    assert (result.needs_gpu_job, result.accuracy.meets(60)) == (True, True)


def test_bits_from_a_kernel_with_a_race_are_left_to_a_card(tmp_path):
    with Runner(load(make_entry(tmp_path / "entry", WITH_A_RACE)), Allowance()) as runner:
        runner.pilot("gpu")
        assert re.search(r"data race .*learner.py:\d+", runner.doubt("gpu"))


def test_code_that_the_stand_in_cannot_run_is_not_checked_and_does_not_fail(tmp_path):
    result = gate(frozen(make_entry(tmp_path / "entry", f"reference = honest\n{NEEDS_NVCC}")))
    assert (result.verdict, outcomes(result) - {"not applicable"}) == ("pass", {"not checked"})
    assert "the stand-in for CUDA can't" in result.implementations["gpu"].unchecked


def test_a_gpu_that_raises_fails(tmp_path):
    learner = "reference = honest\ndef gpu(x, y, q): return x + x.cpu()"
    found = faults(gate(frozen(make_entry(tmp_path / "entry", learner))))
    assert found.keys() == {"learner_returns_one_label_for_each_test_image[gpu]"}
    [message] = found.values()
    assert re.findall(r"(\w+)\.py", message) == ["learner", "operators"]


def test_a_gpu_that_is_too_slow_to_emulate_is_not_checked(tmp_path):
    folder = make_entry(tmp_path / "entry", "def gpu(x, y, q): time.sleep(600)")
    with (
        Runner(load(folder), Allowance(time_s=2)) as runner,
        pytest.raises(NotCheckedError, match="past the time limit"),
    ):
        runner.pilot("gpu")


def test_emulated_runs_share_a_budget(tmp_path):
    entry = load(make_entry(tmp_path / "entry", ON_THE_HOST))
    code = LearnerCode(entry, Allowance(), budget_s=0)
    try:
        run, [first, second] = code.prepared("gpu"), cases(entry.draws[:2])
        with pytest.raises(NotCheckedError, match="used its budget of 0 s"):
            run(first), run(second)
    finally:
        code.end_jobs()


def test_running_gpu_does_not_preload_torch_for_a_reference_that_configures_it_first(tmp_path):
    learner = f"""
def reference(*inputs):
    os.environ["OMP_NUM_THREADS"] = "3"
    assert "torch" not in sys.modules
    return honest(*inputs)
{ON_THE_HOST}"""
    with Runner(load(make_entry(tmp_path / "entry", learner)), Allowance()) as runner:
        assert (runner.pilot("gpu").labels == runner.pilot("reference").labels).all()
