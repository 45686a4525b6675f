"""The text of an entry's report."""

import importlib.metadata
import json
import shlex
from dataclasses import dataclass
from typing import Any

from sutro_check.judge.result import Result
from sutro_check.tiers import TIERS
from sutro_check.views import facts, upstream
from sutro_check.views.summary import findings, problems
from sutro_check.views.text import DASH, fenced, markdown, table, two_figures

REPORT, RESULT, SCORE = "report.md", "result.json", "grid-score.json"
_SAMPLERS = {
    "direct": "seeded with the seed itself",
    "spawned": "seeded with `SeedSequence(seed).spawn(2)[0]`",
}


@dataclass(frozen=True)
class Attachments:
    """What the report says of the files beside it."""

    program: str = ""
    """The name of the grid program's file."""
    reads: dict[str, Any] | None = None
    """The summary of that program's read distances."""
    predictions: bool = False
    method: str = ""
    """The author's own README, in Markdown."""


def render(result: Result, attached: Attachments) -> str:
    blocks = [
        *_opening(result, bool(attached.method)),
        *("## Accuracy evidence", *_accuracy(result, attached.predictions)),
        *("## Measured GPU cost", *_gpu(result)),
        *("## Grid-model cost", *_grid(result, attached.program)),
        *("## Read-distance histogram and CDF", *_reads(result, attached.reads)),
        *("## Reproduce and audit", *_audit(result)),
        # The author's Markdown comes last, where it can't hide or restyle what the gate found.
        "## The method, in the author's words",
        attached.method or "The entry has no README.md to describe its method.",
    ]
    return "\n\n".join(blocks) + "\n"


def _opening(result: Result, has_method: bool) -> list[str]:
    credit = f"By {markdown(', '.join(result.contributors))}. " if result.contributors else ""
    version = importlib.metadata.version("sutro-check")
    blocks = [
        f"# {markdown(': '.join(filter(None, [result.name, facts.task(result)])))}",
        f"{credit}The verdict of sutro-check {version} is **{facts.verdict(result)}**."
        + " [The author describes the method](#the-method-in-the-authors-words) at the end."
        * has_method,
        upstream.row_in_a_table(result, REPORT),
        *upstream.remarks(result),
        *problems(result),
    ]
    if result.params:
        rows = [
            [name, json.dumps(value, ensure_ascii=False)] for name, value in result.params.items()
        ]
        blocks += ["The learner's parameters:", table((["Parameter", "Value"], rows))]
    return blocks


def _accuracy(result: Result, predictions: bool) -> list[str]:
    if not result.accuracy or not result.tier:
        return [f"{DASH} Accuracy could not be rerun."]
    tier = TIERS[result.tier]
    rows = (
        f"The sampler is `{result.sampler}`: each draw permutes MNIST's 60,000 training rows with "
        f"NumPy's PCG64, {_SAMPLERS[result.sampler]}. The first "
        f"{tier.train_rows:,} train and the next {tier.test_rows:,} test. Images are shrunk to "
        f"{tier.side}×{tier.side} by area, in a fixed order of summation."
        if tier.seeded
        else "The draw is MNIST's official training and test splits, in file order."
    )
    first = facts.first_implementation(result)
    blocks = [
        f"The rerun of `{first}` got **{result.accuracy}** correct, {facts.margin(result)}. {rows} "
        "The learner is never given a test label.",
        table(facts.draws(result)),
        "Each implementation was compared with the frozen outputs. *Fresh* draws are ones that the "
        "author did not choose, and *mirrored* ones have every image flipped. *Starved* is the "
        "accuracy from one training image of each class.",
        *findings(result),
    ]
    if predictions:
        blocks.append(f"[predictions](predictions) holds the frozen labels of `{first}`, as int64.")
    if result.pilot:
        blocks += [
            f"On {len(result.pilot.per_draw):,} pilot draws, none of them a declared one, "
            f"`{first}` gets {result.pilot.percent_text}. The chances below are estimates from "
            "those draws.",
            table(facts.chances(result)),
        ]
    return blocks


def _gpu(result: Result) -> list[str]:
    if not result.gpu:
        return [table((["Energy", "Time"], [[DASH, DASH]])), "No GPU measurement was submitted."]
    details = [[label, str(value)] for label, value in result.gpu.details.items()]
    return [
        f"{markdown(facts.costs(result)['GPU'])}.",
        "One task is everything from the three input arrays, already on the card, to the labels. "
        "Energy is the board's, less its idle power.",
        table((["Reading", "Value"], details)),
    ]


def _grid(result: Result, program: str) -> list[str]:
    heading = ["Energy", "Time", "Peak allocated scratch", "Active processors", "Time to score"]
    if not result.grid:
        return [table((heading, [[DASH] * len(heading)])), "No grid program was priced."]
    score = result.grid.score
    headline = [
        two_figures(score["energy_mj"], "mJ"),
        two_figures(score["time_ms"], "ms"),
        f"{score['peak_allocated_scratch_bytes']:,} bytes",
        f"{score['active_processors']:,}",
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
        f"{score['input_tape_words']:,} words and sends {score['output_tape_words']:,}. Its input "
        f"tape holds, in order, {', '.join(f'`{name}`' for name in result.tape_order)}.",
        f"The accuracy of this very program, [{program}]({program}), is "
        f"**{facts.earned(result, 'grid')}**. [{SCORE}]({SCORE}) has its score and hashes. "
        f"Upstream's scorer {markdown(facts.upstream_scorer(result.grid))}.",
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
        "In the entry's folder, this reruns it and checks every rule:",
        fenced(shlex.join(["sutro-check", "gate", ".", *seeds])),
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
