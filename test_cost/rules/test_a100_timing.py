"""Rules of the A100 track: the times are honest. Only a card can check them."""

import pytest

from sutro_check.a100 import scoring
from sutro_check.errors import UnavailableError
from sutro_check.judge.outcomes import skip
from sutro_check.run import card

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="session")
def run(request, judge, a100_entry, result):
    """The last run. Any before it have passed. Without the gate, this also shows their figures."""
    if reason := card.why_no_card():
        skip("not checked", f"no time or energy was measured: {reason}")
    runs = request.getfixturevalue("a100_runs")
    if not judge.gate:
        with request.config.pluginmanager.get_plugin(
            "capturemanager"
        ).global_and_fixture_disabled():
            show(result)
    return runs[-1]


def show(result):
    from sutro_check.views import sheets, terminal  # slow to import, and the gate has no use for it

    out, sheet = terminal.console(), sheets.of(result)
    out.print()
    terminal.print_table(out, *sheet.tables)
    for label, text in sheet.labelled:
        terminal.print_fact(out, label, text)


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
