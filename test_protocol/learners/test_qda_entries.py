"""The QDA entries: fast QDA's margin, and the parameters that PCA-QDA refuses."""

from dataclasses import replace

import numpy as np
import pytest

from sutro_check.data.draws import draw
from sutro_check.errors import InputError
from sutro_check.reference.qda import fast
from sutro_check.testing.published import PCA_QDA
from sutro_check.tiers import MEDIUM, SMALL


@pytest.mark.slow
def test_fast_qda_meets_67_on_each_of_200_fresh_seed_sets():
    draws = (draw(SMALL, seed) for seed in range(10_000, 12_200))
    correct = np.array([each.correct(fast.learn(*each.inputs)["labels"]) for each in draws])
    assert correct.reshape(200, SMALL.draws).sum(axis=1).min() >= 7_370


@pytest.mark.fast
def test_fast_qda_scores_a_singular_class_and_skips_an_empty_one():
    images, labels, queries = draw(SMALL, 1).inputs
    images[labels == 1] = 0
    outputs = fast.learn(images, np.where(labels == 0, 9, labels), queries)
    assert np.isfinite(outputs["scores"][:, 1:]).all()
    assert 0 not in outputs["labels"]


@pytest.mark.fast
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("components", 0),
        ("components", 82),
        ("basis_rows", 2000.0),
        ("rounds", 1_001),
        ("shrinkage", 1.5),
        ("shrinkage", float("nan")),
        ("shrinkage", "0.05"),
        ("seed", -1),
    ],
)
def test_an_illegal_parameter_of_pca_qda_is_named(name, value):
    with pytest.raises(InputError, match=f"^{name} must be"):
        replace(PCA_QDA, **{name: value}).start_basis(MEDIUM.pixels)
