"""The grid model: build, verify, price, run, plot and tune its programs.

The names here are imported on first use, so that importing one submodule stays cheap.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sutro_check.gridmodel.api import Executor as Executor
    from sutro_check.gridmodel.api import Program as Program
    from sutro_check.gridmodel.api import dropped_regions as dropped_regions
    from sutro_check.gridmodel.api import dumps as dumps
    from sutro_check.gridmodel.api import executor as executor
    from sutro_check.gridmodel.api import last_writer as last_writer
    from sutro_check.gridmodel.api import load as load
    from sutro_check.gridmodel.api import loads as loads
    from sutro_check.gridmodel.api import require_budget as require_budget
    from sutro_check.gridmodel.api import score as score
    from sutro_check.gridmodel.api import upstream_refusal as upstream_refusal
    from sutro_check.gridmodel.builder import Builder as Builder
    from sutro_check.gridmodel.indexing import View as View
    from sutro_check.gridmodel.instructions import Raw as Raw
    from sutro_check.gridmodel.plots import plot as plot
    from sutro_check.gridmodel.results import Score as Score
    from sutro_check.gridmodel.serial.tuning import tune as tune
    from sutro_check.gridmodel.tapes import require_tapes as require_tapes
    from sutro_check.gridmodel.tapes import tape as tape
    from sutro_check.gridmodel.tracing.compiler import trace as trace
else:
    _EXPORTS = {
        "api": "Executor Program dropped_regions dumps executor last_writer load loads "
        "require_budget score upstream_refusal",
        "tapes": "require_tapes tape",
        "builder": "Builder",
        "instructions": "Raw",
        "plots": "plot",
        "serial.tuning": "tune",
        "tracing.compiler": "trace",
        "results": "Score",
        "indexing": "View",
    }

    def __getattr__(name):
        for module, names in _EXPORTS.items():
            if name in names.split():
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
