"""Rules: the entry says what it is, and has something to run.

A rule with no body is decided by its fixture, which raises an error. Every later rule that uses
that fixture is then blocked by the same error.
"""

import pytest

from sutro_check.judge.outcomes import skip
from sutro_check.submission import requirements

pytestmark = pytest.mark.fast


def test_manifest_is_valid(submission):
    """submission.toml has known keys and legal values, and the source is plain files."""


def test_seeds_are_one_for_each_draw_and_distinct(seeds):
    """There is one seed for each draw, and no two are the same."""


def test_requirements_can_be_installed_beside_the_suite(submission):
    """Each line of requirements.txt names a package, and agrees with the suite's own pins."""
    requirements.check(submission.files)


def test_python_files_compile(compiled):
    """learner.py and the files that it imports are Python, even those that can't run here."""


def test_entrys_code_runs_in_a_sandbox(runner, result):
    """The kernel confines every run of the entry's code."""
    if not result.sandbox:
        skip("not applicable", "the entry has no code, is trusted, or was run with --no-sandbox")


def test_entry_has_the_implementations_that_it_claims(runner):
    """The entry has an implementation, and each one that [parity] names."""
    runner.implementations()
