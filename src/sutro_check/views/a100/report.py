"""The text of an A100-track entry's report, and its row for upstream's table."""

import datetime
import shlex
import statistics
from urllib.parse import quote

from sutro_check.a100.chances import Sample
from sutro_check.judge.result import Result
from sutro_check.views import summary
from sutro_check.views.a100 import facts, pilot
from sutro_check.views.facts import verdict
from sutro_check.views.text import fenced, markdown, table


def render(result: Result, sample: Sample | None, method: str) -> str:
    sheet = facts.sheet(result)
    accuracy = f"It got {markdown(sheet.accuracy)}." if sheet.accuracy else "It could not be run."
    cost = sheet.costs.get("GPU", "it has not been timed on a card")
    blocks = [
        f"# {markdown(result.name)}: {markdown(sheet.task)}",
        f"The verdict of sutro-check is **{verdict(result)}**. That is no official run: upstream "
        "accepts three runs of its own scorer on Modal.",
        *summary.problems(result),
        *(
            "## Findings",
            accuracy,
            f"Time and energy: {markdown(cost)}.",
            *summary.findings(result),
        ),
    ]
    if sample and result.a100:
        difficulty = result.a100.difficulty
        lines = (f"- {label}: {text}" for label, text in pilot.findings(sample, difficulty))
        blocks += [
            "## Chance of passing",
            "\n".join(lines),
            table(pilot.chances(sample, difficulty)),
        ]
    blocks += [
        *("## Reproduce and audit", f"The source's SHA-256 is `{result.source_sha256}`."),
        *_commands(result),
        table((["Rule", "Outcome"], [[rule.id, rule.outcome] for rule in result.rules])),
        # The author's Markdown comes last, where it can't hide or restyle what the gate found.
        "## The method, in the author's words",
        method or "The entry has no README.md to describe its method.",
    ]
    return "\n\n".join(blocks) + "\n"


def row(result: Result, folder: str, report_link: str) -> str:
    """The entry's row for upstream's table, with figures from official runs only.

    The author adds their name and a description.
    """
    if not (found := result.a100):
        return ""
    runs = facts.headline([run for run in facts.countable(found) if run.origin == "official"])
    time_ms = statistics.median(facts.times_ms(runs)) if runs else None
    cells = (
        datetime.datetime.now(datetime.UTC).date().isoformat(),
        facts.number(facts.median_energy_mj(runs), 0),
        facts.number(time_ms, 1),
        f"[py]({quote(f'submissions/{folder}/{found.file}')}), [report]({quote(report_link)})",
        "ENTRANT",
        f"DESCRIPTION; {facts.count(runs) if runs else 'no official runs'}",
    )
    return f"| {' | '.join(cells)} |"


def _commands(result: Result) -> list[str]:
    if not (found := result.a100) or not found.function:
        return []
    entry = f"{shlex.quote(f'{found.file}:{found.function}')} --difficulty {found.difficulty}"
    seeds = f" --seeds-from {shlex.quote(result.seeds_from)}" if result.seeds_from else ""
    official = f"python run_modal.py {entry} --runs 3 --json evidence/official"
    return [fenced(f"sutro-check gate {entry}{seeds}\n{official}")]
