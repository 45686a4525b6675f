"""A one-hidden-layer ReLU network, trained by minibatch SGD on squared error."""

from sutro_check.keywords import call_with_params
from sutro_check.reference.mlp.params import Mlp


def reference(train_images, train_labels, test_images, **params):
    from sutro_check.reference.mlp import tuned

    return tuned.learn(train_images, train_labels, test_images, call_with_params(Mlp, params))


def gpu_setup(tier, **params):
    from sutro_check.kernels import mlp

    return mlp.prepare(tier, call_with_params(Mlp, params))


def gpu(train_images, train_labels, test_images, setup, **params):
    return setup(train_images, train_labels, test_images)


def grid(tier, **params):
    from sutro_check.gridmodel.learners import mlp

    return mlp.program(tier, call_with_params(Mlp, params))
