"""Figures as they are shown, and a user's text made harmless wherever it is shown."""

import re
from decimal import Decimal
from typing import TypeAlias

Table: TypeAlias = tuple[list[str], list[list[str]]]
"""A heading and rows, of plain text."""

_IN_NAMES = "\u00a0\u200c\u200d\u3000"
"""Spaces and joiners that Python counts as unprintable, and that people's names hold."""

DASH = "—"
"""Stands for a figure that was not measured."""


def printable(text: str) -> str:
    """One line, with control characters and direction marks spelled out."""
    return "".join(c if c.isprintable() or c in _IN_NAMES else ascii(c)[1:-1] for c in text)


def lines(text: str) -> list[str]:
    return [printable(line) for line in text.expandtabs().split("\n")]


def quoted(text: str) -> str:
    """Prefixes each line with a bar, so that CI can't take a learner's output for a command."""
    return "\n".join(f"  │ {line}" for line in lines(text))


def markdown(text: str) -> str:
    """Text that renders as itself, in a table too: no markup, link, mention or HTML."""
    escaped = re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))
    escaped = escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # GitHub links addresses and mentions even when they are escaped. A word joiner stops that.
    return re.sub(r"@|:(?=[^\s\d])|(?i:www)(?=\.)", r"\g<0>&#8288;", escaped)


def fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return "\n".join([f"{fence}text", *lines(text), fence])


def table(content: Table) -> str:
    """A Markdown table, with every cell escaped."""
    heading, rows = content
    ruled = (heading, ["---"] * len(heading), *rows)
    return "\n".join(f"| {' | '.join(map(markdown, row))} |" for row in ruled)


def two_figures(value: float | None, unit: str = "") -> str:
    """Two significant figures and no exponent, as the challenge shows costs."""
    if value is None:
        return DASH
    return f"{Decimal(f'{value:.1e}'):,f} {unit}".strip()
