"""The builder, its tutorial, and what the tuner does to what it builds."""

import re
from pathlib import Path

import numpy as np
import pytest

from sutro_check import gridmodel
from sutro_check.errors import InputError
from sutro_check.gridmodel import Builder, Raw

pytestmark = pytest.mark.fast


@pytest.mark.parametrize(
    "pick",
    [
        lambda x: x,
        lambda x: x.T,
        lambda x: x[1, :, -1],
        lambda x: x[::-1, 1:, ::2],
        lambda x: x[1].reshape(2, 6).T[2:5],
        lambda x: x[:, 3:],
    ],
)
def test_a_view_picks_the_words_that_numpy_would(pick):
    p = Builder()
    values = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    for word in p.each(pick(p.fill(p.region("x", 2, 3, 4), values))):
        p.send(word)
    sent = gridmodel.executor(p.build())(np.zeros(0, np.uint32))["labels"]
    assert sent.view(np.float32).tolist() == pick(values).ravel().tolist()


def test_indices_and_slices_may_be_sums_of_loop_variables():
    p = Builder()
    x = p.fill(p.region("x", 9), np.arange(9))
    for i, j in p.loops(2, 2):
        for word in p.each(x[4 * i + j : 4 * i + j + 3 : 2]):
            p.send(word)
        p.send(x[8 - (i - -j)])
    sent = gridmodel.executor(p.build())(np.zeros(0, np.uint32))["labels"]
    assert sent.view(np.float32).tolist() == [0, 2, 8, 1, 3, 7, 4, 6, 7, 5, 7, 6]


def test_equal_literals_share_a_word_that_lies_ahead_of_the_arrays():
    p = Builder()
    p.region("t")
    p.region("large", 50_000)
    for literal in (0.0, Raw(0), -0.0, 2, 2.0, np.float32(2), Raw(2)):
        p.send(literal)
    names = [region.name for region in p.build().listing.regions]
    assert names == ["t", "=0.0", "=-0.0", "=2.0", "=raw 0x2", "large"]


def leave_early(p, x):
    for _ in p.loop(2):
        break
    p.build()


def use_late(p, x):
    (i,) = p.loop(2)
    p.recv(x[i, 0])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda p, x: p.region("x"), "already a region named 'x'"),
        (lambda p, x: p.region("y", 3, -1), "has a negative length"),
        (lambda p, x: p.recv(x[0]), r"one word, not \(3,\) words of x"),
        (lambda p, x: p.recv(1.0), "an operand is a word of a region"),
        (lambda p, x: x[0, 0, 0], "too many"),
        (lambda p, x: [x[0, i + 1] for i in p.loop(3)], "index 3 is outside axis 1"),
        (lambda p, x: [x[i : i + 2] for i in p.loop(2)], "index 2 is outside axis 0"),
        (lambda p, x: [x[0, :i] for i in p.loop(2)], "same length in every pass"),
        (lambda p, x: [i * j for i, j in p.loops(2, 2)], "has no value"),
        (lambda p, x: [i == 0 for i in p.loop(2)], "has no value"),
        (lambda p, x: [list(p.loop(i)) for i in p.loop(2)], "has no value"),
        (lambda p, x: x.T.reshape(6), "can't be seen as"),
        (lambda p, x: p.fill(x, np.zeros(6)), "can't fill"),
        (lambda p, x: Raw(-1), "a raw word is from 0"),
        (lambda p, x: Raw(1.5), "a raw word is from 0"),
        (lambda p, x: p.set(x[0, 0], np.zeros(3)), "one number or a Raw, not ndarray"),
        (lambda p, x: p.set(x[0, 0], x[0, 1]), "one number or a Raw, not View"),
        (lambda p, x: p.set(x[0, 0], None), "one number or a Raw, not NoneType"),
        (lambda p, x: p.fill(x[0], [1, 2, 3]), "one number or a Raw, not list"),
        (lambda p, x: [p.send(x[0, 0]), p.build()], "before anything has written it"),
        (lambda p, x: [p.cmp(x[0, 0], 1, 2, "<"), p.build()], "'<' is not one of lt, le"),
        (lambda p, x: p.build(rate=np.float32(1)), "must be plain JSON"),
        (leave_early, "left by break or return"),
        (use_late, "a loop that has ended"),
    ],
)
def test_a_mistake_is_explained(mistake, message):
    p = Builder()
    with pytest.raises(InputError, match=message):
        mistake(p, p.region("x", 2, 3))


def wasteful():
    p = Builder()
    cold, unread, t = p.region("cold", 5_000), p.region("unread", 9), p.region("t")
    p.fill(cold, 0.0)  # overwritten
    p.fill(unread, 0.0)
    for word in p.each(cold):
        p.recv(word)
        p.add(unread[0], unread[0], word)  # feeds only itself
        p.set(t, 1.0)  # overwritten in the same pass
        p.send(p.mul(t, word, word))
    p.recv(t)  # unread, but it moves the tape
    return p.build()


def test_tuning_drops_each_kind_of_useless_write_and_puts_the_hot_region_first():
    tuned = gridmodel.tune(wasteful())
    assert tuned.score().logical_instructions == {"recv": 5_001, "send": 5_000, "mul": 5_000}
    assert [region.name for region in tuned.listing.regions] == ["t", "cold"]


def test_tuning_leaves_a_gap_that_lifts_a_region_into_the_next_tiles_nearest_cells():
    p = Builder()
    hot, _, warm = p.region("hot", 2 * 12_287 - 50), p.region("gap", 50), p.region("warm", 50)
    for region in (hot, hot, warm):
        for word in p.each(region):
            p.recv(word)
    assert gridmodel.tune(p.build()).listing.regions == p.build().listing.regions


def test_tuning_keeps_what_a_kept_region_needs():
    assert gridmodel.tune(wasteful(), keep=["unread"]).score().logical_instructions["add"] == 5_000
    with pytest.raises(InputError, match="no region 'hot' to keep"):
        gridmodel.tune(wasteful(), keep=["hot"])


@pytest.mark.parametrize("name", ["tracing.md", "grid-builder.md"])
def test_a_tutorial_prints_what_it_shows(name, tmp_path, monkeypatch, capsys):
    page = (Path(__file__).resolve().parents[2] / "docs" / name).read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    assert capsys.readouterr().out == "".join(re.findall(r"```text\n(.*?)```", page, re.DOTALL))
