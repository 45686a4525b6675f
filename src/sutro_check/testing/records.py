"""The entries of docs/records.md, called in this process."""

import runpy
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from sutro_check.base.layout import suite_folder
from sutro_check.tiers import Tier


@cache
def learner(name: str) -> dict[str, Any]:
    """The names that the entry's learner.py defines."""
    return runpy.run_path(str(suite_folder() / "submissions" / name / "learner.py"))


def gpu_task(name: str, tier: Tier) -> Callable[..., Any]:
    return partial(learner(name)["gpu"], setup=learner(name)["gpu_setup"](tier))
