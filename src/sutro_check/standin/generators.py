"""The card's random generators. They are the CPU's, so a seed repeats but gives other numbers."""

from collections.abc import Callable
from typing import Any

import torch

from sutro_check.standin.memory import CUDA, require_card_zero

_Real = torch._C.Generator


class _CardGenerator(_Real):
    @property
    def device(self) -> torch.device:  # type: ignore[override]
        return CUDA

    def graphsafe_get_state(self) -> "_CardGenerator":
        return self


class _AnyGenerator(type):
    def __call__(cls, device: Any = "cpu") -> torch.Generator:
        device = CUDA if device == 0 else torch.device(device)
        if device.type != "cuda":
            return _Real(device)
        require_card_zero(device.index)
        return _CardGenerator()

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _Real)


class Generator(metaclass=_AnyGenerator):
    """Takes the place of `torch.Generator`."""


default = _CardGenerator()
"""The card's default generator. It is separate, so `torch.cuda.manual_seed` leaves the CPU's."""


def draw(operator: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Run a random operator on the card's default generator. Some take no generator argument."""
    host = torch.default_generator
    host_state = host.get_state()
    host.set_state(default.get_state())
    try:
        return operator(*arguments, **keywords)
    finally:
        default.set_state(host.get_state())
        host.set_state(host_state)
