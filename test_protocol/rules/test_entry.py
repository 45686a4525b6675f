"""Rules: the entry says what it is, and has something to run."""

import pytest

from sutro_check.submission.folder import load
from sutro_check.submission.manifest import check_seeds

STAGE = 1

pytestmark = pytest.mark.fast


def test_manifest_is_valid(folder):
    """submission.toml has known keys and legal values, and the source is plain files."""
    load(folder)


def test_seeds_are_one_for_each_draw_and_distinct(submission):
    """There is one seed for each draw, and no two are the same."""
    check_seeds(submission.manifest)


def test_entry_has_the_implementations_that_it_claims(submission, runner):
    """The entry has an implementation, and each one that [parity] names."""
    found = runner.implementations()
    for name in submission.manifest.parity:
        assert name in found, (
            f"[parity] makes a claim for {name}, which the entry lacks: define {name}() in "
            "learner.py, or remove the claim"
        )
