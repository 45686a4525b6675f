"""Rules of the A100 track: the stored records hold. These need neither torch nor data."""

import pytest

from sutro_check.a100 import records
from sutro_check.a100.fixtures import timed_run
from sutro_check.errors import UnavailableError
from sutro_check.judge.outcomes import skip

pytestmark = pytest.mark.fast


@pytest.fixture
def stored(a100_stored, a100_entry):
    if not a100_stored:
        skip("not applicable", "the entry has no stored records")
    if a100_entry.violations():
        skip("blocked", "see source_passes_the_static_rules")
    return a100_stored


def mismatches(stored, entry):
    return [
        f"{each.name}: {mismatch}"
        for each in stored
        for mismatch in records.mismatches(each, entry.source, entry.function, entry.band_bp)
    ]


def test_stored_records_are_of_this_entry(stored, a100_entry):
    """Each has this source's hash, function and band, and is of the run that it claims to be."""
    found = mismatches(stored, a100_entry)
    advice = "Make the runs again with this very file, or move these records out of its folder"
    assert not found, "\n".join([*found[:20], advice])


def test_stored_figures_follow_from_their_readings(stored, a100_entry, a100_findings):
    """Each record's verdict, score and energy are what its calls and windows give."""
    if mismatches(stored, a100_entry):
        skip("blocked", "see stored_records_are_of_this_entry")
    whole = [each for each in stored if each.record and each.has_verdict]
    found = [f"{e.name}: {fault}" for e in whole for fault in records.miscalculations(e.record)]
    assert not found, "\n".join(found[:20])
    for each in whole:
        origin = "official" if each.is_official else "unofficial"
        a100_findings.runs.append(timed_run(each.name, each.record, origin))


def test_stored_official_runs_each_passed(stored):
    """No official run failed, as upstream never replaces one that did."""
    official = [each for each in stored if each.is_official]
    failed = [f"{each.name}: {each.failure:.300}" for each in official if each.failure]
    assert not failed, "\n".join(failed[:20])
    for each in official:
        if each.is_claim and not each.has_verdict:
            raise UnavailableError(
                f"{each.name}: the scorer exited with {each.returncode} and gave no verdict, which "
                "is no fault of the entry's. Make that run again"
            )
