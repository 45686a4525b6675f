"""Results in a terminal. Nothing from a submission is ever read as markup."""

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from sutro_check.judge.result import Gpu, Result
from sutro_check.views import facts, sheets
from sutro_check.views.text import Table, printable, quoted

LABEL_WIDTH = 13
_COLOURS = {"pass": "green", "fail": "red", "failed": "red", "incomplete": "yellow"}
_NEVER_FOLDED = ("Implementation",)
"""Columns whose heading is one long word, and wider than any of their cells."""


def console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def show_judgement(result: Result) -> None:
    out, sheet = console(), sheets.of(result)
    title = ", ".join(filter(None, [result.name, sheet.task]))
    print_title(out, f"{'Entry':<{LABEL_WIDTH}}{title}")
    for content in (sheet.draws, *sheet.tables):
        print_table(out, content)
    if sheet.accuracy:
        print_fact(out, "Accuracy", sheet.accuracy)
    for label, text in sheet.labelled:
        print_fact(out, label, text)
    print_fact(out, "Rules", facts.rule_counts(result))
    for rule in result.having("failed", "incomplete"):
        out.print(
            Text.assemble("\n", (rule.outcome, f"bold {_COLOURS[rule.outcome]}"), f" {rule.id}")
        )
        out.print(quoted(rule.message))
    style = f"bold {_COLOURS[result.verdict]}"
    out.print(
        Text.assemble(
            "\n", (f"{'Verdict':<{LABEL_WIDTH}}", "bold"), (facts.verdict(result), style), "\n"
        )
    )


def show_measurement(own: Gpu, claim: Gpu | None = None) -> None:
    """Prints one measurement, and `claim`: all the entry's measurements on this kind of card."""
    out = console()
    out.print()
    print_table(out, (["Reading", "Value"], [[*row] for row in own.details.items()]))
    for label, gpu in (("Measured", own), ("All runs", claim)):
        if gpu:
            print_fact(out, label, facts.gpu_cost(gpu) if gpu.reason else facts.gpu_figures(gpu))


def print_table(out: Console, content: Table) -> None:
    heading, rows = content
    if rows:
        table = RichTable(*heading, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for column, title in zip(table.columns, heading, strict=True):
            column.overflow, column.no_wrap = "fold", title in _NEVER_FOLDED
        for row in rows:
            table.add_row(*(Text(printable(cell)) for cell in row))
        out.print(table, soft_wrap=False)
        out.print()


def print_title(out: Console, title: str) -> None:
    out.print(Text.assemble((printable(title), "bold"), "\n"))


def print_fact(out: Console, label: str, text: str) -> None:
    out.print(Text.assemble((f"{label:<{LABEL_WIDTH - 1}} ", "bold"), printable(text)))
