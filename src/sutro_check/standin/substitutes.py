"""Stand-ins for operators that the CPU lacks, or runs far too slowly in 16 bits.

Like a tensor core, they multiply and add in FP32 and round once.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from sutro_check.standin.refusals import refusal

aten: Any = torch.ops.aten

_HALVES = (torch.float16, torch.bfloat16)
PRODUCTS = {"mm", "bmm", "mv", "dot", "addmm", "addbmm", "baddbmm", "addmv", "_addmm_activation"}
CONVOLUTIONS = {"convolution", "convolution_backward"}


def kernel_for(operator: Any) -> Callable[..., Any]:
    """What computes an operator on the card's tensors."""
    name = operator.overloadpacket.__name__
    if name.removesuffix("_") in PRODUCTS:
        return functools.partial(_product, operator)
    if name in CONVOLUTIONS:
        return functools.partial(_widened, operator)
    return _ATTENTION.get(name, operator)


def _product(operator: Any, *arguments: Any, out: Tensor | None = None, **keywords: Any) -> Any:
    name = operator.overloadpacket.__name__
    operands = [argument for argument in arguments if isinstance(argument, Tensor)]
    dtype = operands[-1].dtype
    if not (dtype.is_floating_point or dtype.is_complex):
        raise RuntimeError(f"CUDA has no {name} of {dtype}: multiply floats, or use torch._int_mm")
    out_dtype = keywords.pop("out_dtype", None) or next(iter(arguments[len(operands) :]), None)
    if out_dtype is None and not _is_slow(dtype):
        return operator(*operands, **keywords, **({} if out is None else {"out": out}))
    checked = operands if out_dtype is None else operands[-2:]
    if dtypes := {operand.dtype for operand in checked} - {dtype}:
        raise RuntimeError(f"{name} needs operands of one dtype, not {dtypes.pop()} and {dtype}")
    result = getattr(aten, name.removesuffix("_"))(*map(wide, operands), **keywords)
    out = operands[0] if name.endswith("_") else out
    if out is None:
        return result.to(out_dtype or dtype)
    return (out if out.shape == result.shape else out.resize_(result.shape)).copy_(result)


def _widened(operator: Any, first: Tensor, *others: Any) -> Any:
    if not _is_slow(first.dtype):
        return operator(first, *others)
    results = operator(*map(wide, (first, *others)))
    if isinstance(results, Tensor):
        return results.to(first.dtype)
    return tuple(result if result is None else result.to(first.dtype) for result in results)


@functools.cache
def _is_slow(dtype: torch.dtype) -> bool:
    """Without instructions for a 16-bit type, torch multiplies 50 times slower than in FP32."""
    if dtype == torch.bfloat16:
        return not torch.cpu._is_avx512_bf16_supported()
    return dtype == torch.float16


def wide(value: Any) -> Any:
    """A 16-bit float tensor in FP32, and anything else as it is."""
    return value.float() if isinstance(value, Tensor) and value.dtype in _HALVES else value


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
) -> tuple[Tensor, Tensor]:
    """The attended values `(B, H, Q, Dv)`, and the log of each softmax sum `(B, H, Q)`."""
    if dropout_p or (is_causal and query.shape[-2] != key.shape[-2]):
        raise refusal("CUDA's own attention operators with dropout or an oblong causal mask")
    depth = max(query.shape[-1], value.shape[-1])  # the CPU's kernel wants one depth for all three
    padded = [
        torch.nn.functional.pad(tensor.float(), (0, depth - tensor.shape[-1])).contiguous()
        for tensor in (query, key, value)
    ]
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    values, log_sums = aten._scaled_dot_product_flash_attention_for_cpu(
        *padded, is_causal=is_causal, attn_mask=wide(bias), scale=scale
    )
    return values[..., : value.shape[-1]].to(query.dtype).contiguous(), log_sums.contiguous()


def _flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float = 0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    *,
    scale: float | None = None,
) -> tuple[Any, ...]:
    if query.dtype not in _HALVES:
        raise RuntimeError("FlashAttention only supports fp16 and bf16 data types")
    results = _attend(query, key, value, None, dropout_p, is_causal, scale)
    unused = [query.new_zeros(0) for _ in range(5)]
    return *results, *unused[:2], query.shape[-2], key.shape[-2], *unused[2:]


def _efficient_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_bias: Tensor | None,
    compute_log_sumexp: bool,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
) -> tuple[Tensor, ...]:
    values, log_sums = _attend(query, key, value, attn_bias, dropout_p, is_causal, scale)
    padding = 0, -query.shape[-2] % 32  # as CUDA's kernel pads it
    log_sums = torch.nn.functional.pad(log_sums, padding, value=torch.inf)
    return values, log_sums, query.new_zeros(0), query.new_zeros(0)


_ATTENTION: dict[str, Callable[..., Any]] = {
    "_scaled_dot_product_flash_attention": _flash_attention,
    "_scaled_dot_product_efficient_attention": _efficient_attention,
}
