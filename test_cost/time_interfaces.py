"""Times each interface that users call, and prints the table in docs/performance.md.

Cold is a first run with an empty cache folder; warm is the better of the next two. Arguments, if
any, pick the rows whose names hold them.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from sutro_check import gridmodel
from sutro_check.base import layout
from sutro_check.testing.entries import SEEDS, frozen, sutro
from sutro_check.testing.grid_programs import matrix_sum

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
    yield "`pilot`, the template, 440 draws", "sutro-check pilot template"
    yield "`pilot h32-mlp --draws 11`", "sutro-check pilot h32-mlp --draws 11"
    yield "`pilot h32-mlp --draws 110`", "sutro-check pilot h32-mlp --draws 110"
    yield "`freeze`, the template", "sutro-check freeze template --again"
    yield "`freeze`, MLP of width 320", "sutro-check freeze wide --again"
    yield "`gate`, the template", "sutro-check gate many/0"
    for name in layout.shipped_entries():
        yield f"`gate {name}`", f"sutro-check gate {name}"
    yield "`gate`, MLP of width 320", "sutro-check gate wide"
    yield "`gate`, MLP with batches of 2", "sutro-check gate small-batch"
    yield "`gate`, 50 entries", "sutro-check gate many/*"
    yield "`report h32-mlp --draws 11`", "sutro-check report h32-mlp --draws 11 --out report"
    yield "`board`, the shipped entries", f"sutro-check board {' '.join(layout.shipped_entries())}"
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
    for number in range(50):
        shutil.copytree(folder / "template", folder / "many" / str(number))
    for name, params in {
        "wide": {"width": 320, "learning_rate": 0.05},
        "small-batch": {"batch": 2, "learning_rate": 0.02},
    }.items():
        sutro("new", folder / name, "--from", "h32-mlp")
        path = folder / name / "submission.toml"
        for key, value in {**params, "seeds": SEEDS}.items():
            path.write_text(re.sub(rf"(?m)^{key} = .*", f"{key} = {value}", path.read_text()))
        frozen(folder / name)
    sutro("report", "h32-mlp", "--draws", 1, "--out", folder / "h32")
    shutil.copy(folder / "h32/program.spatial.json", folder / "h32.json")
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
    print("| Interface | Cold, s | Warm, s |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        prepare(Path(scratch))
        for name, command in rows():
            if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
                cache = tempfile.mkdtemp(dir=scratch)
                cold, *warm = (seconds(command, scratch, cache) for _ in range(3))
                print(f"| {name} | {cold:.1f} | {min(warm):.1f} |", flush=True)
