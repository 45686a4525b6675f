"""Rules: the entry says what it is, and has something to run.

The first two are decided by their fixtures, which raise `InputError`. Every later rule that uses
one of those fixtures is then blocked by the same exception.
"""

import pytest

pytestmark = pytest.mark.fast


def test_manifest_is_valid(submission):
    """submission.toml has known keys and legal values, and the source is plain files."""


def test_seeds_are_one_for_each_draw_and_distinct(seeds):
    """There is one seed for each draw, and no two are the same."""


def test_entry_has_the_implementations_that_it_claims(submission, runner):
    """The entry has an implementation, and each one that [parity] names."""
    found = runner.implementations()
    for name in submission.manifest.parity:
        assert name in found, (
            f"[parity] makes a claim for {name}, which the entry lacks: define {name}() in "
            "learner.py, or remove the claim"
        )
