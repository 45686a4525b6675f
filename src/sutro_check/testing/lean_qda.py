"""The shipped lean QDA entries, called in this process with their manifests' parameters."""

import runpy
import tomllib
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from sutro_check.gridmodel import Program
from sutro_check.layout import shipped_entries
from sutro_check.tiers import SMALL

ENERGY_ENTRIES = ("lean-qda", "lean-qda-row")


@cache
def implementation(entry: str, name: str) -> Callable[..., Any]:
    folder = shipped_entries()[entry]
    params = tomllib.loads((folder / "submission.toml").read_text("utf-8")).get("params", {})
    return partial(runpy.run_path(str(folder / "learner.py"))[name], **params)


@cache
def program(entry: str) -> Program:
    built: Program = implementation(entry, "grid")(SMALL)
    return built
