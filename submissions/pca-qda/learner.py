"""QDA on the leading principal components of the pixels' square roots."""

from sutro_check.keywords import call_with_params
from sutro_check.reference.pca_qda.params import PcaQda


def reference(train_images, train_labels, test_images, **params):
    from sutro_check.reference.pca_qda import tuned

    return tuned.learn(train_images, train_labels, test_images, call_with_params(PcaQda, params))


def gpu_setup(tier, **params):
    from sutro_check.kernels.qda import pytorch

    return pytorch.pca_qda(tier, call_with_params(PcaQda, params))


def gpu(train_images, train_labels, test_images, setup, **params):
    return setup(train_images, train_labels, test_images)
