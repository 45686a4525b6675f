"""`sutro-check grid`, and the files that it writes."""

import csv
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from sutro_check import gridmodel
from sutro_check.cli.grid import app
from sutro_check.data.draws import draw
from sutro_check.errors import InputError
from sutro_check.gridmodel import Builder, Raw, distances
from sutro_check.gridmodel.chip_map import chip_map
from sutro_check.testing.entries import SEEDS, frozen, make_entry
from sutro_check.tiers import SMALL
from sutro_check.views.text import printable

ODD_NAME = "[red]$\\x^$\x1b[2J"


def grid(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False).output


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    p = Builder()
    x, t = p.region(ODD_NAME, 3), p.region("t")
    p.fill(x, 0.0)
    for word in p.each(x):
        p.send(p.add(t, p.recv(word), word))
    Path("double.json").write_bytes(gridmodel.dumps(p.build()))
    np.save("in.npy", np.array([1, 2, 3], np.uint32))


@pytest.mark.fast
def test_score_shows_where_the_energy_goes_and_names_stay_text():
    figures, shown = json.loads(grid("score double.json --json")), grid("score double.json")
    assert f"{figures['energy_fj']:,} fJ" in shown
    assert (
        f"784 fJ  {printable(ODD_NAME)}" in shown
    )  # four accesses to each word, at 32, 33 and 33 hops
    assert "196 fJ  body[0], i0 × 3" in shown
    assert "its scorer accepts this program" in shown
    assert "\x1b" not in shown


@pytest.mark.fast
def test_run_turns_one_tape_into_another():
    grid("run double.json --input in.npy --output out.npy")
    assert np.load("out.npy").tolist() == [2, 4, 6]
    assert np.load("out.npy").dtype == np.uint32


@pytest.mark.fast
def test_run_counts_the_correct_labels_of_each_draw():
    p = Builder()
    t = p.region("t")
    for _ in p.loop(SMALL.input_words):
        p.recv(t)
    for _ in p.loop(SMALL.test_rows):
        p.send(Raw(7))
    Path("sevens.json").write_bytes(gridmodel.dumps(p.build()))
    first, second = (int((draw(SMALL, seed).test_labels == 7).sum()) for seed in (4, 5))
    lines = grid("run sevens.json --tier small --seeds 4..5").splitlines()
    assert lines[:2] == [f"Seed 4  {first} / 1,000", f"Seed 5  {second} / 1,000"]
    assert lines[2].startswith(f"Correct  {first + second} / 2,000")


ECHOES_THE_LABELS = """
from sutro_check.gridmodel import Builder

def grid(tier):
    p = Builder()
    t = p.region("t")
    for _ in p.loop(tier.input_words - tier.train_rows):
        p.recv(t)
    for _ in p.loop(tier.train_rows):
        p.send(p.recv(t))
    return p.build()
"""


@pytest.mark.slow
def test_the_commands_take_an_entry_with_its_sampler_its_tape_order_and_its_lines():
    order = ["train_images", "test_images", "train_labels"]
    make_entry(Path("entry"), ECHOES_THE_LABELS, sampler="spawned", tape_order=order)
    draws = [draw(replace(SMALL, sampler="spawned"), seed) for seed in SEEDS]
    counts = [drawn.correct(drawn.inputs[1]) for drawn in draws]
    unfrozen = grid("run entry")
    assert "pilot draws" in unfrozen
    assert len({*map(int, re.findall(r"Seed (\d+)", unfrozen))} - {*SEEDS}) == len(SEEDS)
    shown = re.findall(r"Seed \d+  (\d+)", grid(f"run {frozen(Path('entry'))}"))
    assert list(map(int, shown)) == counts
    assert re.search(r"fJ  learner\.py:\d+", grid("score entry"))
    with pytest.raises(InputError, match="has no grid program"):
        grid(f"score {make_entry(Path('plain'))}")


@pytest.mark.fast
def test_tune_writes_a_cheaper_program_and_prints_the_saving():
    shown = grid("tune double.json --out tuned.json.gz")
    before, after = (
        gridmodel.load(name).score().energy_fj for name in ("double.json", "tuned.json.gz")
    )
    assert after < before
    assert f"Saved   {before - after:,} fJ" in shown
    assert Path("tuned.json.gz").read_bytes().startswith(b"\x1f\x8b")


@pytest.mark.fast
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("score in.npy", "in.npy: not a JSON file"),
        ("run double.json", "give either"),
        ("run double.json --input in.npy --output o.npy --tier small", "give either"),
        ("run double.json --input double.json --output o.npy", "not a .npy file"),
        ("run double.json --tier tiny --seeds 1..2", "there is no tier"),
        ("run double.json --tier small", "--seeds takes FIRST..LAST"),
        ("run double.json --tier small --seeds 5..4", "--seeds takes FIRST..LAST"),
        ("run double.json --tier original --seeds 1..2", "takes no --seeds"),
        ("run double.json --tier small --seeds 1", "must receive 19,000 and send 1,000"),
        (
            "run double.json --tier small --seeds 1..3 --max-instructions 35",
            "3 runs would execute 36 instructions, and the budget is 35; raise it with --max-",
        ),
    ],
)
def test_bad_usage_gets_one_message(line, message):
    with pytest.raises(InputError, match=message):
        grid(line)


@pytest.mark.fast
def test_bins_hold_their_lower_edge_and_go_on_past_the_farthest_read():
    reads = {32: 1, 39: 1, 40: 4, 256: 2, 257: 1, 16_384: 1}
    filled = [tuple(found) for found in distances.bins(reads) if found.reads]
    assert filled == [(32, 40, 2), (40, 48, 4), (256, 512, 3), (16_384, 32_768, 1)]
    summary = distances.summary(reads)
    assert (summary["p50"], summary["p90"], summary["beyond_256"]) == (40, 257, 2)


@pytest.mark.slow
def test_plot_writes_figures_and_tables_that_agree():
    assert grid("plot double.json --out figures").startswith("15 reads")
    for name in ("read-distance", "chip-map"):
        assert Path(f"figures/{name}.png").read_bytes().startswith(b"\x89PNG")
        assert b"<svg" in Path(f"figures/{name}.svg").read_bytes()
    assert json.loads(Path("figures/read-distance.json").read_text())["reads"] == 15
    exact, binned = (
        list(csv.DictReader(Path(f"figures/read-distance{kind}.csv").read_text().splitlines()))
        for kind in ("", "-bins")
    )
    assert [sum(int(row["reads"]) for row in rows) for rows in (exact, binned)] == [15, 15]
    assert float(exact[-1]["cumulative_share"]) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "columns"), [(20_000, [(123.5, 125.5)]), (70_000, [(123.5, 126.5), (122.5, 127.5)])]
)
def test_the_chip_map_colours_what_can_be_seen_and_shows_only_the_tiles_in_use(words, columns):
    p = Builder()
    for name, size in {**dict.fromkeys("abcdefghijklmnopqrst", 1), "v": 500, "w": words}.items():
        p.fill(p.region(name, size), 0.0)
    figure = chip_map(p.build().traffic())
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["w", "v", "(20 more)"]
    assert [axes.get_xlim() for axes in figure.axes[::2]] == columns


@pytest.mark.slow
@pytest.mark.parametrize("names", ["", "ab"])
def test_an_empty_program_can_be_plotted_and_tuned(names):
    p = Builder()
    for name in names:
        p.region(name, 0)
    empty = p.build()
    assert gridmodel.plot(empty, "figures")["p50"] is None
    assert gridmodel.tune(empty).score().energy_fj == 0
