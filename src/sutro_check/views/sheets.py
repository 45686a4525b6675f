"""Each track's facts about a result, in one form for the terminal, Markdown and JUnit."""

from sutro_check.judge.result import Result
from sutro_check.tracks import A100, ENERGY
from sutro_check.views import facts
from sutro_check.views.a100 import facts as a100_facts

_BY_TRACK = {ENERGY.name: facts.sheet, A100.name: a100_facts.sheet}


def of(result: Result) -> facts.Sheet:
    return _BY_TRACK[result.track](result)
