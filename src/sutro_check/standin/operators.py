"""Sees each operator after autograd and autocast: checks its devices, then runs or records it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet
from torch.utils._python_dispatch import TorchDispatchMode

from sutro_check.standin import capturing, exactness, functions, memory, streams
from sutro_check.standin.memory import Place, on_card, tensors_in
from sutro_check.standin.notes import note
from sutro_check.standin.refusals import refusal
from sutro_check.standin.schemas import Schema, schema_of

_TAKES_HOST_OPERANDS = re.compile(
    r"_?index(_put(_impl)?_?)?|_foreach_(copy|addc\w+)|\w*ctc_loss\w*"
)
_NO_CPU_KERNEL = re.compile(
    r"from the '\w*CPU' backend|not implemented for '(Half|BFloat16|Float8)"
)


class Operators(TorchDispatchMode):  # type: ignore[no-untyped-call]
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # with True, torch would import Dynamo, which takes seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        schema, keywords = schema_of(func), kwargs or {}
        if schema.custom:
            return self._run_custom(schema, args, keywords)
        with torch._C.DisableTorchFunction():
            if schema.composite:  # inference mode leaves these whole
                with self:
                    return func._op_dk(DispatchKey.CompositeImplicitAutograd, *args, **keywords)
            return func(*args, **keywords) if schema.view else _run(schema, args, keywords)

    def _run_custom(
        self, schema: Schema, arguments: Sequence[Any], keywords: Mapping[str, Any]
    ) -> Any:
        """Runs a `torch.library` operator. Its Python body runs at once, even during a capture."""
        with torch._C.DisableTorchFunction():
            card = any(map(on_card, tensors_in((*arguments, *keywords.values()))))
        keys = DispatchKeySet(DispatchKey.CUDA if card else DispatchKey.CPU)
        with self, functions.observed():
            return schema.operator.redispatch(keys, *arguments, **keywords)


def _run(schema: Schema, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    operands = tensors_in((*arguments, *keywords.values()))
    place = _place(schema, operands)
    if place is Place.CARD:
        _require_one_device(schema, arguments, keywords, operands)
        returned = _on_card(schema, arguments, keywords, operands)
    else:
        returned = schema.operator(*arguments, **keywords)
    if place is not Place.HOST and not any(schema.returned):
        for result in tensors_in([returned]):
            memory.mark(result, place)
    return returned


def _place(schema: Schema, operands: Sequence[Tensor]) -> Place:
    """Where the operator runs. One with no operands follows the function that called it."""
    if memory.call.place and not schema.written:
        return memory.call.place
    deciding = operands or tensors_in(memory.call.arguments)
    return Place.CARD if any(map(on_card, deciding)) else Place.HOST


def _require_one_device(
    schema: Schema, arguments: Sequence[Any], keywords: Mapping[str, Any], operands: list[Tensor]
) -> None:
    """Raises torch's error for mixed devices. Most operators accept only scalars from the host."""
    if all(map(on_card, operands)) or schema.name == "copy_" or memory.call.place:
        return
    bound = schema.bind(arguments, keywords)
    if _TAKES_HOST_OPERANDS.fullmatch(schema.name.removesuffix("_")):
        needed = operands[:1] if "index" in schema.name else []
    else:
        needed = [tensor for tensor in operands if tensor.dim() and tensor.numel()]
        needed += tensors_in(bound.get(name) for name in schema.written)
    if not all(map(on_card, needed)):
        raise RuntimeError(
            "Expected all tensors to be on the same device, but found at least two devices, "
            f"cuda:0 and cpu! (in {schema.name})"
        )


def _on_card(
    schema: Schema, arguments: Sequence[Any], keywords: Mapping[str, Any], operands: list[Tensor]
) -> Any:
    try:
        if capture := streams.current_capture():
            returned = capturing.record(capture, schema, arguments, keywords)
        else:
            returned = schema.kernel(*arguments, **keywords)
    except RuntimeError as error:
        if str(error) == "ZeroDivisionError":
            raise refusal("an integer division by zero, which is no error on a card") from error
        if _NO_CPU_KERNEL.search(str(error)):
            dtype = f" on {operands[0].dtype}" if operands else ""
            raise refusal(f"{schema.operator}{dtype}, which has no CPU kernel") from error
        raise
    if schema.allocator and returned.layout == torch.strided:
        memory.fill_as_new(returned.untyped_storage(), returned.dtype)
    if schema.random:
        note(exactness.RANDOM)
    elif caveat := exactness.caveat(
        schema.name, arguments, keywords, operands + tensors_in([returned])
    ):
        note(caveat)
    return returned
