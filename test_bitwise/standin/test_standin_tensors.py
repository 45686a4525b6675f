"""Devices, generators, 16-bit products, autocast and torch.compile on the stand-in for CUDA."""

import copy
import threading

import numpy as np
import pytest

pytest.importorskip("triton", reason="needs the `gpu` extra")
torch = pytest.importorskip("torch", reason="needs the `gpu` extra")

from sutro_check import standin  # noqa: E402
from sutro_check.testing.forked import on_both, on_the_standin  # noqa: E402

F = torch.nn.functional


@on_both
def test_every_spelling_of_cuda_puts_a_plain_tensor_on_the_card():
    host = torch.ones(2)
    card = host.cuda()
    with torch.device("cuda"):
        by_default = torch.ones(2)
    spellings = [
        card,
        by_default,
        *(host.to(name) for name in ("cuda", "cuda:0", 0, torch.device("cuda"), card)),
        *(torch.ones(2, device=name) for name in ("cuda", 0, torch.device(0), card.device)),
        host.to(device=torch.cuda.current_device(), non_blocking=True),
        host.double().to("cuda", torch.float32),
        host.type_as(card),
        host.pin_memory().cuda(non_blocking=True),
        torch.tensor([1.0, 1.0], device="cuda"),
        torch.as_tensor(np.ones(2, np.float32), device="cuda"),
        torch.ones_like(host, device="cuda"),
        card.new_ones(2),
        card.new_tensor([1, 1]),
        card.new([1, 1]),
        copy.deepcopy(card),
        torch.vmap(lambda row: row * torch.ones(2, device=row.device))(card[None])[0],
    ]
    for index, tensor in enumerate(spellings):
        found = type(tensor), tensor.is_cuda, str(tensor.device), tensor.dtype, tensor.tolist()
        assert found == (torch.Tensor, True, "cuda:0", torch.float32, [1, 1]), index
    for tensor in (host, host + 1, card.cpu(), card.to(host), card.new_ones(2, device="cpu")):
        assert (tensor.is_cuda, tensor.device.type) == (False, "cpu")
    assert (host.is_pinned(), torch.ones(2, pin_memory=True).is_pinned()) == (False, True)


@on_both
def test_a_move_copies_and_staying_put_does_not():
    host = torch.zeros(2)
    card = host.cuda()
    card += 1
    card.cpu().zero_()
    assert (host.tolist(), card.tolist()) == ([0, 0], [1, 1])
    assert card.cuda() is card.to("cuda") is card
    assert host.cpu() is host


@on_both
def test_host_and_card_mix_only_where_cuda_lets_them():
    host, card = torch.ones(2, 2), torch.ones(2, 2, device="cuda")
    for mixed in (
        lambda: card + host,
        lambda: card @ host,
        lambda: torch.cat([card, host]),
        lambda: host[card.long()],
        lambda: torch.nn.Linear(2, 2)(card),
        lambda: torch.rand(2, device="cuda", generator=torch.Generator()),
    ):
        with pytest.raises(RuntimeError, match="device"):
            mixed()
    with pytest.raises(TypeError, match=r"Use Tensor\.cpu"):
        np.asarray(card)
    assert (card * torch.tensor(3.0))[host.long()].sum() == 24
    assert host.copy_(card + 1).sum() == 8


@on_both
def test_gradients_follow_their_tensors_and_backward_may_name_cuda():
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return 2 * x

        @staticmethod
        def backward(ctx, gradient):
            assert gradient.is_cuda
            return gradient * torch.full((2,), 2.0, device="cuda")

    host = torch.ones(2, requires_grad=True)
    Double.apply(host.cuda()).sum().backward()
    assert (host.grad.is_cuda, host.grad.tolist()) == (False, [2, 2])


@on_both
def test_torchs_own_training_tools_agree_on_the_device():
    model, x = torch.nn.Linear(2, 2).cuda(), torch.ones(3, 2, device="cuda")
    optimizer, scaler = torch.optim.SGD(model.parameters(), 1), torch.amp.GradScaler(init_scale=4)
    wanted = model.bias.detach() - 3
    with torch.autocast("cuda"):
        loss = torch.utils.checkpoint.checkpoint(model, x, use_reentrant=False).sum()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    torch.testing.assert_close(model.bias.detach(), wanted)
    assert torch.func.jvp(torch.square, (x,), (x,))[1].sum() == 12


@on_both
def test_another_thread_sees_the_card():
    made = []
    thread = threading.Thread(target=lambda: made.append(torch.ones(2, device="cuda") + 1))
    thread.start()
    thread.join()
    assert made[0].is_cuda


@on_both
def test_the_card_has_random_streams_of_its_own():
    def draws(seed_with):
        seed_with(1)
        return torch.rand(4, device="cuda").tolist(), torch.rand(4).tolist()

    assert draws(torch.manual_seed) == draws(torch.manual_seed)
    (card, host), (card_again, host_again) = (draws(torch.cuda.manual_seed) for _ in range(2))
    assert card == card_again
    assert host != host_again
    generator = torch.Generator("cuda")
    assert isinstance(generator, torch.Generator)
    own = [torch.rand(4, device="cuda", generator=generator.manual_seed(2)) for _ in range(2)]
    assert own[0].tolist() == own[1].tolist() != card


@on_both
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_short_products_add_in_fp32(dtype):
    """4,097 ones add up to neither type's nearest number unless the sum is wide."""
    ones = torch.ones(8, 4097, device="cuda", dtype=dtype)
    assert (ones @ ones.T).dtype == dtype
    assert (ones @ ones.T).unique().tolist() == [4096]
    assert torch.mm(ones, ones.T, out_dtype=torch.float32).unique().tolist() == [4097]
    out = torch.zeros(1, 8, 9, device="cuda")
    torch.bmm(ones[None], ones.T[None], out_dtype=torch.float32, out=out[..., :8])
    assert out[0, 0].tolist() == [4097] * 8 + [0]
    with pytest.raises(RuntimeError):
        ones @ ones.T.float()
    with pytest.raises(RuntimeError):
        ones.long() @ ones.T.long()


@on_both
def test_attention_gives_the_values_and_the_log_sums_of_its_definition():
    torch.manual_seed(0)
    query, key, value = (torch.randn(1, 2, n, 16, device="cuda").half() for n in (40, 24, 24))
    scores = query.float() @ key.float().mT / 4
    wanted = scores.softmax(-1) @ value.float()
    flash = torch.ops.aten._scaled_dot_product_flash_attention(query, key, value)
    efficient = torch.ops.aten._scaled_dot_product_efficient_attention(
        query, key, value, None, True
    )
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.EFFICIENT_ATTENTION):
        public = F.scaled_dot_product_attention(query, key, value)
    for found in (flash[0], efficient[0], public):
        assert found.dtype == torch.float16
        torch.testing.assert_close(found.float(), wanted, atol=3e-3, rtol=0)
    for found in (flash[1], efficient[1][..., :40]):
        torch.testing.assert_close(found, scores.logsumexp(-1), atol=1e-3, rtol=0)


@on_both
def test_autocast_narrows_products_and_widens_sums():
    x = torch.ones(4, 4, device="cuda")
    with torch.autocast("cuda"):
        product = x @ x
        assert product.dtype == torch.float16
        assert {product.sum().dtype, product.softmax(0).dtype, (product**2).dtype} == {x.dtype}
        with torch.autocast("cuda", enabled=False):
            assert (x @ x).dtype == torch.float32
    with torch.autocast("cuda", torch.bfloat16):
        assert F.linear(x, x).dtype == torch.bfloat16
    assert (x @ x).dtype == torch.float32


@on_the_standin
def test_compiled_and_scripted_code_runs_as_it_is_written():
    import torch._inductor.config

    torch._inductor.config.compile_threads = 1

    @torch.compile(mode="max-autotune", fullgraph=True)
    def scale(x):
        return x * torch.tensor([2.0, 3.0], device=x.device)  # a constant, once compiled

    @torch.jit.script
    def shift(x):
        return x + torch.ones(2, device="cuda")

    model, x = torch.compile(torch.nn.ReLU()), torch.ones(2, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = model(shift(scale(x)))
    graph.replay()
    assert y.tolist() == [3, 4]
    assert standin.caveats() == ["the rounding of torch.compile's fused kernels"]


@on_the_standin
def test_the_card_is_one_a100_and_its_new_memory_holds_ones():
    properties = torch.cuda.get_device_properties(0)
    assert (torch.cuda.get_device_capability(), properties.multi_processor_count) == ((8, 0), 108)
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        torch.ones(1, device="cuda:1")
    torch.full((1000,), 7.0, device="cuda")  # dropped, so malloc has its memory to give
    assert torch.empty(1000, device="cuda").tolist() == [1] * 1000
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        kept = torch.empty(2, dtype=torch.int32, device="cuda")
        total = kept + torch.empty(2, dtype=torch.float16, device="cuda")
    graph.replay()
    assert total.tolist() == [2, 2]


ROUNDING = "the rounding of torch's sums and functions"
CAVEATS = {
    "((x + x) * x - x / x).clamp_min(0).T.contiguous().argmax(0).cumsum(0)": [],
    "x.cpu().exp().sum()": [],
    "x.sort(stable=True)": [],
    "x.sum()": [ROUNDING],
    "x / 3": [ROUNDING],
    "x.add(x, alpha=3)": [ROUNDING],
    "x.half() * 0.1": [ROUNDING],
    "x @ x": ["the rounding of a library's matrix products"],
    "x.long().topk(1)": ["the order of ties in torch's sorts"],
    "torch.nn.functional.one_hot(x.long(), 3)": [],
    "x.scatter(0, x.long(), x)": ["the order of repeated indices in torch's scatters"],
    "torch.randperm(3, device='cuda')": ["CUDA's random numbers"],
}


@on_the_standin
@pytest.mark.parametrize("expression", CAVEATS)
def test_caveats_name_what_ieee_754_leaves_open(expression):
    eval(expression, {"torch": torch, "x": torch.ones(2, 2, device="cuda")})
    assert standin.caveats() == CAVEATS[expression]
