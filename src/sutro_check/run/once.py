"""Shares one result, or one failure, among all the rules that ask for it."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from sutro_check.errors import InputError, LearnerError, UnavailableError

_Method = TypeVar("_Method", bound=Callable[..., Any])


def once(method: _Method) -> _Method:
    """Run a method once for each object and arguments.

    A later call returns the same value, or raises the same exception object. So a learner that
    hangs is waited for once, and the plugin can tell that two rules have met the same fault.
    """

    @functools.wraps(method)
    def remembered(self: object, *arguments: object) -> Any:
        results, key = vars(self).setdefault("_results", {}), (method.__name__, *arguments)
        if key not in results:
            try:
                results[key] = method(self, *arguments)
            except (InputError, LearnerError, UnavailableError) as error:
                results[key] = error
        if isinstance(results[key], Exception):
            raise results[key]
        return results[key]

    return cast(_Method, remembered)
