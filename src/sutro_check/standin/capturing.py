"""Records an operator in a graph without running it, or says which rule of capture it breaks."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map, tree_map_only

from sutro_check.standin import generators, memory
from sutro_check.standin.memory import Place, place_of, tensors_in
from sutro_check.standin.refusals import refusal
from sutro_check.standin.schemas import Schema
from sutro_check.standin.streams import Capture

_READS_BACK = {"_local_scalar_dense": ".item()", "equal": "torch.equal", "allclose": "allclose"}
_CHECKS_STATUS = {
    "_linalg_check_errors",
    "_linalg_eigh",
    "_linalg_svd",
    "linalg_eig",
    "linalg_pinv",
}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}

_templates: dict[str, Any] = {}


def record(
    capture: Capture, schema: Schema, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    """Records an operator, and returns its result tensors. They hold no values until a replay."""
    bound = schema.bind(arguments, keywords)
    if breach := _breach(schema, bound):
        raise capture.breach(breach)
    if any(tensor.layout != torch.strided for tensor in tensors_in(bound.values())):
        raise refusal("sparse tensors in a CUDA graph")

    returned = _results(schema, bound, arguments, keywords)
    given = tensors_in(bound.values())
    results = [None if any(t is old for old in given) else t for t in tensors_in([returned])]
    for tensor in tensors_in(results):
        capture.recording.made(tensor, written=not schema.allocator)
    if not schema.allocator:
        capture.count_node()
        arguments, keywords = tree_map_only(Tensor, _frozen_if_host, (arguments, keywords))
        capture.recording.add(schema.kernel, arguments, keywords, results, not schema.random)
    return returned


def _breach(schema: Schema, bound: Mapping[str, Any]) -> str | None:
    name = schema.name
    if name in _READS_BACK:
        return f"{_READS_BACK[name]} reads a value back to the host, as bool() and float() do"
    if name in _CHECKS_STATUS:
        return "torch.linalg reads its status back to the host: use an _ex function, if it has one"
    if name == "copy_":
        return _copy_breach(bound)
    if name in _INDEXING:
        return _indexing_breach(bound)
    if torch.Tag.dynamic_output_shape in schema.operator.tags and not bound.get("output_size"):
        return f"the shape of {name}'s result depends on the data"
    return None


def _copy_breach(bound: Mapping[str, Any]) -> str | None:
    places = {place_of(tensor) for tensor in tensors_in([bound["self"], bound["src"]])}
    if places == {Place.CARD} or (Place.PINNED in places and bound.get("non_blocking")):
        return None
    if memory.call.compiled and memory.on_card(bound["self"]):  # it becomes a constant
        return None
    return "a copy between the host and the card needs pinned memory and non_blocking=True"


def _indexing_breach(bound: Mapping[str, Any]) -> str | None:
    indices = tensors_in(bound["indices"])
    if not memory.call.compiled and not all(map(memory.on_card, indices)):
        return "an index, such as a list, is copied from the host"
    if not any(index.dtype in (torch.bool, torch.uint8) for index in indices):
        return None
    values = bound.get("values")
    if values is not None and len(indices) == values.numel() == 1 and not bound.get("accumulate"):
        return None  # torch turns this into masked_fill
    return "indexing by a mask has a shape that depends on the data: use torch.where"


def _frozen_if_host(tensor: Tensor) -> Tensor:
    """Copies a host tensor. CUDA passes it by value, so a replay must not see later changes."""
    return tensor.clone() if place_of(tensor) is Place.HOST else tensor


def _results(
    schema: Schema, bound: Mapping[str, Any], arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    if all(schema.returned) and not set(schema.written) & set(keywords):  # all in place
        results = [bound[str(name)] for name in schema.returned]
    else:
        templates = _template(schema, arguments, keywords)
        templates = [templates] if len(schema.returned) == 1 else templates or []
        results = [
            _resized(bound[name], template) if name else tree_map_only(Tensor, _blank, template)
            for name, template in zip(schema.returned, templates, strict=True)
        ]
    return results[0] if len(results) == 1 else tuple(results) or None


def _template(schema: Schema, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """The operator's results as meta tensors, which have shapes, strides and dtypes but no data.

    They come from a run on zeros, because the real operands may hold no values yet.
    """
    key = repr((schema.operator, tree_map(_form, (arguments, keywords))))
    if key not in _templates:
        random_state = generators.default.get_state()
        try:
            results = _trial(schema, arguments, keywords, "cpu")
        except (RuntimeError, IndexError):  # it refuses zeros, as an integer division does
            results = _trial(schema, arguments, keywords, "meta")
        generators.default.set_state(random_state)
        _templates[key] = tree_map_only(Tensor, lambda result: _blank(result, "meta"), results)
    return _templates[key]


def _trial(
    schema: Schema, arguments: Sequence[Any], keywords: Mapping[str, Any], device: str
) -> Any:
    def blank(value: Any) -> Any:
        if isinstance(value, Tensor):
            return _blank(value, device).zero_()
        return None if isinstance(value, torch._C.Generator) else value

    given, named = tree_map(blank, (arguments, keywords))
    return schema.kernel(*given, **named)


def _form(value: Any) -> Any:
    return f"{value.dtype}{value.shape}{value.stride()}" if isinstance(value, Tensor) else value


def _blank(like: Tensor, device: str = "cpu") -> Tensor:
    return torch.empty_strided(like.shape, like.stride(), dtype=like.dtype, device=device)


def _resized(out: Tensor, template: Tensor) -> Tensor:
    return out if out.shape == template.shape else out.resize_(template.shape)
