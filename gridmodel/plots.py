"""A program's pictures, and the numbers behind them, as files."""

import io
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import matplotlib

from sutro_check.base.files import write_atomically
from sutro_check.gridmodel import distances, figures
from sutro_check.gridmodel.api import Program
from sutro_check.gridmodel.chip_map import chip_map


def plot(program: Program, folder: Path | str) -> dict[str, Any]:
    """Write the files, and return the summary that `read-distance.json` holds."""
    traffic, score = program.traffic(), program.score()
    reads = traffic.read_distances
    summary = {"program_sha256": score.program_sha256, **distances.summary(reads)}
    rows = zip(reads, reads.values(), distances.cumulative_shares(reads), strict=True)
    files = {
        "read-distance.json": f"{json.dumps(summary, indent=2)}\n".encode(),
        "read-distance.csv": _csv(("hops", "reads", "cumulative_share"), *rows),
        "read-distance-bins.csv": _csv(distances.Bin._fields, *distances.bins(reads)),
    }
    with matplotlib.rc_context(figures.STYLE):
        drawn = {
            "read-distance": figures.read_distances(reads),
            "chip-map": chip_map(traffic),
        }
        if traffic.activity:
            drawn["activity"] = figures.activity(traffic.activity)
        for name, figure in drawn.items():
            for kind, metadata in (("png", {}), ("svg", {"Date": None})):
                content = io.BytesIO()
                figure.savefig(content, format=kind, metadata=metadata)
                figure.set_layout_engine("none")  # laid out once, for both
                files[f"{name}.{kind}"] = content.getvalue()
    for name, data in files.items():
        write_atomically(Path(folder, name), data)
    return summary


def _csv(*rows: Iterable[object]) -> bytes:
    """The rows hold only numbers and fixed headings, so nothing needs quoting."""
    return "".join(",".join(map(str, row)) + "\n" for row in rows).encode()
