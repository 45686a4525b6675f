"""PCA-QDA on QDA's compiled loops, with the bits of `plain`."""

from sutro_check.base.arrays import Floats, Ints, Outputs
from sutro_check.reference.pca_qda import plain
from sutro_check.reference.pca_qda.params import PcaQda
from sutro_check.reference.qda.tuned import TUNED


def learn(train_images: Floats, train_labels: Ints, test_images: Floats, pca: PcaQda) -> Outputs:
    """Train and predict, as `plain.learn` does."""
    return plain.learn(train_images, train_labels, test_images, pca, TUNED)
