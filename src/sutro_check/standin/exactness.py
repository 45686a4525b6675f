"""Which operators give the same bits on the CPU as on a card. Any that is not listed may not."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from sutro_check.standin.substitutes import CONVOLUTIONS, PRODUCTS

RANDOM = "CUDA's random numbers"

_NO_ROUNDING = frozenset(
    """
    _local_scalar_dense _to_copy abs all amax amin any argmax argmin cat ceil clamp clamp_max
    clamp_min clone constant_pad_nd copy count_nonzero empty empty_like empty_strided eq equal eye
    fill flip floor full full_like gather ge gt index index_fill index_select isinf isnan le
    logical_and logical_not logical_or lt masked_fill masked_select max maximum min minimum
    nan_to_num ne neg new_empty new_empty_strided new_full new_ones new_zeros nonzero ones ones_like
    relu repeat roll round scalar_tensor sign stack tril triu trunc where zero zeros zeros_like
    """.split()  # noqa: SIM905
)
_ONE_ROUNDING = frozenset({"add", "sub", "rsub", "mul", "div", "reciprocal"})
_TIES = frozenset({"sort", "topk", "kthvalue", "median", "mode"})
_SCATTERS = frozenset({"scatter", "index_put", "_index_put_impl", "index_copy", "put"})


def caveat(
    name: str, arguments: Sequence[Any], keywords: Mapping[str, Any], tensors: Sequence[Tensor]
) -> str | None:
    """Why a card may give other bits for this operator, or None.

    `tensors` are its operands and results.
    """
    name = name.removesuffix("_")
    if name in _NO_ROUNDING or (name == "sort" and keywords.get("stable")):
        return None
    if name in _TIES:
        return "the order of ties in torch's sorts"
    if name == "scatter" and not isinstance(arguments[3], Tensor):
        return None  # it writes one number everywhere, as `one_hot` does, so order can't matter
    if name in _SCATTERS:
        return "the order of repeated indices in torch's scatters"
    floats = {t.dtype for t in tensors if t.is_floating_point() or t.is_complex()}
    if not floats or (name in _ONE_ROUNDING and _rounds_once(name, arguments, keywords, floats)):
        return None
    if name in PRODUCTS or name in CONVOLUTIONS or "attention" in name:
        return "the rounding of a library's matrix products"
    return "the rounding of torch's sums and functions"


def _rounds_once(
    name: str, arguments: Sequence[Any], keywords: Mapping[str, Any], floats: set[torch.dtype]
) -> bool:
    """Whether the call is a single IEEE 754 operation, so that a card gives the same bits.

    It is not if it has an `alpha`, which CUDA fuses, or divides by a scalar, which CUDA does by
    multiplying by the reciprocal.
    """
    if floats not in ({torch.float32}, {torch.float64}) or len(arguments) > 2:
        return False
    if keywords.get("alpha", 1) != 1 or keywords.get("rounding_mode"):
        return False
    return name != "div" or (isinstance(arguments[1], Tensor) and arguments[1].dim() > 0)
