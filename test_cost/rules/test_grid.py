"""Rules: a grid program is legal, does the whole task, and is the one that was priced."""

import json

import pytest

from sutro_check.errors import InputError
from sutro_check.judge.result import Grid
from sutro_check.submission import report_files

pytestmark = pytest.mark.parametrize("implementation", ["grid"], indirect=True)


@pytest.mark.fast
def test_grid_program_is_valid(runner, implementation):
    """The grid program obeys every rule of the model."""
    runner.grid.program()


@pytest.mark.fast
def test_grid_program_reads_and_writes_exactly_the_tiers_tapes(runner, implementation):
    """The grid program receives the whole input, and sends one label for each test image."""
    runner.grid.score()


@pytest.mark.slow
def test_grid_program_is_the_one_whose_price_is_reported(runner, judgement, implementation):
    """The entry always gives the same program, and any price that it states is that program's."""
    score = runner.grid.score().as_json()
    assert runner.grid.build() == runner.grid.file(), (
        "grid() gave two different programs in two calls: seed whatever is random in it"
    )
    for name, content in _score_files(runner.submission).items():
        for key, stated in _parsed(name, content).items():
            assert key not in PRICED or stated == score[key], (
                f"{name} gives {key} as {stated!r:.80}, but the program's is {score[key]!r}: "
                "remove the file, or write it again with `report` or `grid score --json`"
            )
    judgement.result.grid = Grid.of(runner.grid.program(), runner.grid.score())
    judgement.program_file = runner.grid.file()


SCORE_FILE = "grid-score.json"
PRICED = ("energy_fj", "word_node_hops", "cycles", "time_ns", "program_sha256")


def _score_files(submission):
    """The entry's own, and that of any report inside its folder."""
    files = {name: content for name, content in submission.files.items() if name == SCORE_FILE}
    for listing in submission.folder.rglob(report_files.LIST):
        path = listing.with_name(SCORE_FILE)
        if path in report_files.listed(listing.parent) and path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                files[str(path.relative_to(submission.folder))] = file.read(2**24)
    return files


def _parsed(name, content):
    try:
        return dict(json.loads(content))
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{name} is not a JSON object: {error}") from None
