"""Times each interface that users call, and prints the table in docs/performance.md.

Cold is a first run with an empty cache folder; warm is the next run. Arguments, if any, pick the
rows whose names hold them.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from sutro_check import gridmodel
from sutro_check.base import layout
from sutro_check.gridmodel.learners import mlp
from sutro_check.testing.entries import frozen, make_entry, sutro, without_torch
from sutro_check.testing.grid_programs import matrix_sum
from sutro_check.testing.published import H32
from sutro_check.tiers import SMALL

ROOT = layout.suite_folder()
UPSTREAM = {"h32-mlp": "small", "qda": "small", "pca-qda": "medium"}
API = """python -c '
from sutro_check import gridmodel, tiers
from sutro_check.data.draws import draw
program = gridmodel.load("h32.json")
gridmodel.score(program)
gridmodel.executor(program)(gridmodel.tape(*draw(tiers.SMALL, 1).inputs))'"""


def rows():
    """Pairs of a name and a shell command."""
    yield "`--help`", "sutro-check --help"
    yield "`new`", "rm -rf fresh; sutro-check new fresh"
    yield "`pilot`, the template, 110 draws", "sutro-check pilot template --draws 110"
    yield (
        "`pilot --set`, the template, 3 values on 22 draws",
        "sutro-check pilot template --draws 22 --set variance_floor=1e-5,1e-4,1e-3",
    )
    yield "`pilot h32-mlp --draws 11`", "sutro-check pilot h32-mlp --draws 11"
    yield "`freeze`, the template", "sutro-check freeze template --again"
    yield "`gate`, the template", "sutro-check gate template"
    yield "`gate`, a NumPy reference alone", "sutro-check gate many/0"
    yield "`gate`, 10 of those", "sutro-check gate many/*"
    yield "`gate h32-mlp`, without torch", "PYTHONPATH=$PWD/no-torch sutro-check gate h32-mlp"
    for name in layout.shipped_entries():
        yield f"`gate {name}`", f"sutro-check gate {name}"
    yield "`report`, the template", "sutro-check report template --draws 11 --out report"
    yield "`board`, the template and `lean-qda`", "sutro-check board template lean-qda"
    yield "A100 track: `new`", "rm -rf fresh-d1; sutro-check new fresh-d1 --difficulty 1"
    yield "A100 track: `pilot`, the template", "sutro-check pilot mine-d1 --draws 11"
    yield "A100 track: `gate`, the template", "sutro-check gate mine-d1"
    yield "A100 track: `report`, the template", "sutro-check report mine-d1 --out a100-report"
    yield "A100 track: `board`, the template", "sutro-check board mine-d1"
    for name in ("lean-qda", "lean-98"):
        yield f"`grid score {name}`, which traces it", f"sutro-check grid score {name}"
    for name, tier in UPSTREAM.items() if "SUTRO_PROGRAMS_DIR" in os.environ else ():
        file, what = f'"$SUTRO_PROGRAMS_DIR"/{name}.spatial.json.gz', f"upstream's {name}"
        yield f"`grid score`, {what}", f"sutro-check grid score {file}"
        yield (
            f"`grid run`, {what}, one draw",
            f"sutro-check grid run {file} --tier {tier} --seeds 1",
        )
        yield f"`grid plot`, {what}", f"sutro-check grid plot {file} --out plots"
        yield f"`grid tune`, {what}", f"sutro-check grid tune {file} --out tuned.json"
    for millions in (30, 300):
        yield f"`grid score`, {millions} million words", f"sutro-check grid score {millions}.json"
    yield "Python: import, load, score and run H32", API
    yield "`pytest -m fast --submission=`, H32", f"cd {ROOT}; pytest -m fast --submission=h32-mlp"
    yield "`pytest -m fast`", f"cd {ROOT}; pytest -m fast"


def prepare(folder):
    sutro("new", folder / "template")
    frozen(folder / "template")
    frozen(make_entry(folder / "many/0"))
    for number in range(1, 10):
        shutil.copytree(folder / "many/0", folder / "many" / str(number))
    sutro("new", folder / "mine-d1", "--difficulty", 1)
    without_torch(folder)
    (folder / "h32.json").write_bytes(gridmodel.dumps(mlp.program(SMALL, H32)))
    for millions, side in ((30, 3_163), (300, 10_000)):
        (folder / f"{millions}.json").write_bytes(gridmodel.dumps(matrix_sum(side)))


def seconds(command, folder, cache):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "SUTRO_CACHE_DIR": cache, "TRITON_CACHE_DIR": cache}
    start = time.perf_counter()
    subprocess.run(
        command, shell=True, cwd=folder, env=environment, check=True, capture_output=True
    )
    return time.perf_counter() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        prepare(Path(scratch))
        print("\n| Interface | Cold, s | Warm, s |\n|---|--:|--:|")
        for name, command in rows():
            if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
                cache = tempfile.mkdtemp(dir=scratch)
                cold, warm = (seconds(command, scratch, cache) for _ in range(2))
                print(f"| {name} | {cold:.1f} | {warm:.1f} |", flush=True)
