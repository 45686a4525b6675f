"""Emulates CUDA's autocast.

The CPU's autocast already runs the same matrix products in 16 bits. This adds the functions that
only CUDA's casts up to FP32.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from sutro_check.standin.substitutes import wide

_IN_FP32 = frozenset(
    """
    __pow__ __rdiv__ __rpow__ __rtruediv__ acos asin cosh cosine_similarity cross_entropy cumprod
    cumsum dist erfinv exp expm1 group_norm layer_norm linalg_matrix_norm linalg_norm
    linalg_vector_norm log log10 log1p log2 log_softmax logsumexp norm normalize pow prod reciprocal
    renorm rsqrt sinh softmax softmin softplus square sum tan
    """.split()  # noqa: SIM905
)


def call(func: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    if (
        getattr(func, "__name__", None) in _IN_FP32
        and torch.is_autocast_enabled("cuda")
        and "out" not in keywords
    ):
        arguments = [wide(argument) for argument in arguments]
    return func(*arguments, **keywords)


def install() -> None:
    """Entering CUDA's autocast also enters the CPU's, which is the one that our tensors obey."""
    region: Any = torch.autocast
    enter, leave = region.__enter__, region.__exit__

    def enter_both(self: Any) -> Any:
        if self.device == "cuda":
            twin = region("cpu", self.fast_dtype, self._enabled, self._cache_enabled)
            vars(self).setdefault("_twins", []).append(enter(twin))
        return enter(self)

    def leave_both(self: Any, *error: Any) -> Any:
        leave(self, *error)
        if self.device == "cuda":
            leave(self._twins.pop(), *error)

    region.__enter__, region.__exit__ = enter_both, leave_both
