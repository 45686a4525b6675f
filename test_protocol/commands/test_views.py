"""Verdicts, and the views that are drawn from a result."""

import html
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt

from sutro_check.base.accuracy import Accuracy
from sutro_check.judge.result import Findings, Gpu, Grid, Result, Rule, verdict_of
from sutro_check.views import board, junit, report, summary, terminal
from sutro_check.views.text import DASH, two_figures

pytestmark = pytest.mark.fast

HOSTILE = "[red]a|b\x1b[2J\n::error::<img src=x> *c* _d_ `e` [f](g) ~~h~~ &amp; @you :+1: www.i.jk"


def entry(name, each=700, energy_fj=None, form="serialized", gpu=None, **changes):
    accuracy = Accuracy.of([each] * 11, 1000)
    result = Result(name, name, "pass", [], "small", 60, [*range(11)], accuracy=accuracy, gpu=gpu)
    result.grid = energy_fj and Grid(energy_fj, 1, form, {})
    for implementation, present in (("reference", True), ("grid", energy_fj), ("gpu", gpu)):
        if present:
            result.implementations[implementation] = Findings("bits", accuracy=accuracy)
    for key, value in changes.items():
        setattr(result, key, value)
    return result


def ranking(*results):
    return {title: [row[:2] for row in rows] for title, (_, rows) in board.sections(results)}


def test_a_target_is_met_by_the_exact_count():
    assert Accuracy.of([670] * 11, 1000).meets(67)
    assert not Accuracy.of([670] * 10 + [669], 1000).meets(67)  # which rounds to 66.99%


def test_the_chance_of_passing_matches_a_simulation():
    generator = np.random.default_rng(0)
    sample = generator.normal(672, 16, 11 * 4_000).round().astype(int)
    passed = np.mean(sample.reshape(-1, 11).sum(axis=1) >= 7_370)
    chance = Accuracy.of(sample.tolist(), 1000).chance_of_meeting(67, 11)
    assert chance.estimate == pytest.approx(passed, abs=0.02)
    assert chance.low < chance.estimate < chance.high


@pytest.mark.parametrize(
    ("outcomes", "require_gpu", "verdict"),
    [
        (["passed", "not applicable", "not checked"], False, "pass"),
        (["passed", "not checked"], True, "incomplete"),
        (["passed", "blocked"], False, "incomplete"),
        (["passed", "incomplete"], False, "incomplete"),
        (["failed", "incomplete"], False, "fail"),
    ],
)
def test_a_pass_needs_every_rule_and_a_rerun(outcomes, require_gpu, verdict):
    rules = [Rule("rule", outcome, "") for outcome in outcomes]
    assert verdict_of(entry("a", rules=rules), require_gpu) == verdict
    assert verdict_of(entry("a", rules=rules, accuracy=None), require_gpu) != "pass"


def test_costs_are_shown_to_two_figures_and_an_unmeasured_one_as_a_dash():
    values = [3314.08, 134.2, 0.24299, 0.017047, 9.96, 0, None]
    assert [*map(two_figures, values)] == ["3,300", "130", "0.24", "0.017", "10", "0.0", DASH]


def test_the_board_ranks_an_entry_under_each_target_that_it_meets():
    found = ranking(
        entry("weak", 650, 10), entry("strong", 700, 10**9), entry("wide", 700, 5, "parallel")
    )
    assert found["Small tier, 67%: grid model, serialized"] == [
        [DASH, "QDA"],
        ["1", "strong"],
        [DASH, "H32 MLP"],
    ]
    assert found["Small tier, 60%: grid model, serialized"][:3] == [
        ["1", "weak"],
        [DASH, "QDA"],
        ["2", "strong"],
    ]
    assert found["Small tier, 67%: grid model, parallel"] == [["1", "wide"]]


def test_a_figure_is_ranked_by_the_accuracy_of_the_implementation_that_earned_it():
    result = entry("mixed", 700, 10)
    result.implementations["grid"].accuracy = Accuracy.of([650] * 11, 1000)
    assert ["1", "mixed"] not in ranking(result)["Small tier, 67%: grid model, serialized"]


def test_an_unchecked_gpu_function_is_ranked_only_at_the_target_that_it_claims():
    result = entry("a", gpu=Gpu("A100", "valid", "", 1.0, 9.0))
    result.implementations["gpu"] = Findings("accuracy")
    assert [title for title in ranking(result) if title.endswith(": A100")] == [
        "Small tier, 60%: A100"
    ]


def test_the_board_never_ranks_across_cards_nor_a_stale_or_failed_entry():
    results = [
        entry("a", gpu=Gpu("A100", "valid", "", 1.0, 9.0, remeasured=True)),
        entry("b", gpu=Gpu("H100", "valid", "", 1.0, 2.0)),
        entry("c", gpu=Gpu("A100", "stale", "a kernel changed", 1.0, 1.0)),
        entry("d", energy_fj=1, verdict="fail"),
    ]
    found, text = ranking(*results), board.render(results)
    assert found["Small tier, 67%: A100"] == [["1", "a"]]
    assert found["Small tier, 67%: H100"] == [["1", "b"]]
    assert [row[0] for row in found["Not ranked"]] == ["d", "c"]
    assert re.findall(r"\| ([a-z]) \|.*not remeasured", text) == ["b", "b"]


@pytest.fixture
def hostile():
    rules = [Rule("rule", "failed", f"```\n{HOSTILE}")]
    gpu = Gpu(HOSTILE, "valid", "", 1.0, 1.0, details={HOSTILE: HOSTILE})
    return entry(HOSTILE, gpu=gpu, contributors=[HOSTILE], rules=rules, params={HOSTILE: HOSTILE})


@pytest.mark.parametrize(
    "render",
    [
        lambda result: report.render(result, None),
        lambda result: summary.render([result]).decode(),
        lambda result: board.render([result]),
    ],
    ids=["report", "summary", "board"],
)
def test_a_users_text_stays_text_in_markdown(render, hostile):
    page = MarkdownIt().enable(["table", "strikethrough"]).render(render(hostile))
    assert not re.search(r"<(img|s|a href=.g)\b|<(em|code)>[cde]|\x1b", page)
    cells = [html.unescape(cell) for cell in re.findall(r"<td>(.*)</td>", page)]
    assert ascii(HOSTILE)[1:-1] in [cell.replace("\u2060", "") for cell in cells]
    assert not any(re.search(r"@\w|www\.", cell) for cell in cells)


def test_a_users_text_stays_text_in_the_terminal_and_in_xml(hostile, capsys):
    terminal.show_judgement(hostile)
    board.show([hostile])
    printed = capsys.readouterr().out
    assert "[red]a|b\\x1b[2J" in printed
    assert "\x1b" not in printed
    assert not re.search(r"^\s*::", printed, re.MULTILINE)
    assert "<img" in ElementTree.fromstring(junit.render([hostile])).find(".//failure").text
