"""Finding, probing and locking a card, and Triton's real launcher, all against a stub libcuda."""

import re
import shutil
import sys
import threading

import pytest

from sutro_check.base import layout
from sutro_check.errors import UnavailableError
from sutro_check.run import card
from sutro_check.run.limits import Allowance
from sutro_check.testing.entries import gate, run
from sutro_check.testing.simulated import driver

pytestmark = pytest.mark.slow

# A CUDA build of torch is gigabytes, and needs far more of a driver than the stub has.
SMALL_TORCH = """
import ctypes
import os
from types import SimpleNamespace

__version__, float32 = "2.13.0", "torch.float32"
version = SimpleNamespace(cuda=os.environ.get("CUDA_OF_TORCH", "13.0") or None, hip=None)
default_generator = SimpleNamespace(seed=lambda: 0)
cuda = SimpleNamespace(
    is_available=lambda: True,
    is_initialized=lambda: False,
    synchronize=lambda: None,
    current_device=lambda: 0,
    set_device=None,
    current_stream=lambda device: SimpleNamespace(cuda_stream=0),
    get_device_capability=lambda device: (8, 0),
)

class Tensor:
    dtype = float32

    def data_ptr(self):
        return 4096

def ones(size, device):
    ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(found := ctypes.c_int()))
    if found.value < 13_000:
        raise RuntimeError(f"The NVIDIA driver on your system is too old (found {found.value})")
    return Tensor()
"""


@pytest.fixture(scope="module")
def stub(tmp_path_factory):
    pytest.importorskip("triton")
    if not shutil.which("gcc"):
        pytest.skip("the stub driver needs gcc")
    return driver.build(tmp_path_factory.mktemp("driver"))


@pytest.fixture
def host(stub, tmp_path, monkeypatch):
    """A function that makes this a machine whose libcuda is only on LD_LIBRARY_PATH."""
    (packages := tmp_path / "packages").mkdir()
    (packages / "torch.py").write_text(SMALL_TORCH)
    usual = {"LD_LIBRARY_PATH": stub, "CUDA_VISIBLE_DEVICES": 0}

    def forget():
        card._found.cache_clear()
        card._host_fault.cache_clear()

    def become(**environment):
        for name, value in (usual | environment).items():
            monkeypatch.setenv(name, str(value))
        forget()
        return Allowance(packages=packages)

    yield become
    forget()


@pytest.mark.parametrize(
    ("environment", "words"),
    [
        ({"CUDA_STUB_INIT": 100}, "sees no card"),
        ({"CUDA_STUB_INIT": 34}, "toolkit's stub"),
        ({"CUDA_STUB_INIT": 803, "CUDA_VISIBLE_DEVICES": ""}, "hides every card"),
    ],
)
def test_a_driver_with_no_card_behind_it_is_no_card(host, environment, words):
    host(**environment)
    assert words in card.why_no_card()


def test_a_sound_host_passes_though_libcuda_is_only_on_the_library_path(host):
    allowance = host()
    assert card.why_no_card() is None
    card.require_working(allowance)


@pytest.mark.parametrize(
    ("environment", "cause", "remedy"),
    [
        ({"CUDA_STUB_INIT": 803}, "CUDA error 803, the stub's error", "reboot"),
        ({"CUDA_OF_TORCH": ""}, "built without CUDA", "install a CUDA build"),
        ({"CUDA_STUB_VERSION": 12_080}, "too old (found 12080)", "580 or later, or `pip install"),
        ({"PATH": "/nowhere"}, "Failed to find C compiler", "install gcc"),
        ({"CUDA_STUB_LAUNCH": 719}, "the stub's error", "supports the card"),
        ({"CUDA_STUB_CRASH": 1}, "killed by signal 6", "To go on without the card"),
    ],
)
def test_a_broken_host_has_a_card_and_is_told_the_cause_and_the_remedy(
    host, environment, cause, remedy
):
    allowance = host(**environment)
    assert card.why_no_card() is None
    with pytest.raises(UnavailableError, match=f"(?s){re.escape(cause)}.*{re.escape(remedy)}"):
        card.require_working(allowance)


def test_a_broken_host_makes_the_verdict_incomplete_and_blames_no_entry(host, tmp_path):
    pytest.importorskip("torch")
    host(CUDA_STUB_INIT=803)
    result = gate(shutil.copytree(layout.shipped_entries()["fast-qda"], tmp_path / "entry"))
    assert result.verdict == "incomplete"
    assert any("CUDA error 803" in rule.message for rule in result.rules)


def test_missing_python_headers_are_named(host, tmp_path):
    allowance = host()
    (allowance.packages / "torch.py").write_text(
        f"{SMALL_TORCH}\nimport sysconfig\npaths = sysconfig.get_paths()\n"
        "sysconfig.get_paths = lambda *_, **__: paths | {'include': '/nowhere'}\n"
    )
    with pytest.raises(UnavailableError, match=r"(?s)needs Python.h.*Python.h: No such file"):
        card.require_working(allowance)


def test_each_card_has_its_own_lock_and_waiting_for_one_is_announced(host, tmp_path):
    said, waiting = [], threading.Event()

    def take():
        with card.exclusive(lambda what, *_: (said.append(what), waiting.set())):
            said.append("taken")

    host(CUDA_VISIBLE_DEVICES=1, SUTRO_CACHE_DIR=tmp_path)
    with card.exclusive(), card.exclusive():  # one holder may take it twice
        host(CUDA_VISIBLE_DEVICES=2)
        (other_card := threading.Thread(target=take)).start()
        other_card.join(60)
        host(CUDA_VISIBLE_DEVICES=1)
        (same_card := threading.Thread(target=take)).start()
        assert waiting.wait(60)
        said.append("released")
    same_card.join(60)
    assert [what[:7] for what in said] == ["taken", "waiting", "release", "taken"]
    assert "Stub A100 (01010101-" in said[1]


LAUNCHING = """
import torch

from sutro_check.data.draws import draw
from sutro_check.kernels.launcher import Task
from sutro_check.kernels.qda import fast
from sutro_check.tiers import SMALL

torch.cuda.is_available = lambda: True
torch.cuda.current_device = lambda: 0
torch.cuda.get_device_capability = lambda device: (8, 0)
torch._C._cuda_getCurrentRawStream = lambda device: 0
plan, inputs = fast.plan(SMALL), [torch.tensor(array) for array in draw(SMALL, 1).inputs]
Task(plan, "cpu")(*inputs)
[launch] = plan.launches()
shape = f"{launch.blocks[0]} blocks of {32 * launch.warps}"
print(f"launched {launch.kernel.__name__}: {shape}, on {inputs[0].data_ptr():#x}")
"""


def test_a_shipped_kernel_reaches_the_driver_through_tritons_real_launcher(stub):
    pytest.importorskip("torch")
    environment = {"LD_LIBRARY_PATH": stub, "TRITON_LIBCUDA_PATH": stub}
    done = run([sys.executable, "-c", LAUNCHING], None, environment)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("launched ")
    assert done.stdout in done.stderr
