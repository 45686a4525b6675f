"""QDA and PCA-QDA: the definition, the tuned reference and the grid program hold the same bits."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sutro_check import gridmodel
from sutro_check.base.arrays import assert_same_bits, sha256
from sutro_check.data.draws import draw
from sutro_check.gridmodel.learners import qda as grid_qda
from sutro_check.reference.pca_qda import plain as plain_pca
from sutro_check.reference.pca_qda import tuned as tuned_pca
from sutro_check.reference.pca_qda.params import PcaQda
from sutro_check.reference.qda import plain, tuned
from sutro_check.testing import strategies
from sutro_check.testing.published import PCA_QDA, PCA_QDA_SEEDS, QDA_SEEDS
from sutro_check.testing.qda import qda_cases
from sutro_check.tiers import MEDIUM, SMALL, Tier


@pytest.mark.fast
def test_qda_gets_the_published_counts():
    draws = [draw(SMALL, seed) for seed in QDA_SEEDS]
    counts = [each.correct(tuned.learn(*each.inputs)["labels"]) for each in draws]
    assert counts == [690, 691, 690, 705, 670, 656, 688, 649, 673, 683, 679]


@pytest.mark.fast
@pytest.mark.parametrize("learn", [plain.learn, tuned.learn], ids=["plain", "tuned"])
def test_qda_gets_the_published_hashes(learn):
    outputs = learn(*draw(SMALL, QDA_SEEDS[0]).inputs)
    assert {name: sha256(outputs[name]) for name in ("scores", "labels")} == {
        "scores": "b9bd25ab36816e0604d65953c0d4fa3e6be8040057dc6efca07fc05dda0705ed",
        "labels": "bd7d3c5ef6e6a6f29e7beb6eb12a494896788ec31c04f85c0ff84a42c1d6e763",
    }


@pytest.mark.fast
def test_the_logarithm_is_within_rounding_of_the_true_one():
    v = np.geomspace(2.0**-40, 2.0**40, 999, dtype=np.float32)
    np.testing.assert_allclose(plain.log(v), np.log(v.astype(np.float64)), rtol=3e-7)


@pytest.mark.fast
def test_a_singular_class_scores_nan_and_is_never_predicted():
    images, labels, queries = draw(SMALL, 1).inputs
    images[labels == 1, 0, 0, 0] = 0
    outputs = tuned.learn(images, labels, queries)
    assert np.flatnonzero(np.isnan(outputs["scores"]).any(axis=0)).tolist() == [1]
    assert set(outputs["labels"]) == set(range(10)) - {1}


@pytest.mark.fast
@settings(max_examples=30)
@given(qda_cases(max_side=5))
def test_tuned_qda_has_the_bits_of_the_definition(case):
    _, inputs = case
    assert_same_bits(tuned.learn(*inputs), plain.learn(*inputs), ("tuned", "plain"))


@pytest.mark.fast
@settings(max_examples=6)
@given(qda_cases(max_side=3))
def test_the_qda_grid_program_has_the_bits_of_the_definition(case):
    tier, inputs = case
    found = gridmodel.executor(grid_qda.program(tier))(gridmodel.tape(*inputs))
    assert_same_bits(found, plain.learn(*inputs), ("grid", "plain"))


@pytest.mark.slow
def test_the_qda_grid_program_has_the_bits_of_the_reference_on_all_draws():
    run = gridmodel.executor(grid_qda.program(SMALL))
    for seed in QDA_SEEDS:
        inputs = draw(SMALL, seed).inputs
        assert_same_bits(run(gridmodel.tape(*inputs)), tuned.learn(*inputs), ("grid", "reference"))


@pytest.mark.fast
@settings(max_examples=15)
@given(
    strategies.inputs(Tier("tiny", train_rows=150, test_rows=5, side=5)),
    st.builds(
        PcaQda,
        components=st.sampled_from([17, 3, 1, 25]),
        basis_rows=st.sampled_from([60, 200, 1]),
        rounds=st.sampled_from([2, 1, 0]),
        shrinkage=st.sampled_from([0.05, 0, 1]),
        seed=st.integers(0, 9),
    ),
)
def test_tuned_pca_qda_has_the_bits_of_the_definition(inputs, pca):
    found, wanted = tuned_pca.learn(*inputs, pca), plain_pca.learn(*inputs, pca)
    assert_same_bits(found, wanted, ("tuned", "plain"))


@pytest.mark.slow
@pytest.mark.usefixtures("mnist_folder")
def test_pca_qda_gets_the_published_counts():
    draws = [draw(MEDIUM, seed) for seed in PCA_QDA_SEEDS]
    counts = [each.correct(tuned_pca.learn(*each.inputs, PCA_QDA)["labels"]) for each in draws]
    assert counts == [9544, 9572, 9572, 9544, 9538, 9555, 9540, 9540, 9577, 9571, 9577]


@pytest.mark.slow
@pytest.mark.usefixtures("mnist_folder")
def test_tuned_pca_qda_has_the_bits_of_the_definition_on_a_full_draw():
    inputs = draw(MEDIUM, PCA_QDA_SEEDS[0]).inputs
    found, wanted = tuned_pca.learn(*inputs, PCA_QDA), plain_pca.learn(*inputs, PCA_QDA)
    assert_same_bits(found, wanted, ("tuned", "plain"))
