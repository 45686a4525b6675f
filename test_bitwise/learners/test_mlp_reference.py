"""The tuned MLP has the definition's bits, and both give the published figures."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given

from sutro_check.base.accuracy import Accuracy
from sutro_check.base.arrays import assert_same_bits, sha256
from sutro_check.data.draws import draw
from sutro_check.errors import InputError
from sutro_check.keywords import call_with_params
from sutro_check.reference import ordered
from sutro_check.reference.mlp import plain, tuned
from sutro_check.reference.mlp.params import Mlp, Weights
from sutro_check.testing.published import H32, H64, MLP_SEEDS
from sutro_check.testing.strategies import mlp_cases
from sutro_check.tiers import SMALL

DRAWS = [draw(SMALL, seed) for seed in MLP_SEEDS]


def counts(mlp):
    return [each.correct(tuned.learn(*each.inputs, mlp)["labels"]) for each in DRAWS]


@pytest.mark.fast
@given(mlp_cases(max_width=40, max_batch=12, max_side=5))
def test_the_tuned_mlp_has_the_definitions_bits(case):
    arguments = (*case.inputs, case.mlp, case.start)
    assert_same_bits(tuned.learn(*arguments), plain.learn(*arguments), ("tuned", "plain"))


@pytest.mark.fast
def test_a_sum_starts_from_positive_zero_and_goes_in_order():
    assert not np.signbit(ordered.sum_rows(np.float32([-0.0, -0.0])))
    assert ordered.sum_rows(np.float32([2**24, 1, 1, -(2**24)])) == 0
    assert ordered.matmul(np.float32([[1, 1, 1]]), np.float32([[1], [1], [2**24]])) == 2**24 + 2


@pytest.mark.fast
def test_ties_go_to_the_first_class_and_a_nan_never_takes_over():
    scores = np.float32([[1, 2, 2], [1, np.nan, 0], [np.nan, 5, 9], [-0.0, 0, -1]])
    assert ordered.predict(scores).tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize(
    "learn",
    [
        pytest.param(tuned.learn, marks=pytest.mark.fast, id="tuned"),
        pytest.param(plain.learn, marks=pytest.mark.slow, id="plain"),
    ],
)
def test_h32_gives_the_known_hashes(learn):
    first_words = H32.start_weights(9).w1.view(np.uint32)[0, :3]
    assert first_words.tolist() == [1050109046, 3183472617, 1044540762]
    assert {name: sha256(array) for name, array in learn(*DRAWS[0].inputs, H32).items()} == {
        "w1": "60afce31879ebae729ff1ee5b46190ac036ac1cb1fdf3ec02775e7d2538bdf76",
        "b1": "2a4d0b9cdb8dc9a419f3ca66de303fd8b4938f03a0fde0c8b5f1819ddb7aa920",
        "w2": "62cc03bd9050754d649a93aa434f651f6d433cf63479ecd52130ccfdaf14554b",
        "b2": "4a4c707353156507c5031d1f52c3f5feec616eb3f7dd57bad3c90205ce296ee5",
        "scores": "ebc5956eab95e51dbf51002cc5b3fdc771f0834c653102823ba17dc779403a5a",
        "labels": "abc5c40ddb22f18a8679f5753202f35fdbdd353fa2922bbdc3ca4e2ee587eb5b",
    }


@pytest.mark.fast
def test_h32_is_within_two_labels_a_draw_of_the_report():
    """The report resized with a BLAS whose bits nobody has reproduced: 7,379 against 7,375."""
    ours, reports = counts(H32), [679, 685, 676, 659, 655, 678, 654, 686, 670, 692, 645]
    assert ours == [680, 685, 674, 659, 655, 678, 654, 684, 670, 693, 643]
    assert sorted(abs(np.subtract(ours, reports))) == [0] * 6 + [1, 1, 2, 2, 2]
    assert Accuracy.of(reports, 1000).stddev_pp == pytest.approx(1.5380625356715387, rel=1e-15)


@pytest.mark.slow
def test_width_64_gives_the_published_counts_and_hashes():
    assert counts(H64) == [690, 703, 687, 669, 652, 685, 692, 687, 683, 700, 675]
    outputs = tuned.learn(*DRAWS[0].inputs, H64)
    packed = np.concatenate([outputs[name].ravel() for name in Weights._fields])
    assert [sha256(packed), sha256(outputs["scores"]), sha256(outputs["labels"])] == [
        "937bfe64c92111ee5c1c74ac2e49d6b6d1fd1115c924e10f892e35f566d2f915",
        "15d9481f352ced8acbca2254d1929577c96ec3c8427c8c22f5a1f77689955527",
        "9d33ab3bce1723e59c7907abc5f85864d325380b70dee10233104a75a22df6ad",
    ]


@pytest.mark.fast
@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("width", value) for value in (0, 32.0, True, "32", 10**9)],
        *[("batch", value) for value in (0, 7, 2_000)],
        *[("learning_rate", value) for value in (0, -0.1, 1e39, "fast")],
        *[("epochs", -1), ("seed", -1), ("widht", 32), ("seed", None)],
    ],
)
def test_an_illegal_parameter_gets_one_line_that_names_it(name, value):
    params = {**dataclasses.asdict(H32), name: value}
    if value is None:
        del params[name]
    with pytest.raises(InputError, match=rf"\A.*{name}.*\Z"):
        tuned.learn(*DRAWS[0].inputs, call_with_params(Mlp, params))
