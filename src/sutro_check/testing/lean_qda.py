"""The shipped lean QDA entries, called in this process with their manifests' parameters."""

import runpy
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from sutro_check.base.layout import shipped_entries
from sutro_check.gridmodel import Program
from sutro_check.submission.folder import LEARNER, load
from sutro_check.tiers import SMALL

ENERGY_ENTRIES = ("lean-qda", "lean-qda-row")


@cache
def implementation(entry: str, name: str) -> Callable[..., Any]:
    folder = shipped_entries()[entry]
    params = load(folder).manifest.params
    return partial(runpy.run_path(str(folder / LEARNER))[name], **params)


@cache
def program(entry: str) -> Program:
    built: Program = implementation(entry, "grid")(SMALL)
    return built
