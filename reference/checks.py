"""Checks of a learner's parameters, which come from a user's manifest."""

import math

from sutro_check.errors import InputError


def require_integer(name: str, value: object, least: int, most: float = math.inf) -> None:
    if type(value) is not int or not least <= value <= most:
        bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise InputError(f"{name} must be a whole number {bounds}, not {value!r}")
