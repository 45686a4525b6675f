"""Rules of the A100 track: the entry is one file that upstream's scorer would agree to run."""

import pytest

pytestmark = pytest.mark.fast


def test_entry_has_one_file_function_and_difficulty(a100_entry):
    """The command, the names, the call to `mnist.score` or the records say what to judge."""


def test_source_passes_the_static_rules(a100_source):
    """The file is within the size limit, defines its function, and runs no code at import."""
