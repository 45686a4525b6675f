"""The gate's verdicts as Markdown, for a CI job's summary page."""

from collections.abc import Sequence
from pathlib import Path

from sutro_check.judge.result import Result
from sutro_check.views import facts, sheets
from sutro_check.views.text import DASH, fenced, markdown, table


def render(results: Sequence[Result], skipped: Sequence[Path] = ()) -> bytes:
    """`skipped` are folders that changed, and that CI was told not to judge."""
    heading = ["Entry", "Folder", "Verdict", "Task", "Accuracy", "Grid model", "GPU"]
    blocks = [table((heading, [*map(_row, results)]))] if results else []
    if skipped:
        names = ", ".join(markdown(str(folder)) for folder in skipped)
        blocks.append(f"These folders changed, and were skipped without a check: {names}.")
    for result in results:
        blocks += [f"### {markdown(result.name)}", *findings(result), *problems(result)]
    return "\n\n".join(["## sutro-check", *(blocks or ["No entry has changed."])]).encode() + b"\n"


def findings(result: Result) -> list[str]:
    """What each implementation got, and the conditions under which the entry was judged."""
    sheet = sheets.of(result)
    conditions = (f"- {label}: {markdown(text)}" for label, text in sheet.conditions)
    return [*(table(each) for each in sheet.tables if each[1]), "\n".join(conditions)]


def problems(result: Result) -> list[str]:
    return [
        f"`{rule.id}`: {rule.outcome}\n\n{fenced(rule.message)}"
        for rule in result.having("failed", "incomplete")
    ]


def _row(result: Result) -> list[str]:
    sheet = sheets.of(result)
    costs = sheet.costs
    return [
        *(result.name, result.folder, facts.verdict(result), sheet.task or DASH),
        sheet.accuracy or DASH,
        f"{costs['Grid']}; upstream: {costs['Upstream']}" if result.grid else DASH,
        costs.get("GPU", "not measured" if "gpu" in result.implementations else DASH),
    ]
