"""What the stand-in can't run is "not checked". What the entry gets wrong is the entry's fault."""

import ctypes
import importlib.util
import os
import re
import shutil
import subprocess
import sys

import pytest

from sutro_check import standin
from sutro_check.testing.forked import on_the_standin

needs_torch = pytest.mark.skipif(bool(standin.why_not()), reason="needs the `gpu` extra")

BEYOND_IT = {
    "subprocess.run(['/usr/local/cuda/bin/nvcc', 'kernel.cu'])": "nvcc",
    "os.system('nvcc kernel.cu')": "nvcc",
    "shutil.which('nvcc', path='') + ' kernel.cu'": "nvcc",
    "ctypes.CDLL('libcuda.so.1')": "libcuda",
    "ctypes.CDLL('libnvrtc.so.13')": "libnvrtc",
    "import cupy; cupy.ones(1)": "cupy",
    "torch.cuda._compile_kernel('', 'kernel')": "NVRTC",
    "torch.cuda.current_blas_handle()": "CUDA",
    "torch.cuda.CUDAGraph().raw_cuda_graph()": "has no CUDAGraph.raw_cuda_graph",
    "torch.cuda.FloatTensor(2)": "CUDA",
    "torch.ops.aten.cudnn_grid_sampler(x, x)": "cudnn_grid_sampler.* no CPU kernel",
    "x.long() // 0": "division by zero",
    "torch.cdist(x.half(), x.half(), 3)": "no CPU kernel",
    "with torch.cuda.graph(torch.cuda.CUDAGraph()): torch.compile(x.tolist)()": "once compiled",
    "from torch.utils.cpp_extension import load_inline; load_inline('k', '', '//')": "extension",
}


def _error_of(code):
    import torch

    names = {module.__name__: module for module in (ctypes, os, shutil, subprocess, torch)}
    try:
        exec(code, names | {"x": torch.ones(2, 2, device="cuda")})
    except Exception as error:
        return error
    raise AssertionError("it raised nothing")


@needs_torch
@on_the_standin
@pytest.mark.parametrize("code", BEYOND_IT)
def test_what_needs_cuda_itself_is_not_checked(code, tmp_path):
    os.environ["TORCH_EXTENSIONS_DIR"] = str(tmp_path)
    assert re.search(BEYOND_IT[code], standin.why_not_checked(_error_of(code)))


@needs_torch
@on_the_standin
def test_a_refusal_counts_after_the_entry_has_swallowed_it():
    _error_of("ctypes.CDLL('libcudart.so')")
    assert "libcudart" in standin.why_not_checked(ValueError("my kernels did not load"))
    assert standin.caveats() == ["what the entry does in place of calls into libcudart"]


@needs_torch
@on_the_standin
def test_the_entrys_own_faults_are_its_own():
    for code in (
        "this is ( not python",
        "x[torch.tensor([2], device='cuda')]",
        "x @ torch.ones(3, 3, device='cuda')",
        "x + x.cpu()",
        "torch.cuda.no_such_function()",
        "ctypes.CDLL('libmissing.so')",
        "import torch._inductor.config; 1 / 0",
    ):
        assert standin.why_not_checked(_error_of(code)) is None, code


@pytest.mark.fast
@pytest.mark.parametrize("missing", ["torch", "triton"])
def test_a_missing_library_is_named(monkeypatch, missing):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == missing else name)
    assert standin.why_not().startswith(f"{missing} is not installed")


@pytest.mark.slow
def test_the_judge_can_ask_without_importing_torch():
    code = (
        "import sys; from sutro_check import standin; standin.why_not(); standin.caveats(); "
        "standin.why_not_checked(ValueError()); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
