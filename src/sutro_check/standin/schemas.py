"""What the stand-in needs to know of each of torch's operators, worked out once from its schema."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from sutro_check.standin import generators, substitutes

_UNDECLARED_VIEWS = {"_unsafe_view", "unsafe_split", "unsafe_split_with_sizes", "is_same_size"}
_TORCHS_OWN = {"aten", "prim", "prims", "profiler"}
_ALLOCATORS = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}


@dataclass(frozen=True)
class Schema:
    operator: Any
    name: str
    kernel: Callable[..., Any]
    """The function that computes the operator on the card's tensors."""
    custom: bool
    """Whether it was defined with `torch.library`."""
    composite: bool
    """Whether it has no kernel of its own, and only calls other operators."""
    view: bool
    """Whether it reads and writes no tensor data."""
    allocator: bool
    random: bool
    parameters: tuple[str, ...]
    written: tuple[str, ...]
    returned: tuple[str | None, ...]
    """For each result, the parameter that it is, or None if it is new."""

    def bind(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
        return dict(zip(self.parameters, arguments, strict=False)) | dict(keywords)


@functools.cache
def schema_of(operator: Any) -> Schema:
    name, declared = operator.overloadpacket.__name__, operator._schema
    written = {
        frozenset(parameter.alias_info.before_set) or parameter.name: parameter.name
        for parameter in declared.arguments
        if parameter.alias_info and parameter.alias_info.is_write
    }
    returned = [
        written.get(frozenset(result.alias_info.before_set)) if result.alias_info else None
        for result in declared.returns
    ]
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, operator.name())
    kernel = substitutes.kernel_for(operator)
    random = torch.Tag.nondeterministic_seeded in operator.tags and "attention" not in name
    return Schema(
        operator,
        name,
        functools.partial(generators.draw, kernel) if random else kernel,
        custom=operator.namespace not in _TORCHS_OWN,
        composite=has_kernel("CompositeImplicitAutograd") and not has_kernel("CPU"),
        view=operator.namespace == "profiler"
        or operator.is_view
        or torch.Tag.inplace_view in operator.tags
        or name in _UNDECLARED_VIEWS,
        allocator=name in _ALLOCATORS,
        random=random,
        parameters=tuple(parameter.name for parameter in declared.arguments),
        written=tuple(written.values()),
        returned=tuple(returned),
    )
