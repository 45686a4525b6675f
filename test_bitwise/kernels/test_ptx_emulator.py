"""The emulator on a few lines of PTX at a time: what they compute, and what is refused."""

import numpy as np
import pytest

from sutro_check.kernels.emulator import Fault, Unsupported
from sutro_check.testing.ptx import THREADS, run

pytestmark = pytest.mark.fast

THREAD = np.arange(THREADS)
LANE = THREAD % 32
NEGATIVE_ZERO, ONE = 0x80000000, 0x3F800000


@pytest.mark.parametrize(
    ("lines", "result"),
    [
        # (1 + 2^-23)(1 - 2^-23) - 1: the product rounds to 1 unless it is fused.
        ("mul.rn.f32 %a, 0f3F800001, 0f3F7FFFFE; sub.rn.f32 %r, %a, 0f3F800000", 0),
        ("fma.rn.f32 %r, 0f3F800001, 0f3F7FFFFE, 0fBF800000", 0xA8800000),
        # Just under a tie, where rounding through float64 would go up.
        ("fma.rn.f32 %r, 0f3F800001, 0f337FFFFE, 0f3F800001", 0x3F800001),
        ("add.rn.f32 %r, 0f00000001, 0f00000001", 2),
        ("add.rn.ftz.f32 %r, 0f00000001, 0f00000001", 0),
        ("div.rn.f32 %r, 0f3F800000, 0f40400000", 0x3EAAAAAB),
        ("sqrt.rn.f32 %r, 0f40000000", 0x3FB504F3),
        ("rcp.rn.f32 %r, 0f40000000", 0x3F000000),
        ("rsqrt.approx.f32 %r, 0f40800000", 0x3F000000),
        ("lg2.approx.f32 %a, 0f41000000; ex2.approx.f32 %r, %a", 0x41000000),
        ("max.f32 %r, 0f80000000, 0f00000000", 0),
        ("min.f32 %r, 0f00000000, 0f80000000", NEGATIVE_ZERO),
        ("max.f32 %r, 0f7FC00000, 0f3F800000", ONE),
        ("copysign.f32 %r, 0f80000000, 0f3F800000", 0xBF800000),
        ("setp.ne.f32 %p, 0f7FC00000, 0f00000000; selp.u32 %r, 1, 2, %p", 2),
        ("setp.leu.f32 %p, 0f7FC00000, 0f00000000; selp.u32 %r, 1, 2, %p", 1),
        ("setp.lt.u32 %p, -1, 0; @!%p mov.u32 %r, 5", 5),
        ("cvt.rzi.s32.f32 %r, 0fC0200000", -2),
        ("cvt.rni.s32.f32 %r, 0f40200000", 2),
        ("cvt.rzi.s32.f32 %r, 0f7F800000", 2**31 - 1),
        ("cvt.rzi.s32.f32 %r, 0f7FC00000", 0),
        ("cvt.rmi.f32.f32 %r, 0f3FC00000", ONE),
        ("cvt.rn.f32.s32 %r, -1", 0xBF800000),
        ("mov.b16 %h, 0x00F0; cvt.s32.s8 %r, %h", -16),
        ("cvt.rn.f16.f32 %h, 0f3F801000; cvt.u32.u16 %r, %h", 0x3C00),  # a tie
        ("mul.f16x2 %r, 0x3E00BC00, 0x40003800", 0x4200B800),  # 1.5 * 2, and -1 * 0.5
        ("neg.f16x2 %r, 0x3E00BC00", 0xBE003C00),
        # Two threads share 32 bits, and neither races with the other.
        (
            "mad.lo.u32 %half, %t, 2, cells; st.shared.b16 [%half], %t; bar.sync 0;"
            "ld.shared.u32 %r, [cells+4]",
            0x00030002,
        ),
        ("div.s32 %r, -7, 2", -3),
        ("rem.s32 %r, -7, 2", -1),
        ("shr.s32 %r, -8, 40", -1),
        ("shl.b32 %r, 1, 32", 0),
        ("mul.hi.s32 %r, -1, 2", -1),
        ("mul.hi.u64 %d, -1, 3; cvt.u32.u64 %r, %d", 2),
        ("mul.wide.u32 %d, -1, 4; mov.b64 {%a, %r}, %d", 3),
        ("mov.b32 %r, {1, 2}", 0x00020001),
        ("add.s16x2 %r, 0x0001FFFF, 0x00010001", 0x00020000),
        ("bfe.u32 %r, 0xABCD, 4, 8", 0xBC),
        ("bfe.s32 %r, 0xABCD, 4, 8", 0xBC - 256),
        ("bfe.s32 %r, -1, 4, 0", 0),
        ("bfi.b32 %r, 0x15, 0xFFFF, 4, 4", 0xFF5F),
        ("prmt.b32 %r, 0x33221180, 0x77665544, 0x8741U", 0xFF774411),
        ("popc.b32 %r, 0xF1", 5),
        ("clz.b64 %r, 0xF1", 56),
        ("bfind.s32 %r, -9", 3),
        ("brev.b32 %r, 6", 0x60000000),
        ("lop3.b32 %r, 0xF0, 0xCC, 0xAA, 0x6A", 0x6A),
        ("shf.l.wrap.b32 %r, 0x80000000, 1, 33", 3),
        ("shf.r.clamp.b32 %r, 5, 7, 33", 7),
        ("dp4a.s32.s32 %r, 0xFF02, 0x0304, 1", 6),
        ("cvt.sat.u8.s32 %r, 300", 255),
        ("add.cc.u32 %a, -1, 1; addc.u32 %r, 5, 0", 6),
        ("sub.cc.u32 %a, 0, 1; subc.u32 %r, 5, 0", 4),
        ("mad.hi.cc.u32 %a, -1, -1, 2; madc.lo.u32 %r, 2, 3, 0", 7),
        # The processor would trap on these two.
        ("div.s32 %r, 0x80000000, -1", 0x80000000),
        ("div.u32 %r, 7, 0", -1),
        ("cvt.rna.tf32.f32 %r, 0f3F801000", 0x3F802000),
        ("cvt.rn.bf16x2.f32 %r, 0f3F808000, 0f3F818000", 0x3F803F82),  # two ties
        ("fma.rn.bf16x2 %r, 0x3FC0BF80, 0x40004000, 0x3F803F80", 0x4080BF80),
        ("max.NaN.f32 %r, 0f7FC00000, 0f3F800000", 0x7FC00000),
        ("min.xorsign.abs.f32 %r, -3.0, 1.0", 0xBF800000),
        ("add.rm.f32 %r, 1.0, -1.0", NEGATIVE_ZERO),
        ("setp.lt.f16x2 %p|%q, 0x00003C00, 0x3C000000; @%q selp.u32 %r, 1, 2, %p", 2),
        ("st.shared.u32 [%cell], 0x8000; ld.shared.s8 %r, [%cell+1]", -128),
        ("ld.param.s16 %d, [data+6]; add.u64 %d, %d, 3; cvt.u32.u64 %r, %d", 3),
        ("{ .reg .b16 %r; mov.b16 %r, 9; } { .reg .b64 %r; mov.b64 %r, 9; }", 0),
        # An address with no space reaches shared memory in some lanes, and local in the others.
        (
            ".local .b32 own; cvta.local.u64 %d, own; cvta.shared.u64 %e, %cell;"
            "st.local.u32 [own], 5; st.shared.u32 [%cell], 6;"
            "@%first_thread mov.u64 %d, %e; ld.u32 %r, [%d]; ld.u32 %a, [%data]",
            5 + (THREAD == 0),
        ),
        ("atom.global.inc.u32 %r, [%data], 2", THREAD % 3),
        # Some lanes take a path that is laid out after the shuffle, and the others wait for them.
        (
            "@%first_thread bra $FAR; $BACK: shfl.sync.idx.b32 %r, %t, 0, 31, -1; bra $END;"
            "$FAR: mov.u32 %t, 99; bra $BACK; $END:",
            np.where(THREAD < 32, 99, 32),
        ),
        (
            "setp.lt.u32 %p, %laneid, 16; selp.b32 %w, 0xFFFF, 0xFFFF0000, %p;"
            "redux.sync.add.u32 %r, %laneid, %w",
            np.where(LANE < 16, 120, 376),
        ),
        ("shfl.sync.bfly.b32 %r, %t, 1, 31, -1", THREAD ^ 1),
        ("shfl.sync.idx.b32 %r, %t, 3, 31, -1", THREAD - LANE + 3),
        ("shfl.sync.idx.b32 %r, %t, 3, 0x181f, -1", THREAD // 8 * 8 + 3),
        ("shfl.sync.up.b32 %r, %t, 2, 0, -1", np.where(LANE < 2, THREAD, THREAD - 2)),
        (
            "shfl.sync.down.b32 %a|%p, %t, 2, 31, -1; selp.u32 %r, %a, 0, %p",
            (THREAD + 2) * (LANE < 30),
        ),
        ("vote.sync.ballot.b32 %r, %first_thread, -1", THREAD < 32),
        ("redux.sync.max.s32 %r, %t, -1", THREAD | 31),
        ("atom.global.gpu.relaxed.add.u32 %r, [%data], 2", 2 * THREAD),
        ("atom.global.gpu.relaxed.cas.b32 %r, [%data], 0, 9", 9 * (THREAD > 0)),
        ("atom.global.gpu.relaxed.exch.b32 %r, [%data], %t", np.maximum(THREAD - 1, 0)),
        # Each thread leaves the loop at its own time, and all meet again for the barrier.
        ("$L: add.u32 %r, %r, 1; setp.le.u32 %p, %r, %t; @%p bra $L; bar.sync 0", THREAD + 1),
        (
            "st.shared.u32 [%cell], %t; bar.sync 0; mad.lo.u32 %row, %laneid, 32, cells;"
            "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r}, [%row]",
            LANE // 4 * 8 + LANE % 4,
        ),
        (
            "and.b32 %w, %t, 32; mad.lo.u32 %w, %laneid, 4, %w; mad.lo.u32 %row, %w, 4, cells;"
            "stmatrix.sync.aligned.m8n8.x1.shared.b16 [%row], {%t}; bar.sync 0;"
            "ld.shared.u32 %r, [%cell]",
            THREAD,
        ),
    ],
)
def test_instructions_compute_what_the_ptx_manual_says(lines, result):
    assert run(lines).tolist() == (np.zeros(THREADS, int) + result).astype(np.uint32).tolist()


@pytest.mark.parametrize(
    "line",
    [
        "mul.rz.f64 %d, %d, %d",
        "add.f32 %r, %t",
        "mov.u32 5, %t",
        "mov.u32 %r, %undeclared",
        "cvt.rn.satfinite.e4m3x2.f32 %h, %t, %t",
        "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%r}, {%t}, {%t}, {%r}",
        "mbarrier.init.shared.b64 [%cell], 1",
        "bar.sync 1",
        "call.uni malloc",
        "mov.u32 %r, %clock",
    ],
)
def test_an_instruction_that_is_not_implemented_is_never_skipped(line):
    with pytest.raises(Unsupported, match=line.split()[0]):
        run(line)


WRITE = "st.shared.u32 [%cell], %t"
NEIGHBOUR, OTHER_WARP = (f"xor.b32 %other, %cell, {4 * apart}" for apart in (1, 32))
READ_OTHER, WRITE_OTHER = "ld.shared.u32 %r, [%other]", "st.shared.u32 [%other], %t"
WARP_BARRIER, BARRIER = "bar.warp.sync -1", "bar.sync 0"


@pytest.mark.parametrize(
    ("before", "needed", "too_weak", "after"),
    [
        (f"{NEIGHBOUR}; {WRITE}", WARP_BARRIER, "", READ_OTHER),
        (f"{OTHER_WARP}; {WRITE}", BARRIER, WARP_BARRIER, READ_OTHER),
        (f"{NEIGHBOUR}; {WRITE}", WARP_BARRIER, "", WRITE_OTHER),
        (f"{NEIGHBOUR}; {WRITE}; {BARRIER}; {READ_OTHER}", WARP_BARRIER, "", WRITE),
        (f"{OTHER_WARP}; {WRITE}; {BARRIER}; {READ_OTHER}", BARRIER, WARP_BARRIER, WRITE),
        # The writer's own later read must not hide the other warp's.
        (
            f"{OTHER_WARP}; {WRITE}; {BARRIER}; {READ_OTHER}; ld.shared.u32 %r, [%cell]",
            BARRIER,
            WARP_BARRIER,
            WRITE,
        ),
        ("red.global.relaxed.add.u32 [%data], 1", BARRIER, "", "ld.global.u32 %r, [%data]"),
    ],
)
def test_threads_race_unless_the_right_barrier_parts_them(before, needed, too_weak, after):
    run(f"{before}; {needed}; {after}")
    with pytest.raises(Fault, match="race"):
        run(f"{before}; {too_weak}; {after}")


def hand_over(barrier=BARRIER, release="release", acquire="acquire", second_barrier=BARRIER):
    """Block 1 writes a word and raises a flag. Block 0, which starts first, waits and reads."""
    return f"""
        @%first_block bra $WAIT;
        setp.eq.u32 %last_thread, %t, 63;
        @%last_thread st.global.u32 [%data+4], 7;
        {barrier};
        @%first_thread atom.global.gpu.{release}.add.u32 %a, [%data], 1;
        bra $END;
    $WAIT:
        @!%first_thread bra $READ;
        ld.global.gpu.{acquire}.u32 %a, [%data];
        setp.eq.u32 %p, %a, 0;
        @%p bra $WAIT;
    $READ:
        {second_barrier};
        ld.global.u32 %r, [%data+4];
    $END:
    """


def test_a_block_can_wait_for_anothers_result():
    assert run(hand_over(), blocks=2).tolist() == [7] * THREADS + [0] * THREADS


@pytest.mark.parametrize(
    "flaw",
    [{"barrier": ""}, {"release": "relaxed"}, {"acquire": "relaxed"}, {"second_barrier": ""}],
)
def test_blocks_race_without_a_barrier_a_release_an_acquire_and_a_barrier(flaw):
    with pytest.raises(Fault, match=r"race with an earlier (write|read)"):
        run(hand_over(**flaw), blocks=2)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("ld.global.u32 %r, [%data+32]", "out of bounds, by thread 0 of block 0, at `ld.global"),
        ("ld.global.u32 %r, [%data+-4]", "out of bounds"),
        ("st.shared.u32 [%cell+772], 1", "out of bounds, by thread 63"),
        ("ld.global.v2.u32 {%a, %r}, [%data+4]", "misaligned"),
        ("ld.shared.u32 %r, [%cell]", "nothing has written"),
        ("mad.wide.u32 %d, %t, 4, %out; ld.global.u32 %r, [%d]", "nothing has written"),
        ("st.shared.b16 [%cell], 1; ld.shared.u32 %r, [%cell]", "nothing has written"),
        ("st.shared.b16 [cells+2], %t", "race with an earlier write, by thread 1"),
        ("st.global.u32 [%data], %t", "race with an earlier write, by thread 1"),
        ("@%first_thread bra $A; bar.sync 0; bra $B; $A: bar.sync 0; $B:", "different barriers"),
        ("@%first_thread shfl.sync.idx.b32 %r, %t, 0, 31, -1", "part of a warp"),
        ("{ .local .b8 own[16]; st.local.u32 [own+16], 1; }", "out of bounds"),
        ("@%first_thread trap", "trap, by thread 0"),
        ("$L: bra $L", "deadlock"),
        ("$L: @%first_thread atom.global.cas.b32 %a, [%data], 1, 2; bra $L", "deadlock"),
    ],
)
def test_undefined_behaviour_is_a_fault(lines, message):
    with pytest.raises(Fault, match=message):
        run(lines)
    if "race" in message or "nothing has written" in message:
        run(lines, check=False)
    else:
        with pytest.raises(Fault, match=message):
            run(lines, check=False)


def test_all_blocks_can_meet_at_a_counter():
    lines = """
        @%first_thread red.global.relaxed.add.u32 [%data], 1;
    $WAIT:
        ld.volatile.global.u32 %r, [%data];
        setp.lt.u32 %p, %r, 100;
        @%p bra $WAIT
    """
    assert set(run(lines, blocks=100)) == {100}
    assert set(run(lines.replace(".volatile", ""), blocks=100, check=False)) == {100}


def test_a_long_loop_that_only_polls_is_no_deadlock():
    lines = """
    $L:
        atom.global.max.u32 %a, [%data], 0;
        add.u32 %r, %r, 1;
        sub.u32 %b, %r, %a;
        setp.lt.u32 %p, %b, 5000;
        @%p bra $L
    """
    assert set(run(lines, check=False)) == {5000}


COPY = "cp.async.ca.shared.global [%cell], [%data], 4; cp.async.commit_group"


@pytest.mark.parametrize("use", ["ld.shared.u32 %r, [%cell]", WRITE])
def test_a_copy_is_in_flight_until_its_group_is_waited_for(use):
    run(f"{COPY}; cp.async.commit_group; cp.async.wait_group 1; {use}")
    with pytest.raises(Fault, match="has not been waited for"):
        run(f"{COPY}; cp.async.wait_group 1; {use}")


def test_a_function_is_called_from_two_places_and_reads_a_table():
    declarations = """
        .global .align 4 .u32 squares[4] = {0, 1, 4, 9};
        .func (.param .b32 result) square(.param .b32 number) {
            .reg .b32 %n<2>;
            .reg .b64 %address;
            ld.param.b32 %n0, [number];
            mad.wide.u32 %address, %n0, 4, squares;
            ld.global.nc.u32 %n1, [%address];
            st.param.b32 [result], %n1;
            ret;
        }
    """
    call = """{
        .param .b32 given; .param .b32 back;
        st.param.b32 [given], %r; call.uni (back), square, (given); ld.param.b32 %r, [back];
    }"""
    lines = f"and.b32 %r, %t, 3; {call} and.b32 %r, %r, 3; add.u32 %r, %r, 2; {call}"
    assert (run(lines, declarations=declarations) == np.where(THREAD % 2, 9, 4)).all()
    with pytest.raises(Fault, match="out of bounds"):
        run(f"mov.u32 %r, 4; {call}", declarations=declarations)
