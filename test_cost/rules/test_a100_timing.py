"""Rules of the A100 track: the times are honest. Only a card can check them."""

import pytest

from sutro_check.a100 import scoring
from sutro_check.errors import UnavailableError
from sutro_check.judge.outcomes import skip
from sutro_check.run import card

pytestmark = pytest.mark.gpu


@pytest.fixture
def run(request, a100_entry):
    """The last run. Any before it have passed."""
    if reason := card.why_no_card():
        skip("not checked", f"no time or energy was measured: {reason}")
    return request.getfixturevalue("a100_runs")[-1]


def require_none(problems, run, advice):
    if problems and run.doubt:
        raise UnavailableError(f"{problems[0]}, but the machine may be at fault: {run.doubt}")
    assert not problems, "\n".join([*problems, advice])


def test_cuda_events_see_all_the_work(run):
    """The time between the CUDA events is close to the time by the judge's own clock."""
    advice = "Before it returns, the function must make the current stream wait for all its work"
    require_none(scoring.clock_gaps(run.finished()), run, advice)


def test_every_call_does_the_same_work(run):
    """Each call takes between half and twice its set's median time, give or take 2 ms."""
    advice = "Compile, tune and capture in the warm-up, and keep the work independent of the data"
    require_none(scoring.uneven_times(run.finished()), run, advice)
