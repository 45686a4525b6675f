"""`load` and `launch`: arguments, grids, the cache of machine code, and other processors."""

import platform
import subprocess
import sys

import numpy as np
import pytest

from sutro_check.kernels import emulator
from sutro_check.kernels.emulator import Fault, Unsupported, native
from sutro_check.kernels.emulator.assembler import assemble
from sutro_check.kernels.emulator.memory import aligned_copy
from sutro_check.testing.ptx import kernel_text, run

ECHO = """
.entry echo(.param .u64 out, .param .f32 scale, .param .u32 first, .param .u64 scratch) {
    .reg .b32 %r<4>;
    .reg .b64 %rd<2>;
    ld.param.u64 %rd0, [out];
    ld.param.f32 %r0, [scale];
    ld.param.u32 %r1, [first];
    mad.lo.u32 %r2, %ctaid.z, %nctaid.y, %ctaid.y;
    mad.lo.u32 %r2, %r2, %nctaid.x, %ctaid.x;
    add.s32 %r3, %r2, %r1;
    cvt.rn.f32.s32 %r3, %r3;
    mul.rn.f32 %r3, %r3, %r0;
    mad.wide.u32 %rd1, %r2, 4, %rd0;
    st.global.f32 [%rd1], %r3;
}
"""


def echo(blocks, threads=32, shared_bytes=0, parts=((0, 96),)):
    out = aligned_copy(np.zeros(24, np.float32))
    buffers = [(out.ctypes.data + start, size) for start, size in parts]
    emulator.load(ECHO).launch(blocks, threads, shared_bytes, [out.ctypes.data, 0.5, -3], buffers)
    return out


@pytest.mark.fast
def test_each_block_of_a_grid_runs_with_the_arguments():
    assert (echo((2, 3, 4)) == 0.5 * (np.arange(24) - 3)).all()
    assert not echo((0, 3)).any()


@pytest.mark.fast
def test_buffers_may_overlap_but_a_gap_between_them_is_out_of_bounds():
    echo((24,), parts=[(46, 50), (0, 50), (8, 4)])
    with pytest.raises(Fault, match=r"out of bounds, by thread 0 of block \(1, 2, 1\)"):
        echo((2, 3, 4), parts=[(48, 48), (0, 47)])


@pytest.mark.fast
@pytest.mark.parametrize("address", [0, 1024, -4, 2**47])
def test_a_wild_pointer_is_a_fault_even_with_no_buffers(address):
    with pytest.raises(Fault, match="out of bounds"):
        emulator.load(ECHO).launch((1,), 32, 64, [address], [])


@pytest.mark.fast
@pytest.mark.parametrize(
    "launch", [((-1,),), ((1, 65_536),), ((1, 1, 1, 1),), ((1,), 1056), ((1,), 32, 2**20)], ids=str
)
def test_a_launch_that_a_card_would_refuse_is_a_fault(launch):
    with pytest.raises(Fault, match="a card cannot launch"):
        echo(*launch)


@pytest.mark.fast
@pytest.mark.parametrize("text", ["", "def f(): pass", ".entry {", "}}.entry k() { a: ld; }"])
def test_text_that_is_not_ptx_is_refused(text):
    with pytest.raises(Unsupported):
        emulator.load(text)


@pytest.mark.fast
@pytest.mark.parametrize(
    ("lines", "opcodes"),
    [
        ("mul.rn.f32 %a, %t, %t; add.rn.f32 %r, %a, %t; fma.rn.f32 %r, %r, %r, %t", []),
        ("mul.f32 %a, %t, %t; add.f32 %r, %t, %t", []),
        ("mul.f32 %a, %t, %t; add.f32 %r, %a, %t", ["mul.f32"]),
        ("div.full.f32 %a, %t, %t; ex2.approx.f32 %r, %a", ["div.full.f32", "ex2.approx.f32"]),
        ("red.global.add.f32 [%data], %t", ["atom.relaxed.global.add.f32"]),
    ],
)
def test_a_kernel_lists_what_a_card_may_round_differently(lines, opcodes):
    assert assemble(kernel_text(lines)).inexact == opcodes


@pytest.mark.fast
@pytest.mark.parametrize("damage", ["none", "cut short", "one bit", "not a folder"])
def test_a_damaged_cache_costs_only_a_recompile(damage, tmp_path, monkeypatch):
    monkeypatch.setenv("SUTRO_CACHE_DIR", str(tmp_path / "cache"))
    assert native.cached("key", lambda: b"first") == b"first"
    (path,) = (each for each in tmp_path.rglob("*") if each.is_file())
    if damage == "not a folder":
        monkeypatch.setenv("SUTRO_CACHE_DIR", str(path))
    elif damage != "none":
        path.write_bytes(path.read_bytes()[:-1] + (b"u" if damage == "one bit" else b""))
    assert native.cached("key", lambda: b"again") == (b"first" if damage == "none" else b"again")


@pytest.mark.slow
def test_a_new_process_loads_a_kernel_with_no_compiler_and_no_heavy_import():
    emulator.load.__wrapped__(ECHO)
    script = f"""if True:
        import sys
        from sutro_check.kernels import emulator
        emulator.kernel.assemble = emulator.native.write_routine = None
        emulator.load({ECHO!r})
        assert not {{"torch", "triton", "numba"}} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="it compiles for other x86 processors")
@pytest.mark.parametrize("model", ["x86-64", "x86-64-v2"])
def test_a_processor_with_no_wide_vectors_and_no_fma_gives_the_same_bits(model, monkeypatch):
    lines = """
        cvt.rn.f32.u32 %a, %t; fma.rn.f32 %a, %a, 0f3EAAAAAB, 0f3DCCCCCD; lg2.approx.f32 %b, %a;
        cvt.rni.f32.f32 %c, %a; cvt.rn.f16x2.f32 %a, %a, %b; fma.rn.f16x2 %a, %a, %a, %a;
        st.shared.u32 [%cell], %a; bar.sync 0; mad.lo.u32 %row, %laneid, 16, cells;
        ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%a, %b}, [%row];
        mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32
            {%a, %b, %c, %r}, {%a, %b}, {%b}, {%c, %c, %c, %c};
        setp.lt.u32 %p, %t, 40; shfl.sync.idx.b32 %a, %r, %r, 31, -1; @%p xor.b32 %r, %r, %a
    """
    here = run(lines, check=False)
    other = native.Processor(model, "")
    monkeypatch.setattr(native, "this_processor", lambda: other)
    monkeypatch.setattr(emulator, "load", emulator.load.__wrapped__)
    assert len(set(here)) > 32
    assert (run(lines, check=False) == here).all()
