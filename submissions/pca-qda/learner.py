"""QDA on the leading principal components of the pixels' square roots."""

from sutro_check.reference.pca_qda.params import PcaQda


def reference(train_images, train_labels, test_images, **params):
    from sutro_check.reference.pca_qda import tuned

    return tuned.learn(train_images, train_labels, test_images, PcaQda(**params))


def gpu_setup(tier, **params):
    import torch

    return torch.from_numpy(PcaQda(**params).start_basis(tier.pixels)).cuda()


def gpu(train_images, train_labels, test_images, setup, **params):
    from sutro_check.kernels.qda import pytorch

    return pytorch.pca_qda(train_images, train_labels, test_images, PcaQda(**params), start=setup)
