"""Triton launches on the stand-in. The emulator's own tests cover what the instructions do."""

import functools
import re

import pytest

triton = pytest.importorskip("triton", reason="needs the `gpu` extra")
torch = pytest.importorskip("torch", reason="needs the `gpu` extra")

import triton.language as tl  # noqa: E402

from sutro_check import standin  # noqa: E402
from sutro_check.kernels import emulator  # noqa: E402
from sutro_check.testing.forked import on_both, on_the_standin  # noqa: E402


@triton.jit
def scale(source, target, factor, count, block: tl.constexpr = 32):
    index = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(target + index, tl.load(source + index, index < count) * factor, index < count)


@triton.jit
def mixed(pair, table, absent, short: tl.float16, wide, flag):
    through_table = tl.load(tl.load(table).to(tl.pointer_type(tl.float32)))
    total = tl.load(pair[0]) + pair[1] + through_table + short + (wide >> 32) + flag
    tl.store(pair[0], total)


@triton.jit
def foreign(x):
    value = tl.inline_asm_elementwise("mov.u32 $0, %envreg3;", "=r", [], tl.int32, False, 1)
    tl.store(x, value)


@triton.jit
def root(x):
    tl.store(x, tl.sqrt(tl.load(x)))


@triton.jit
def racing(x):
    tl.store(x, tl.program_id(0))


@triton.jit
def misspelt(x):
    tl.store(x, tl.lode(x))  # the error quotes this comment, which names nvcc


def ones(count=40):
    return torch.ones(count, device="cuda")


@on_both
def test_a_kernel_runs_with_no_caveat_if_its_arithmetic_is_exact():
    scale[lambda meta: (triton.cdiv(40, meta["block"]),)](
        ones(), y := ones(), 3.0, 39, enable_fp_fusion=False
    )
    assert (y.tolist(), standin.caveats()) == ([3] * 39 + [1], [])


@on_the_standin
def test_an_approximate_instruction_is_a_caveat():
    root[(1,)](ones())
    assert standin.caveats() == ["the rounding of sqrt in the kernel root"]


@on_both
def test_tuples_address_tables_and_every_kind_of_scalar_reach_the_kernel():
    x, hidden = ones(1), 100 * ones(1)
    table = torch.tensor([hidden.data_ptr()], device="cuda")
    mixed[(1,)]((x, 10), table, None, 0.5, 1000 << 32, True)
    assert x.item() == 1112.5


@on_both
def test_kernels_in_forward_and_backward_are_captured_with_their_temporaries():
    class Triple(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            scale[(2,)](x, y := torch.empty_like(x), 3.0, 40)
            return y

        @staticmethod
        def backward(ctx, gradient):
            return Triple.forward(ctx, gradient.contiguous())

    def gradient():
        return torch.autograd.grad(Triple.apply(x).square().sum(), x)[0]

    x, side = ones().requires_grad_(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        gradient()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=side):
        found = gradient()
    for value in (1, 2):
        x.data.fill_(value)
        graph.replay()
        assert found.tolist() == [18 * value] * 40


@on_both
@pytest.mark.parametrize("device_types", [None, "cuda"])
def test_a_custom_operator_launches_its_kernel_and_is_captured(device_types):
    @torch.library.custom_op("entry::triple", mutates_args=(), device_types=device_types)
    def triple(x: torch.Tensor) -> torch.Tensor:
        scale[(2,)](x, y := torch.empty(40, device=x.device), 3.0, 40)
        return y

    x = ones()
    assert triple(x).tolist() == [3] * 40
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = torch.ops.entry.triple(x + 1)
    x.fill_(2)
    graph.replay()
    assert (y.is_cuda, y.tolist()) == (True, [9] * 40)


@on_the_standin
def test_autotuning_takes_the_first_configuration_that_fits_and_compiles_no_more():
    too_many_threads = triton.Config({"block": 32}, num_warps=64)
    configs = [too_many_threads, triton.Config({"block": 64}), triton.Config({"block": "wrong"})]
    tuned = triton.autotune(configs, key=["count"], restore_value=["target"])(scale)
    tuned[(1,)](x := ones(), x, 3.0, 40)
    assert (tuned.best_config, x.tolist()) == (configs[1], [3] * 40)
    assert "the configuration that autotuning picks" in standin.caveats()


@on_the_standin
def test_a_kernels_own_faults_are_the_entrys():
    for launch, kind, words in (
        (lambda: scale[(2,)](ones(), ones(), 3.0, 41), emulator.Fault, r"triton\.py:\d+"),
        (lambda: scale[(2,)](ones().cpu(), ones(), 3.0, 40), ValueError, "cpu tensor"),
        (lambda: scale[(1, 65_536)](ones(), ones(), 3.0, 40), RuntimeError, "invalid argument"),
        (lambda: misspelt[(1,)](ones()), Exception, "lode"),
    ):
        with pytest.raises(kind, match=words) as raised:
            launch()
        assert standin.why_not_checked(raised.value) is None
    racing[(2,)](ones())  # races are looked for only on request


@functools.partial(on_the_standin, races="note")
def test_a_race_can_be_a_caveat_that_names_its_line_and_lets_the_kernel_finish():
    count = 32 * emulator.dispatch.WATCHED_BLOCKS  # so many events that the watch ends early
    scale[(count // 32,)](ones(count), y := ones(count), 3.0, count)
    assert (bool((y == 3).all()), standin.caveats()) == (True, [])
    racing[(50_000,)](x := ones())
    [caveat] = standin.caveats()
    assert re.search(r"data race \(racing: .* of block 1, .*triton\.py:\d+", caveat)
    assert x[0].item() == 49_999


@functools.partial(on_the_standin, races="raise")
def test_races_are_found_on_request():
    with pytest.raises(emulator.Fault, match="race"):
        racing[(2,)](ones())


@on_the_standin
def test_an_instruction_that_the_emulator_lacks_is_not_checked():
    with pytest.raises(standin.CannotEmulateError, match=r"the kernel foreign.*envreg3"):
        foreign[(1,)](ones())
