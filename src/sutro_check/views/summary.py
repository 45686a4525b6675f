"""The gate's verdicts as Markdown, for a CI job's summary page."""

from collections.abc import Sequence

from sutro_check.judge.result import Result
from sutro_check.views import facts
from sutro_check.views.text import DASH, fenced, markdown, table


def render(results: Sequence[Result]) -> bytes:
    rows = [
        [
            result.name,
            result.folder,
            facts.verdict(result),
            facts.task(result) or DASH,
            str(result.accuracy or DASH),
            facts.grid_price(result.grid) if result.grid else DASH,
            _gpu(result),
        ]
        for result in results
    ]
    blocks = [
        table((["Entry", "Folder", "Verdict", "Task", "Accuracy", "Grid model", "GPU"], rows))
    ]
    for result in results:
        if found := problems(result):
            blocks += [f"### {markdown(result.name)}", *found]
    return "\n\n".join(["## sutro-check", *blocks]).encode() + b"\n"


def problems(result: Result) -> list[str]:
    return [
        f"`{rule.id}`: {rule.outcome}\n\n{fenced(rule.message)}"
        for rule in result.having("failed", "incomplete")
    ]


def _gpu(result: Result) -> str:
    if result.gpu:
        return facts.gpu_cost(result.gpu)
    return "not checked" if result.having("not checked") else DASH
