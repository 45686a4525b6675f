"""What the A100 track's rules are given. conftest.py loads this as a plugin."""

import ast
from collections.abc import Iterator
from pathlib import Path

import pytest

from sutro_check.a100 import flags, records, runs, schedule, scoring, static
from sutro_check.a100.caller import Caller
from sutro_check.a100.entry import A100Entry, load
from sutro_check.a100.runs import A100Run
from sutro_check.base.files import cache_folder
from sutro_check.data.draws import seeds_from
from sutro_check.errors import InputError, UnavailableError
from sutro_check.judge.plugin import Judge
from sutro_check.judge.result import A100Findings, Findings, Origin, Result, TimedRun
from sutro_check.tracks.a100 import ENTRY_FILE, path_and_function

RUNS_ON_A_CARD = 3
session_fixture = pytest.fixture(scope="session")


@session_fixture
def a100_entry(pytestconfig: pytest.Config, folder: Path, result: Result) -> A100Entry:
    entry = load(folder, pytestconfig.option.difficulty)
    result.name = entry.path.parent.name if entry.path.name == ENTRY_FILE else result.name
    result.source_sha256, result.seeds_from = entry.source_sha256, pytestconfig.option.seeds_from
    result.implementations["gpu"] = Findings("accuracy")
    result.a100 = A100Findings(entry.path.name, entry.function, entry.difficulty)
    if isinstance(module := static.parse(entry.source), ast.Module):
        result.a100.flags = flags.review_flags(module, len(entry.source))
        result.a100.unknown_imports = flags.unknown_imports(module)
    return entry


@session_fixture
def a100_findings(a100_entry: A100Entry, result: Result) -> A100Findings:
    assert result.a100
    return result.a100


@session_fixture
def a100_source(a100_entry: A100Entry) -> None:
    """Raises if the source breaks the static rules. Like upstream, we never run such a source."""
    if violations := a100_entry.violations():
        raise InputError("\n".join(violations[:20]))


@session_fixture
def a100_stored(a100_entry: A100Entry, a100_findings: A100Findings) -> list[records.Stored]:
    own, others = a100_entry.stored()
    a100_findings.other_records = len(others)
    return own


@session_fixture
def a100_caller(
    judge: Judge, folder: Path, a100_entry: A100Entry, a100_source: None, result: Result
) -> Iterator[Caller]:
    path, _ = path_and_function(folder)
    with Caller(
        a100_entry, judge.allowance, judge.progress, [path] if path.is_dir() else []
    ) as caller:
        result.sandbox = caller.worker.sandbox
        judge.require_sandbox(folder, result.sandbox)
        yield caller


@session_fixture
def a100_runs(
    pytestconfig: pytest.Config, a100_caller: Caller, a100_findings: A100Findings, result: Result
) -> list[A100Run]:
    """Makes the entry's runs, each on a new split, and stops after the first that fails."""
    caller, findings, done = a100_caller, a100_findings, list[A100Run]()
    entry, option = caller.entry, pytestconfig.option
    findings.missing_sets = schedule.missing_sets()
    count = option.runs or (1 if caller.emulation else RUNS_ON_A_CARD)
    keep_in = option.records or cache_folder() / "a100-records" / entry.source_sha256[:12]
    for number, seed in enumerate(seeds_from(result.seeds_from or entry.source_sha256, count), 1):
        calls = schedule.of_a_run(seed, findings.missing_sets)
        if caller.emulation:
            done.append(run := runs.emulated(caller, calls))
        else:
            done.append(run := runs.timed(caller, calls, f"timed run {number} of {count}"))
            findings.longest_warm_up_s = max([findings.longest_warm_up_s, *run.warm_ups_s])
            if not isinstance(run.stopped, UnavailableError):
                record = runs.record_of(run, caller, [*findings.missing_sets])
                findings.runs.append(timed_run(str(_keep(record, keep_in)), record, "here"))
        if run.problems(entry.band_bp):
            break
    _note_accuracy(done[-1], result, findings, emulated=bool(caller.emulation))
    return done


def timed_run(file: str, record: records.RunRecord, origin: Origin) -> TimedRun:
    """Converts a record whose figures have been checked to the form that a `Result` holds."""
    mnist, energy = scoring.accuracy(scoring.on_mnist(record.calls)), record.energy or {}
    reasons = energy.get("problems") or energy.get("reason") or ""
    passed = record.ranked_ms is not None and not record.problems
    return TimedRun(
        file=file,
        origin=origin,
        card=record.device[:100],
        sandboxed=record.sandboxed,
        correct=mnist.correct if mnist else 0,
        score_ms=record.ranked_ms if passed else None,
        energy_mj=record.energy_mj if passed else None,
        why_no_energy=str(reasons[0] if isinstance(reasons, list) else reasons)[:300],
    )


def _keep(record: records.RunRecord, folder: Path) -> Path:
    try:
        return records.write(record, folder)
    except OSError as error:
        raise UnavailableError(
            f"the run's record can't be written in {folder} ({error.strerror}): give --records"
        ) from None


def _note_accuracy(run: A100Run, result: Result, findings: A100Findings, emulated: bool) -> None:
    gpu = result.implementations["gpu"]
    result.accuracy = gpu.accuracy = scoring.accuracy(scoring.on_mnist(run.calls))
    gpu.emulated = emulated and bool(run.calls)
    findings.holdout = run.schedule.holdout
    findings.holdout_accuracy = scoring.accuracy(scoring.on_the_holdout(run.calls))
