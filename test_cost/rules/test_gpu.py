"""Rules: a GPU figure follows from raw readings, and holds when it is measured again.

An entry need not be measured. A measurement that is absent, invalid or stale costs the figure
and nothing else. Only readings that are damaged, or that a card here contradicts, fail it.
"""

import msgspec
import pytest

from sutro_check.energy import checks, claims, procedure, staleness, store
from sutro_check.errors import UnavailableError
from sutro_check.judge.outcomes import skip
from sutro_check.judge.result import Gpu
from sutro_check.views import facts

on_the_card = pytest.mark.parametrize(
    "implementation", [pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True
)


@pytest.fixture
def claimed(submission):
    """One claim for each kind of card that the entry was measured on, the headline first."""
    return claims.of(store.read(submission.folder), submission)


def headline(claimed):
    """The first valid claim, or else the first of all, with a row for each of the others."""
    first, *others = sorted(claimed, key=lambda claim: claim.status != "valid")
    rows = {f"On {other.card}": facts.gpu_cost(other) for other in others}
    return msgspec.structs.replace(first, details=first.details | rows)


def recompiled(submission, own):
    """Why the stored figure for this kind of card is about other PTX than `own`, if it is."""
    *_, stored = (
        step
        for step in store.read(submission.folder)
        if step.record.card.name == own.card.name and not staleness.why(step.record, submission)
    )
    kernel = staleness.changed_kernel(stored.record, own)
    return kernel and (
        f"the kernel {kernel} compiles to other PTX here than when it was measured, with Triton "
        f"{stored.software.get('triton', 'of an unknown version')}: run `sutro-check measure`"
    )


@pytest.fixture(scope="session")
def taken():
    """By folder. A measurement takes minutes, so a session takes only one."""
    return {}


@pytest.fixture
def measure_here(runner, folder, taken):
    """A function that measures the entry, once. Given `kinds`, it skips on any other card."""

    def measure(kinds=None):
        if taken and folder not in taken:
            skip("not checked", "a run measures one entry: name this one with --submission=PATH")
        if not taken:
            with procedure.taking_the_card(runner) as telemetry:
                if kinds is not None and telemetry.card.name not in kinds:
                    skip("not applicable", f"the entry has no figure for {telemetry.card.name}")
                taken[folder] = procedure.measure(runner, telemetry, "standard")
        return taken[folder]

    return measure


@pytest.mark.slow
def test_gpu_figures_follow_from_the_stored_readings(runner, claimed, result):
    """The stored measurements are whole and all there; every figure is worked out afresh."""
    if not claimed:
        skip("not applicable", "the entry has no measurement")
    assert "gpu" in runner.implementations() or all(c.status == "stale" for c in claimed), (
        f"{store.FOLDER} holds a measurement of this source, which has no gpu(): remove it"
    )
    result.gpu = headline(claimed)


@on_the_card
def test_gpu_figures_hold_when_measured_here(
    implementation, submission, claimed, measure_here, result
):
    """On the same kind of card, the claim is no more than 25% under this machine's reading."""
    valid = {claim.card: claim for claim in claimed if claim.status == "valid"}
    if not valid:
        skip("not applicable", "the entry has no valid measurement")
    try:
        measurement = measure_here(valid)
    except UnavailableError as error:  # a card that is busy, or has no counter, disproves nothing
        skip("not checked", str(error))
    own, claim = claims.pooled([measurement]), valid[measurement.card.name]
    failures = checks.failures(measurement)
    if failures and not checks.blame_the_learner(failures):
        skip("not checked", f"this machine's own measurement is invalid: {own.reason}")
    if not failures and (reason := recompiled(submission, measurement)):
        claim.status, claim.reason = "stale", reason
        claim.details["Measured here"] = facts.gpu_figures(own)
        result.gpu = headline(claimed)
        skip("not checked", reason)
    if problem := own.reason or claims.overclaim(claim, own):
        result.gpu = Gpu(claim.card, "invalid", problem)
    assert not problem, f"on this {own.card}, {problem}"
    claim.remeasured = True
    claim.details["Measured here"] = facts.gpu_figures(own)
    result.gpu = headline(claimed)


@on_the_card
def test_gpu_measurement_here_passes_its_checks(implementation, pytestconfig, measure_here, capsys):
    """Measured on this card, the entry passes every check of the method."""
    from sutro_check.views.terminal import show_measurement  # every gate collects this file

    if pytestconfig.option.gate_fd is not None:
        skip("not applicable", "it takes minutes, so the gate measures only to test a claim")
    try:
        own = claims.pooled([measure_here()])
    except procedure.CaptureError as error:
        skip("not applicable", str(error))
    with capsys.disabled():
        show_measurement(own)
    assert own.status == "valid", own.reason
