"""Rules: the entry says what it is, and has something to run.

The first two are decided by their fixtures, which raise `InputError`. Every later rule that uses
one of those fixtures is then blocked by the same exception.
"""

import pytest

from sutro_check.judge.outcomes import skip
from sutro_check.submission import requirements, syntax
from sutro_check.submission.folder import LEARNER

pytestmark = pytest.mark.fast


def test_manifest_is_valid(submission):
    """submission.toml has known keys and legal values, and the source is plain files."""


def test_seeds_are_one_for_each_draw_and_distinct(seeds):
    """There is one seed for each draw, and no two are the same."""


def test_requirements_can_be_installed_beside_the_suite(submission):
    """Each line of requirements.txt names a package, and agrees with the suite's own pins."""
    requirements.check(submission.files)


def test_python_files_compile(submission):
    """learner.py and the files that it imports are Python, even those that can't run here."""
    if LEARNER not in submission.files:
        skip("not applicable", f"the entry has no {LEARNER}")
    syntax.require_compilable(submission.files, LEARNER)


def test_entry_has_the_implementations_that_it_claims(submission, runner):
    """The entry has an implementation, and each one that [parity] names."""
    found = runner.implementations()
    for name in submission.manifest.parity:
        assert name in found, (
            f"[parity] makes a claim for {name}, which the entry lacks: define {name}() in "
            "learner.py, or remove the claim"
        )
