"""`sutro-check grid`: verify, price, run, plot and tune a program file or an entry's program."""

import gzip
import io
import itertools
import json
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from sutro_check import gridmodel
from sutro_check.base import layout
from sutro_check.base.accuracy import Accuracy
from sutro_check.base.files import write_atomically
from sutro_check.errors import InputError
from sutro_check.run.limits import cores
from sutro_check.tiers import Tier, tier_named
from sutro_check.views.text import printable, two_figures

if TYPE_CHECKING:
    from sutro_check.submission.folder import Submission

DEFAULT_BUDGET = 200_000_000_000
MAX_DRAWS = 100_000
_LIFT = "raise it with --max-instructions"
_EITHER = "give either --input and --output, or --tier and --seeds"
_LARGEST_PARTS = 12

app = typer.Typer(help="Verify, price, run, plot and tune grid programs.", no_args_is_help=True)

Source = Annotated[
    Path,
    typer.Argument(
        metavar="PROGRAM",
        help="A program's file, gzipped or not; an entry's folder; or a shipped entry's name.",
    ),
]


class _Opened(NamedTuple):
    program: "gridmodel.Program"
    entry: "Submission | None" = None
    """None if the program came from a file."""


@app.command()
def score(
    source: Source,
    as_json: Annotated[bool, typer.Option("--json", help="Print grid-score.json.")] = False,
) -> None:
    """Verify a program, price it exactly, and show where the energy goes."""
    price = gridmodel.score(_open(source).program)
    if as_json:
        print(json.dumps(price.as_json(), indent=2))
        return
    figures = price.as_json()
    print(f"Energy        {price.energy_fj:,} fJ ({two_figures(figures['energy_mj'], 'mJ')})")
    print(f"Time          {price.cycles:,} cycles ({two_figures(figures['time_ms'], 'ms')})")
    print(f"Instructions  {price.total_executed_instructions:,}")
    print(f"Tapes         {price.input_tape_words:,} words in, {price.output_tape_words:,} out")
    print(f"Scratch       {price.peak_allocated_scratch_bytes:,} bytes")
    print(f"Processors    {price.active_processors:,} active; dependencies: {price.dependencies}")
    print(f"Upstream      {_upstreams_verdict(price)}")
    print(f"SHA-256       {price.program_sha256}")
    for kind, parts in price.energy_fj_by.items():
        _print_parts(kind, parts)


@app.command()
def run(
    source: Source,
    input_path: Annotated[
        Path | None, typer.Option("--input", help="The input tape: a .npy file of uint32.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Where the output tape goes, as .npy.")
    ] = None,
    tier: Annotated[str | None, typer.Option(help="Run a file on this tier's draws.")] = None,
    seeds: Annotated[
        str | None,
        typer.Option(metavar="FIRST..LAST", help="The draws; by default, a frozen entry's own."),
    ] = None,
    max_instructions: Annotated[
        int, typer.Option(min=0, help="Refuse to start if all the runs would execute more.")
    ] = DEFAULT_BUDGET,
) -> None:
    """Execute a program on a tape, or on a tier's draws."""
    if bool(input_path) != bool(output) or (input_path and (tier or seeds)):
        raise InputError(_EITHER)
    program, entry = _open(source)
    if input_path and output:
        _run_tape(program, input_path, output, max_instructions)
    elif entry:
        own = entry.manifest.tier
        if tier not in (None, own.name):
            raise InputError(f"this entry is for the {own.name} tier; leave out --tier")
        chosen = _seeds(own, seeds) if seeds else _default_seeds(entry)
        _run_draws(program, own, chosen, max_instructions)
    elif tier:
        _run_draws(program, tier_named(tier), _seeds(tier_named(tier), seeds), max_instructions)
    else:
        raise InputError(_EITHER)


@app.command()
def plot(
    source: Source, out: Annotated[Path, typer.Option(help="The folder to write to.")]
) -> None:
    """Draw the read distances and a map of the chip."""
    summary = gridmodel.plot(_open(source).program, out)
    if summary["reads"]:
        print(
            f"{summary['reads']:,} reads: half within {summary['p50']:,} hops, 99% within "
            f"{summary['p99']:,}, all within {summary['max']:,}"
        )
    print(f"Wrote the figures and their data to {out}")


@app.command()
def tune(
    source: Source,
    out: Annotated[
        Path, typer.Option(dir_okay=False, help="The file to write; gzipped if it ends in .gz.")
    ],
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="REGION", help="Keep this region's last words too. May be repeated."),
    ] = None,
    for_upstream: Annotated[
        bool, typer.Option(help="Make it acceptable to upstream, even if that costs energy.")
    ] = True,
) -> None:
    """Reorder regions and drop writes that nothing reads. The output tape stays the same."""
    program = _open(source).program
    tuned = gridmodel.tune(program, keep or (), for_upstream)
    content = gridmodel.dumps(tuned)
    write_atomically(out, gzip.compress(content, 6, mtime=0) if out.suffix == ".gz" else content)
    price = gridmodel.score(tuned)
    before, after = gridmodel.score(program).energy_fj, price.energy_fj
    print(f"Before  {before:,} fJ")
    print(f"After   {after:,} fJ")
    change = f"{abs(before - after):,} fJ ({abs(before - after) / (before or 1):.2%})"
    print(f"Saved   {change}" if after <= before else f"Added   {change}, for upstream's sake")
    print(f"Wrote {out}. Upstream: {_upstreams_verdict(price)}")


def _open(source: Path) -> _Opened:
    """Builds an entry's program as `pilot` does, by running the entry's code in a worker."""
    named = not source.exists() and str(source) in layout.shipped_entries()
    if not (named or source.is_dir() or source.name == "submission.toml"):
        return _Opened(gridmodel.load(source))
    from sutro_check.cli.progress import running

    with running(source, None, None) as runner:
        if "grid" not in runner.implementations():
            raise InputError(f"{source} has no grid program")
        return _Opened(runner.grid.program(), runner.submission)


def _upstreams_verdict(price: "gridmodel.Score") -> str:
    if price.upstream_refusal is None:
        return "its scorer accepts this program"
    return f"its scorer refuses this program: {printable(price.upstream_refusal)}"


def _print_parts(kind: str, parts: dict[str, int]) -> None:
    total = sum(parts.values()) or 1
    rows = sorted((row for row in parts.items() if row[1]), key=lambda row: -row[1])
    if len(rest := rows[_LARGEST_PARTS:]) > 1:
        rows[_LARGEST_PARTS:] = [(f"({len(rest):,} more)", sum(energy for _, energy in rest))]
    width = len(f"{total:,}")
    print(f"\nEnergy by {kind}")
    for name, energy_fj in rows:
        print(f"  {energy_fj / total:6.1%}  {energy_fj:{width},} fJ  {printable(name):.80}")


def _run_tape(program: "gridmodel.Program", source: Path, target: Path, budget: int) -> None:
    import numpy as np

    gridmodel.require_budget(program, budget, _LIFT)
    try:
        tape = np.lib.format.open_memmap(source, "r")  # a header can't claim more than is there
    except ValueError as error:
        raise InputError(f"{source}: not a .npy file of uint32 words ({error})") from None
    sent = gridmodel.executor(program, runs=1)(np.asarray(tape))["labels"]
    content = io.BytesIO()
    np.save(content, sent)
    write_atomically(target, content.getvalue())
    print(f"Wrote {sent.size:,} word{'s' * (sent.size != 1)} to {target}")


def _run_draws(
    program: "gridmodel.Program", tier: Tier, seeds: Sequence[int | None], budget: int
) -> None:
    from sutro_check.data import tables
    from sutro_check.data.draws import draw, trial_draw

    gridmodel.require_budget(program, budget, _LIFT, runs=len(seeds))
    gridmodel.require_tapes(gridmodel.score(program), tier)
    execute = gridmodel.executor(program, runs=len(seeds))

    def correct(seed: int | None) -> int:
        drawn = draw(tier) if seed is None else trial_draw(tier, seed)
        return drawn.correct(
            execute(gridmodel.tape(*drawn.inputs, order=tier.tape_order))["labels"]
        )

    tables.images(tier)  # fetched once, before the threads all want it
    counts = []
    with ThreadPoolExecutor(cores()) as pool:
        for seed, count in zip(seeds, pool.map(correct, seeds), strict=True):
            counts.append(count)
            if seed is not None:
                print(f"Seed {seed}  {count:,} / {tier.test_rows:,}", flush=True)
    print(f"Correct  {Accuracy.of(counts, tier.test_rows)}")


def _default_seeds(entry: "Submission") -> Sequence[int | None]:
    from sutro_check.data.draws import pilot_draws
    from sutro_check.evidence.freeze import is_frozen

    if is_frozen(entry):
        return [draw.seed for draw in entry.draws]
    print("This source is not frozen, so these are pilot draws.")
    tier, declared = entry.manifest.tier, entry.manifest.seeds
    return [draw.seed for draw in itertools.islice(pilot_draws(tier, declared), tier.draws)]


def _seeds(tier: Tier, text: str | None) -> Sequence[int | None]:
    if not tier.seeded:
        if text is not None:
            raise InputError(f"the {tier.name} tier has one draw, and takes no --seeds")
        return [None]
    if found := re.fullmatch(r"(\d{1,30})(?:\.\.(\d{1,30}))?", text or ""):
        first, last = int(found[1]), int(found[2] or found[1])
        if 0 <= last - first < MAX_DRAWS:
            return range(first, last + 1)
    raise InputError(f"--seeds takes FIRST..LAST, such as 1..11, for 1 to {MAX_DRAWS:,} draws")
