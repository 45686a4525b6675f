"""Rules: a grid program is legal, does the whole task, and is the one that was priced."""

import json

import pytest

from sutro_check.errors import InputError
from sutro_check.judge.result import Grid

STAGE = 2

pytestmark = pytest.mark.parametrize("implementation", ["grid"], indirect=True)


@pytest.mark.fast
def test_grid_program_is_valid(runner, implementation):
    """The grid program obeys every rule of the model."""
    runner.program()


@pytest.mark.fast
def test_grid_program_reads_and_writes_exactly_the_tiers_tapes(runner, implementation):
    """The grid program receives the whole input, and sends one label for each test image."""
    runner.score()


@pytest.mark.slow
def test_grid_program_is_the_one_whose_price_is_reported(runner, judgement, implementation):
    """The entry always gives the same program, and any price that it states is that program's."""
    score = runner.score().as_json()
    assert runner.build_program() == runner.program_file(), (
        "grid() gave two different programs in two calls: seed whatever is random in it"
    )
    for key, stated in _stated_score(runner.submission).items():
        assert key not in PRICED or stated == score[key], (
            f"grid-score.json gives {key} as {stated!r:.80}, but the program's is {score[key]!r}: "
            "remove the file, or write it again with `sutro-check grid score --json`"
        )
    judgement.result.grid = Grid.of(runner.program(), runner.score())
    judgement.program_file = runner.program_file()


PRICED = ("energy_fj", "word_node_hops", "cycles", "time_ns", "program_sha256")


def _stated_score(submission):
    try:
        return dict(json.loads(submission.files.get("grid-score.json", b"{}")))
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"grid-score.json is not a JSON object: {error}") from None
