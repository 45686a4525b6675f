"""Writes a report and the other files of a pull request, inside the entry or elsewhere."""

import gzip
import io
import json
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from sutro_check import gridmodel
from sutro_check.a100.chances import Sample
from sutro_check.base.files import write_atomically
from sutro_check.errors import InputError
from sutro_check.evidence import chain
from sutro_check.judge.result import Judgement, Result, as_json
from sutro_check.submission import report_files
from sutro_check.submission.folder import PROGRAM_FILES
from sutro_check.views import report, upstream
from sutro_check.views.a100 import report as a100_report
from sutro_check.views.report import REPORT, RESULT, SCORE

GZIP_ABOVE_BYTES = 1 << 20
MAX_README_BYTES = 1 << 20
_PLAIN, _GZIPPED, _PARALLEL = PROGRAM_FILES
_PREDICTIONS = "predictions"


def require_free(entry: Path, out: Path) -> None:
    """Raises unless a report in `out` would overwrite nothing but an earlier report."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file, and --out takes a folder")
    if out.resolve().is_relative_to(entry.resolve() / chain.FOLDER):
        raise InputError(f"{out} is in the entry's evidence: give another folder")
    predictions = out / _PREDICTIONS
    if predictions.is_symlink() or predictions.is_file():
        raise InputError(f"{predictions} is in the way of the folder of predictions")
    for name in sorted(_present(out) - _earlier_report(entry, out) - _own(entry, out)):
        raise InputError(
            f"{out / name} is not part of a report, and would be lost: "
            f"give another folder, such as --out {out / 'report'}"
        )
    _method(entry)


def write(judgement: Judgement, entry: Path, out: Path) -> Path:
    """Returns the path of the report itself."""
    result, own = judgement.result, _own(entry, out)
    files, program, reads = _grid_files(judgement, own)
    predictions = _predictions(entry) if result.accuracy and result.evidence else {}
    attached = report.Attachments(program, reads, bool(predictions), _method(entry))
    files |= predictions | {
        RESULT: as_json([result]),
        REPORT: report.render(result, attached).encode(),
        "row.md": f"{upstream.row(result, _link(result.folder, entry, out))}\n".encode(),
        "submission.json": _json(upstream.submission(result, REPORT, SCORE, RESULT)),
    }
    return _replace({name: files[name] for name in files if name not in own}, entry, out)


def write_a100(result: Result, sample: Sample | None, entry: Path, out: Path) -> Path:
    """As `write`, for the A100 track. `entry` is the folder that the entry's file is in."""
    folder = entry.resolve().name
    if found := result.a100:  # a report is published, so it names no path of this machine
        found.missing_sets = dict.fromkeys(found.missing_sets, "")
        for run in found.runs:
            run.file = os.path.relpath(run.file, out) if run.origin == "here" else run.file
    files = {
        RESULT: as_json([result]),
        REPORT: a100_report.render(result, sample, _method(entry)).encode(),
        "row.md": f"{a100_report.row(result, folder, _link(folder, entry, out))}\n".encode(),
    }
    return _replace(files, entry, out)


def _replace(files: dict[str, bytes], entry: Path, out: Path) -> Path:
    earlier = _earlier_report(entry, out)
    # Every file is listed for as long as it exists, so a crash can't turn one into source.
    write_atomically(out / report_files.LIST, report_files.listing({*earlier, *files}))
    for name in earlier - {*files, report_files.LIST}:
        (out / name).unlink(missing_ok=True)
    for name, content in files.items():
        write_atomically(out / name, content)
    write_atomically(out / report_files.LIST, report_files.listing(files))
    return out / REPORT


def _present(out: Path) -> set[str]:
    """The files in `out` that have the name of a report's file."""
    names = (
        p.relative_to(out).as_posix() for p in (*out.glob("*"), *out.glob(f"{_PREDICTIONS}/*"))
    )
    return {n for n in names if n == report_files.LIST or report_files.NAMES.fullmatch(n)}


def _earlier_report(entry: Path, out: Path) -> set[str]:
    if listed := report_files.listed(out):
        return {path.relative_to(out).as_posix() for path in listed}
    # Recognise a report of version 0.1, which had no list and no files in upstream's formats, and
    # was never inside an entry.
    present, inside = _present(out), out.resolve().is_relative_to(entry.resolve())
    if inside or not {REPORT, RESULT} <= present:
        return set()
    return {n for n in present if not n.startswith((_PREDICTIONS, "row", "submission", "sutro"))}


def _own(entry: Path, out: Path) -> set[str]:
    """The program and score files in `out` that are the entry's source. A report keeps them."""
    if out.resolve() != entry.resolve():
        return set()
    return {*PROGRAM_FILES, SCORE} & _present(out) - _earlier_report(entry, out)


def _grid_files(
    judgement: Judgement, own: set[str]
) -> tuple[dict[str, bytes], str, dict[str, Any] | None]:
    """The files by name, the name of the program's, and the summary of its read distances."""
    if not (grid := judgement.result.grid) or not judgement.program_file:
        return {}, "", None
    program = gridmodel.loads(judgement.program_file)
    with tempfile.TemporaryDirectory() as folder:
        reads = gridmodel.plot(program, folder)
        files = {path.name: path.read_bytes() for path in Path(folder).iterdir()}
    files[SCORE] = _json(grid.score)
    for name in own.intersection(PROGRAM_FILES):
        return files, name, reads
    name, content = _PARALLEL if grid.form == "parallel" else _PLAIN, gridmodel.dumps(program)
    if name == _PLAIN and len(content) > GZIP_ABOVE_BYTES:
        name, content = _GZIPPED, gzip.compress(content, compresslevel=6, mtime=0)
    return {**files, name: content}, name, reads


def _predictions(entry: Path) -> dict[str, bytes]:
    """The frozen labels of each draw, as NumPy files."""
    files = {}
    for index, draw in enumerate(chain.whole(entry)[-1].record("predictions").draws):
        np.save(content := io.BytesIO(), draw.labels.astype("<i8"))
        files[f"{_PREDICTIONS}/draw-{index:02}.npy"] = content.getvalue()
    return files


def _method(entry: Path) -> str:
    """The entry's README. A link is not followed, as it could publish any file of the user's."""
    readme = entry / "README.md"
    if readme.is_symlink() or not readme.is_file():
        return ""
    if readme.stat().st_size > MAX_README_BYTES:
        raise InputError(f"{readme} is larger than the limit of {MAX_README_BYTES >> 20} MiB")
    return readme.read_text("utf-8-sig", errors="replace").strip()


def _link(folder: str, entry: Path, out: Path) -> str:
    """The report's path from upstream's README, once the entry is in its `submissions/`."""
    entry, out = entry.resolve(), out.resolve()
    within = out.relative_to(entry) if out.is_relative_to(entry) else os.curdir
    return Path("submissions", folder, within, REPORT).as_posix()


def _json(content: object) -> bytes:
    return json.dumps(content, indent=2, ensure_ascii=False).encode() + b"\n"
