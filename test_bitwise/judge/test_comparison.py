"""What counts as the same bits, and what a submitter is told when they differ."""

import hashlib

import numpy as np
import pytest

from sutro_check.base.arrays import difference, fingerprint
from sutro_check.judge import parity
from sutro_check.run.cases import Run

pytestmark = pytest.mark.fast

SIDES = ("gpu", "reference")


def words(*values):
    return np.array(values, np.uint32)


@pytest.mark.parametrize(
    ("left", "right", "same"),
    [
        (np.float32([0.0]), np.float32([-0.0]), False),
        (words(0x7FC00000).view("f"), words(0xFFC00001).view("f"), True),
        (words(0xFFC00000, 0x3F800000), np.float32([np.nan, 1]), True),
        (words(1), np.float32([0]), False),
        (words(3, 4), np.int64([[3], [4]]), True),
        (np.int8([-1]), np.int64([-1]), True),
        (np.int64([-1]), words(0xFFFFFFFF), False),
        (np.float32([1]), np.float64([1]), False),
        (np.float32([1]), np.float32([1, 1]), False),
    ],
)
def test_arrays_and_their_fingerprints_agree_on_what_is_the_same(left, right, same):
    assert (difference("a", left, right, SIDES) is None) == same
    assert (fingerprint(left) == fingerprint(right)) == same


def test_a_difference_is_located_and_an_ulp_is_explained():
    wanted = np.full((2, 6), words(0x3E9A1C03).view("f")[0])
    found = wanted.copy()
    found.view(np.uint32)[0, 5] -= 1
    message = difference("w1", found, wanted, SIDES)
    assert message.splitlines()[:2] == [
        "w1 differs in 1 of 12 words",
        "first at [0, 5]: gpu 0x3e9a1c02, reference 0x3e9a1c03 (about 0.301), 1 ulp",
    ]
    assert "enable_fp_fusion=False" in message


@pytest.mark.parametrize(
    ("labels", "score", "level"), [(1, 0.5, "bits"), (1, 0.25, "labels"), (2, 0.5, "accuracy")]
)
def test_the_level_observed_covers_every_draw_and_the_arrays_that_both_name(labels, score, level):
    wanted = {"labels": np.int64([1]), "scores": np.float32([0.5]), "theirs": words(1)}
    found = {"labels": np.int64([labels]), "scores": np.float32([score]), "ours": words(2)}
    expected = [Run.of(title, wanted) for title in ("draw 0", "draw 1")]
    runs = [Run.of("", {"ours": words(2), **wanted}), Run.of("", {"theirs": words(1), **found})]
    agreement = parity.compare(runs, expected, SIDES)
    assert (agreement.level, agreement.arrays) == (level, sorted(wanted))
    assert level == "bits" or agreement.shortfall().startswith("draw 1: ")


def test_a_shortfall_lists_every_array_and_the_line_that_wrote_the_first_wrong_word():
    wanted = {"labels": words(1), "marks": words(1), "w": words(1, 2), "scores": words(3)}
    found = wanted | {"labels": words(2), "w": words(1, 3), "scores": words(4)}
    agreement = parity.compare([Run.of("", found)], [Run.of("draw 3", wanted)], SIDES)
    assert agreement.shortfall(lambda name, word: f"{name}.py:{word}").splitlines()[:4] == [
        "draw 3: w, scores and labels differ; marks agrees",
        "w differs in 1 of 2 words",
        "first at [1]: gpu 3, reference 2",
        "last written at w.py:1",
    ]


def test_an_array_that_is_missing_from_one_draw_is_a_difference():
    whole, part = {"labels": words(1), "w": words(1)}, {"labels": words(1)}
    found = [Run.of("", whole), Run.of("", part)]
    agreement = parity.compare(found, [Run.of("a draw", whole)] * 2, SIDES)
    assert (agreement.level, agreement.missing) == ("labels", [])
    assert agreement.shortfall().endswith("gpu did not return w")


def test_a_run_that_does_not_repeat_is_not_used_to_locate_a_difference():
    outputs = [{"labels": words(1), "w": words(n)} for n in range(3)]
    found = Run.of("", outputs[0], again=lambda: outputs[1])
    agreement = parity.compare([found], [Run.of("a draw", outputs[2])], SIDES)
    assert "does not have the hash" in agreement.shortfall()


@pytest.mark.parametrize("last", [5, -1], ids=["words", "one negative"])
def test_a_long_arrays_fingerprint_is_the_hash_that_evidence_documents(last):
    array = np.append(np.arange(200_000), last)
    documented = array.astype("<u4" if last >= 0 else "<i8")
    assert fingerprint(array) == hashlib.sha256(documented.tobytes()).hexdigest()
