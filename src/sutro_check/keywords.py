"""Checks on keys that a person typed, with a guess at what a wrong one was meant to be."""

import difflib
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

from sutro_check.errors import InputError

Returned = TypeVar("Returned")


def require_known(keys: Collection[str], known: Collection[str], place: str) -> None:
    for key in keys:
        if key not in known:
            nearest = difflib.get_close_matches(key.lower(), known, n=1)
            listed = f"it takes {', '.join(known) or 'none'}"
            hint = f"the nearest valid one is {nearest[0]!r}" if nearest else listed
            raise InputError(f"{place} has an unknown key {key!r}; {hint}")


def call_with_params(
    function: Callable[..., Returned], params: Mapping[str, Any], /, *arguments: Any, **extra: Any
) -> Returned:
    """Call with a manifest's `[params]`. A misspelt or missing one is a one-line error."""
    signature = inspect.signature(function)
    slots = list(signature.parameters.values())
    if all(slot.kind != slot.VAR_KEYWORD for slot in slots):
        names = [slot.name for slot in slots[len(arguments) :] if slot.name not in extra]
        require_known(params, names, f"[params], as {function.__name__}() takes them,")
    try:
        signature.bind(*arguments, **params, **extra)
    except TypeError as error:
        raise InputError(f"{function.__name__}() can't be called with [params]: {error}") from None
    return function(*arguments, **params, **extra)
