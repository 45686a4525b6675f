"""An entry's report, and the other files that a pull request to the challenge needs."""

import json
import shlex
from pathlib import Path
from typing import Any

from sutro_check import gridmodel
from sutro_check.base.files import write_atomically
from sutro_check.errors import InputError
from sutro_check.judge.result import Judgement, Result, as_json
from sutro_check.submission.folder import PROGRAM_FILES
from sutro_check.tiers import TIERS
from sutro_check.views import facts
from sutro_check.views.summary import problems
from sutro_check.views.text import DASH, fenced, markdown, table, two_figures

REPORT, RESULT, SCORE = "report.md", "result.json", "grid-score.json"
_PROGRAM = {"serialized": PROGRAM_FILES[0], "parallel": PROGRAM_FILES[-1]}
_FIGURES = [
    f"{name}.{kind}"
    for name in ("read-distance", "chip-map", "activity")
    for kind in ("png", "svg")
]
_DATA = ["read-distance.csv", "read-distance-bins.csv", "read-distance.json"]
_FILES = [SCORE, *_PROGRAM.values(), *_FIGURES, *_DATA, REPORT, RESULT]


def require_free(out: Path) -> None:
    """An earlier report may be replaced, and nothing else."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file, and --out takes a folder")
    taken = [name for name in _FILES if (out / name).exists()]
    if taken and not {REPORT, RESULT} <= {*taken}:
        raise InputError(f"{out / taken[0]} is not part of a report, and would be lost")


def write(judgement: Judgement, out: Path) -> Path:
    result, files, reads = judgement.result, {}, None
    for name in _FILES:  # an earlier report's program must not stay beside this one
        (out / name).unlink(missing_ok=True)
    if result.grid and judgement.program_file:
        program = gridmodel.loads(judgement.program_file)
        files[_PROGRAM[result.grid.form]] = gridmodel.dumps(program)
        files[SCORE] = json.dumps(result.grid.score, indent=2).encode() + b"\n"
        reads = gridmodel.plot(program, out)
    files = {RESULT: as_json([result]), REPORT: render(result, reads).encode(), **files}
    for name, content in files.items():
        write_atomically(out / name, content)
    return out / REPORT


def render(result: Result, reads: dict[str, Any] | None) -> str:
    """`reads` is the summary of the grid program's read distances, if there is a program."""
    blocks = [
        *_opening(result),
        *("## Accuracy evidence", *_accuracy(result)),
        *("## Measured GPU cost", *_gpu(result)),
        *("## Grid-model cost", *_grid(result)),
        *("## Read-distance histogram and CDF", *_reads(result, reads)),
        *("## Reproduce and audit", *_audit(result)),
    ]
    return "\n\n".join(blocks) + "\n"


def _opening(result: Result) -> list[str]:
    gpu = result.gpu if result.gpu and result.gpu.status == "valid" else None
    score = result.grid.score if result.grid else {}
    row = {
        "Entry": result.name,
        "Contributors": ", ".join(result.contributors) or DASH,
        "Accuracy": result.accuracy.percent_text if result.accuracy else DASH,
        "GPU": gpu.card if gpu else DASH,
        "GPU energy, mJ": two_figures(gpu.energy_mj if gpu else None),
        "GPU time, ms": two_figures(gpu.time_ms if gpu else None),
        "Grid energy, mJ": two_figures(score.get("energy_mj")),
        "Grid time, ms": two_figures(score.get("time_ms")),
    }
    blocks = [
        f"# {markdown(': '.join(filter(None, [result.name, facts.task(result)])))}",
        f"The verdict of sutro-check is **{facts.verdict(result)}**. The leaderboard row:",
        table(([*row], [[*row.values()]])),
        *problems(result),
    ]
    if result.params:
        rows = [
            [name, json.dumps(value, ensure_ascii=False)] for name, value in result.params.items()
        ]
        blocks += ["The learner's parameters:", table((["Parameter", "Value"], rows))]
    return blocks


def _accuracy(result: Result) -> list[str]:
    if not result.accuracy or not result.tier:
        return [f"{DASH} Accuracy could not be rerun."]
    tier = TIERS[result.tier]
    rows = (
        "Each seed permutes MNIST's 60,000 training rows with NumPy's PCG64; the first "
        f"{tier.train_rows:,} train and the next {tier.test_rows:,} test. Images are shrunk to "
        f"{tier.side}×{tier.side} by area, in a fixed order of summation."
        if tier.seeded
        else "The draw is MNIST's official training and test splits, in file order."
    )
    blocks = [
        f"The rerun got **{result.accuracy}** correct, {facts.margin(result)}. {rows} "
        "The learner is never given a test label.",
        table(facts.draws(result)),
        "Each implementation against the frozen outputs. *Starved* is its accuracy from one "
        "training image of each class.",
        table(facts.implementations(result)),
    ]
    if result.seeds_from:
        blocks.append(f"The fresh seeds come from the value {markdown(result.seeds_from)}.")
    if result.pilot:
        blocks += [
            f"On {len(result.pilot.per_draw):,} pilot draws, none of them a declared one, accuracy "
            f"is {result.pilot.percent_text}. The chances below are estimates from those draws.",
            table(facts.chances(result)),
        ]
    return blocks


def _gpu(result: Result) -> list[str]:
    if not result.gpu:
        return [table((["Energy", "Time"], [[DASH, DASH]])), "No GPU measurement was submitted."]
    details = [[label, str(value)] for label, value in result.gpu.details.items()]
    return [
        f"{markdown(facts.gpu_cost(result.gpu))}.",
        "One task is everything from the three input arrays, already on the card, to the labels. "
        "Energy is the board's, less its idle power.",
        table((["Reading", "Value"], details)),
    ]


def _grid(result: Result) -> list[str]:
    heading = ["Energy", "Time", "Peak allocated scratch", "Time to score"]
    if not result.grid:
        return [table((heading, [[DASH] * len(heading)])), "No grid program was priced."]
    score, program = result.grid.score, _PROGRAM[result.grid.form]
    headline = [
        two_figures(score["energy_mj"], "mJ"),
        two_figures(score["time_ms"], "ms"),
        f"{score['peak_allocated_scratch_bytes']:,} bytes",
        two_figures(score["time_to_score_seconds"], "s"),
    ]
    parts = [
        [name.replace("_", " "), f"{part['energy_fj']:,}", f"{part['cycles']:,}"]
        for name, part in score["components"].items()
    ]
    return [
        table((heading, [headline])),
        f"These are prices in an abstract model, not measurements. Exactly, one draw costs "
        f"{facts.grid_price(result.grid)} under revision `{score['model_spec_commit']}`. The "
        f"program executes {score['total_executed_instructions']:,} instructions, receives "
        f"{score['input_tape_words']:,} words and sends {score['output_tape_words']:,}. This very "
        f"program, [{program}]({program}), was run for the accuracy above; [{SCORE}]({SCORE}) has "
        "its score and hashes.",
        table((["Component", "Energy, fJ", "Cycles of access"], parts)),
    ]


def _reads(result: Result, reads: dict[str, Any] | None) -> list[str]:
    if not reads or not result.grid:
        return [DASH]
    return [
        f"The program makes {reads['reads']:,} reads. The median distance is {reads['p50']:,} "
        f"hops, the 90th percentile {reads['p90']:,}, the 99th {reads['p99']:,} and the longest "
        f"{reads['max']:,}; {reads['beyond_256']:,} reads go beyond 256 hops. Reads cost "
        f"{reads['read_energy_fj']:,} fJ.",
        "![Histogram and cumulative share of read distances](read-distance.png)",
        "![Where the program's words sit on the chip, and how hot they are](chip-map.png)",
        *(["![The chip's activity over time](activity.png)"] * (result.grid.form == "parallel")),
        "Data: [each distance](read-distance.csv), [the bins](read-distance-bins.csv), "
        "[summary](read-distance.json), [vector figure](read-distance.svg).",
    ]


def _audit(result: Result) -> list[str]:
    seeds = [f"--seeds-from={result.seeds_from}"] if result.seeds_from else []
    blocks = [
        "This reruns the entry and checks every rule:",
        fenced(shlex.join(["sutro-check", "gate", f"submissions/{result.folder}", *seeds])),
    ]
    if evidence := result.evidence:
        times = [[step, f"{utc:%Y-%m-%d %H:%M:%S %Z}"] for step, utc in evidence.steps_utc.items()]
        software = ", ".join(f"{name} {version}" for name, version in evidence.software.items())
        blocks += [
            f"The source has the SHA-256 `{result.source_sha256}`. Attempts: {evidence.attempts}; "
            f"distinct sets of predictions: {evidence.attempts_with_different_predictions}. "
            f"The latest was frozen with {markdown(software)}.",
            table((["Evidence step", "Written"], times)),
        ]
    rules = [[r.id, r.outcome] for r in result.rules if r.outcome != "not applicable"]
    return [
        *blocks,
        table((["Rule", "Outcome"], rules)),
        f"All of this is in [{RESULT}]({RESULT}).",
    ]
