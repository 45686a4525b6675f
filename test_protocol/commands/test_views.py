"""Verdicts, and the views that are drawn from a result."""

import html
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt

from sutro_check.base.accuracy import Accuracy
from sutro_check.judge.result import Findings, Gpu, Grid, Result, Rule, verdict_of
from sutro_check.views import board, junit, report, summary, terminal, upstream
from sutro_check.views.published import RECORDS
from sutro_check.views.text import DASH, two_figures

pytestmark = pytest.mark.fast

HOSTILE = "[red]a|b\x1b[2J\n::error::<img src=x> *c* _d_ `e` [f](g) ~~h~~ &amp; @you :+1: www.i.jk"


def score(energy_fj):
    counts = ["word_node_hops", "cycles", "active_processors", "peak_allocated_scratch_bytes"]
    counts += ["total_executed_instructions", "input_tape_words", "output_tape_words"]
    rest = {"time_to_score_seconds": 0.1, "model_spec_commit": "01a0", "components": {}}
    return {"energy_mj": energy_fj / 1e12, "time_ms": 12.0, **dict.fromkeys(counts, 1), **rest}


def entry(name, each=700, energy_fj=None, form="serialized", gpu=None, **changes):
    accuracy = Accuracy.of([each] * 11, 1000)
    result = Result(name, name, "pass", [], "small", 60, [*range(11)], accuracy=accuracy, gpu=gpu)
    result.sandbox = ["Landlock", "seccomp"]
    result.grid = energy_fj and Grid(energy_fj, 1, form, score(energy_fj))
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
    lines = found["Small tier, 67%: grid model, serialized"]
    assert lines[:3] == [[DASH, "QDA"], ["1", "strong"], [DASH, "NR-K8 Adam MLP"]]
    assert "weak" not in [name for _, name in lines]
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


@pytest.mark.parametrize(("area", "ranked"), [("protocol", False), ("bitwise", True)])
def test_a_gpu_figure_counts_only_if_its_accuracy_was_checked(area, ranked):
    unchecked = Rule("any_rule[gpu]", "not checked", "it needs nvcc", area)
    result = entry("a", gpu=Gpu("A100", "valid", "", 1.0, 9.0), rules=[unchecked])
    assert ("Small tier, 67%: A100" in ranking(result)) == ranked
    assert ("it needs the GPU job" in board.render([result])) != ranked
    assert ("9.0" in upstream.row(result, "report.md")) == ranked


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


@pytest.mark.parametrize("field", ["fresh_accuracy", "mirrored_accuracy"])
def test_lucky_seeds_do_not_lift_an_entry_above_the_target_that_was_judged(field):
    lucky, sound = entry("lucky", 700, 10), entry("sound", 700, 20)
    setattr(lucky.implementations["grid"], field, Accuracy.of([660] * 5, 1000))
    setattr(sound.implementations["grid"], field, Accuracy.of([680] * 5, 1000))
    found = ranking(lucky, sound)
    assert found["Small tier, 60%: grid model, serialized"][0] == ["1", "lucky"]
    assert found["Small tier, 67%: grid model, serialized"][0] == ["1", "sound"]


def test_only_accepted_programs_with_no_pretraining_stand_beside_the_records():
    refused = entry("refused", 700, 10)
    refused.grid.upstream_refusal = "its proof is too long"
    results = [refused, entry("taught", 700, 5, pretrained=True), entry("plain", 700, 20)]
    found = ranking(*results)
    assert found["Small tier, 67%: grid model, serialized"][:2] == [["1", "plain"], [DASH, "QDA"]]
    assert found["Small tier, 67%, pretrained: grid model, serialized"] == [["1", "taught"]]
    title = "Small tier, 67%: grid model, serialized, refused by upstream's scorer"
    assert found[title] == [["1", "refused"]]
    assert "its proof is too long" in board.render(results)
    assert upstream.row(refused, "x").split(" | ")[2:6] == [DASH] * 4
    assert upstream.submission(refused, "", "", "")["grid"] is None


def test_the_board_shows_every_record_with_the_accuracy_of_each_figure():
    found = dict(board.sections([]))
    assert {row[1] for _, rows in found.values() for row in rows} == {r.name for r in RECORDS}
    [grid] = found["Original tier, 99%: grid model, serialized"][1]
    [a100] = found["Original tier, 99%: A100, as published"][1]
    assert (grid[2:4], a100[2:4]) == (["99.11%", "23,317,800,433,846,862"], ["99.06%", "30,000"])


def shown(result, capsys):
    """The result in the terminal, the summary, the report and JUnit."""
    terminal.show_judgement(result)
    markdown = summary.render([result]).decode(), report.render(result, report.Attachments())
    return [capsys.readouterr().out, *markdown, junit.render([result]).decode()]


def test_every_view_gives_a_price_with_the_accuracy_of_the_priced_program(capsys):
    result = entry("weak", 690, 5 * 10**9)
    result.implementations["grid"].accuracy = Accuracy.of([643] * 11, 1000)
    for text in [*shown(result, capsys), board.render([result])]:
        priced = [p for p in text.splitlines() if "5,000,000,000" in p or "| 0.0050 |" in p]
        assert any("64.30%" in line for line in priced)
    assert upstream.row(result, "x").split(" | ")[1] == "64.30% ± 0.00 pp (grid)"
    assert upstream.submission(result, "", "", "")["accuracy"]["correct"] == 643 * 11
    assert "no table" in upstream.remarks(result)[0]


def test_a_gpu_function_that_did_not_run_borrows_no_accuracy():
    result = entry("a", gpu=Gpu("NVIDIA A100-SXM4-40GB", "valid", "", 1.0, 9.0))
    result.implementations["gpu"].accuracy = None
    assert "| not checked (A100) | 9.0 | 1.0 |" in upstream.row(result, "x")
    assert "| a | not checked | 9.0 |" in board.render([result])


def test_the_row_is_written_as_upstream_writes_its_original_tier_record():
    gpu = Gpu("NVIDIA A100-SXM4-40GB", "valid", "", 287.58, 29_709.3)
    result = entry("A b", 0, 23_317_800_433_846_862, gpu=gpu, tier="original", seeds=[])
    result.grid.score["time_ms"] = 181_126_315.554952
    for name, correct in (("reference", 9_906), ("gpu", 9_906), ("grid", 9_911)):
        result.implementations[name].accuracy = Accuracy.of([correct], 10_000)
    _, cells = upstream.row(result, "submissions/a (b)/report.md").split(" | ", 1)
    assert cells == (
        "99.06% (A100); 99.11% (grid) | 30,000 | 290 | 23,000 | 1.8 × 10⁸ | "
        "[A b](submissions/a%20%28b%29/report.md) |"
    )
    assert "MNIST-original — 1% test error target" in upstream.remarks(result)[0]
    result.gpu.card = "NVIDIA RTX A1000"
    assert f"| 99.11% (grid) | {DASH} | {DASH} |" in upstream.row(result, "x")


def test_a_cards_name_cannot_put_its_figure_among_the_grid_programs():
    forged = entry("a", gpu=Gpu("grid model, serialized", "valid", "", 1.0, 9.0))
    tables = [
        [row[1] for row in rows] for _, (_, rows) in board.sections([forged, entry("b", 700, 9)])
    ]
    assert {tuple(names) for names in tables if "a" in names} == {("a",)}


def test_every_view_says_how_the_entry_was_judged_and_what_was_not_checked(capsys):
    reasons = ["no driver", "it needs nvcc", "no driver"]
    result = entry("a", 700, 10, rules=[Rule("r", "not checked", why) for why in reasons])
    result.grid.upstream_refusal = "its proof is too long"
    result.implementations["gpu"] = Findings("bits", emulated=True, draws_run=7)
    result.implementations["grid"].fresh_accuracy = Accuracy.of([662] * 3 + [684] * 19, 1000)
    result.implementations["grid"].mirrored_accuracy = Accuracy.of([679] * 3, 1000)
    result.implementations["grid"].unflipped_percent = 66.2
    views = shown(result, capsys)
    for text in views:
        for fact in ("Landlock, seccomp", "7 runs on the CPU stand-in", "its proof is too long"):
            assert fact in text
        assert "it needs nvcc" in text
    assert views[0].count("no driver") == 1
    paired = r"68.10% on 22 draws\W+67.90% on 3 draws\W+66.20% unflipped"
    assert all(re.search(paired, text) for text in views[:3])
    result.sandbox = []
    assert all(re.search(r"Sandbox\W+(value=.)?none", text) for text in shown(result, capsys))
    assert "no sandbox" in board.render([result])


@pytest.fixture
def hostile():
    rules = [Rule("rule", "failed", f"```\n{HOSTILE}")]
    gpu = Gpu(HOSTILE, "valid", "", 1.0, 1.0, details={HOSTILE: HOSTILE})
    rules.append(Rule("other", "not checked", HOSTILE))
    texts = {"contributors": [HOSTILE], "params": {HOSTILE: HOSTILE}, "seeds_from": HOSTILE}
    result = entry(HOSTILE, 700, 10, gpu=gpu, rules=rules, **texts)
    result.grid.upstream_refusal = HOSTILE
    return result


@pytest.mark.parametrize(
    "render",
    [
        lambda result: report.render(result, report.Attachments()),
        lambda result: summary.render([result]).decode(),
        lambda result: board.render([result]),
    ],
    ids=["report", "summary", "board"],
)
def test_a_users_text_stays_text_in_markdown(render, hostile):
    page = MarkdownIt().enable(["table", "strikethrough"]).render(render(hostile))
    assert not re.search(r"<(img|s|a href=.g)\b|<(em|code)>[cde]<|\x1b", page)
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
