"""The PyTorch baselines against the references of QDA and PCA-QDA."""

import pytest

from sutro_check.data.draws import draw
from sutro_check.reference.pca_qda import tuned as pca_qda
from sutro_check.reference.qda import tuned
from sutro_check.testing.graphs import Captured
from sutro_check.testing.published import PCA_QDA
from sutro_check.testing.qda import assert_nearly_the_same_labels
from sutro_check.tiers import MEDIUM, SMALL


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="needs the `gpu` extra")


@pytest.fixture
def pytorch(torch):
    from sutro_check.kernels.qda import pytorch

    return pytorch


@pytest.fixture
def on_cpu_tensors(torch):
    return lambda task, inputs: {"labels": task(*map(torch.from_numpy, inputs)).numpy()}


@pytest.mark.slow
def test_qda_in_pytorch_agrees_with_the_reference(pytorch, on_cpu_tensors):
    images, labels, queries = draw(SMALL, 1).inputs
    images[labels == 1, 0, 0, 0] = 0.125  # scales to zero: singular in any order of summation
    inputs = images, labels, queries
    assert_nearly_the_same_labels(on_cpu_tensors(pytorch.qda, inputs), tuned.learn(*inputs))


@pytest.mark.slow
@pytest.mark.usefixtures("mnist_folder")
def test_pca_qda_in_pytorch_agrees_with_the_reference(pytorch, on_cpu_tensors):
    inputs = draw(MEDIUM, 1).inputs
    found = on_cpu_tensors(pytorch.pca_qda(MEDIUM, PCA_QDA, "cpu"), inputs)
    assert_nearly_the_same_labels(found, pca_qda.learn(*inputs, PCA_QDA))


@pytest.mark.slow
def test_the_pytorch_learners_never_look_at_a_value(pytorch, torch):
    """A graph could not capture them if they did. Meta tensors have no values to look at."""
    for tier, task in ((SMALL, pytorch.qda), (MEDIUM, pytorch.pca_qda(MEDIUM, PCA_QDA, "meta"))):
        images = torch.empty(tier.train_rows, 1, tier.side, tier.side, device="meta")
        labels = torch.empty(tier.train_rows, dtype=torch.int64, device="meta")
        assert task(images, labels, images).shape == labels.shape


@pytest.mark.gpu
def test_on_a_card_qda_in_pytorch_agrees_with_the_reference(pytorch):
    run, inputs = Captured(pytorch.qda, draw(SMALL, 1).inputs), draw(SMALL, 2).inputs
    assert_nearly_the_same_labels(run(inputs), tuned.learn(*inputs))


@pytest.mark.gpu
@pytest.mark.usefixtures("mnist_folder")
def test_on_a_card_pca_qda_in_pytorch_agrees_with_the_reference(pytorch):
    run = Captured(pytorch.pca_qda(MEDIUM, PCA_QDA), draw(MEDIUM, 1).inputs)
    inputs = draw(MEDIUM, 2).inputs
    assert_nearly_the_same_labels(run(inputs), pca_qda.learn(*inputs, PCA_QDA))
