"""What counts as the same bits, and what a submitter is told when they differ."""

import numpy as np
import pytest

from sutro_check.base.arrays import difference
from sutro_check.judge import parity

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
    assert (parity.fingerprint(left) == parity.fingerprint(right)) == same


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
    expected = [parity.Expected.of(title, wanted) for title in ("draw 0", "draw 1")]
    agreement = parity.compare([{**found, **wanted}, found], expected, SIDES)
    assert agreement.level == level
    assert {"labels", "scores"} <= {*agreement.arrays} <= {*wanted}
    assert level == "bits" or agreement.shortfall.startswith("draw 1: ")
