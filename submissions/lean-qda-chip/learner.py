"""The lean QDA laid out for time: a row of processors for each class and feature."""

from sutro_check.keywords import call_with_params
from sutro_check.reference.lean_qda.chip import ChipQda, learn


def reference(train_images, train_labels, test_images, **params):
    return learn(train_images, train_labels, test_images, call_with_params(ChipQda, params))


def grid(tier, **params):
    from sutro_check.gridmodel.learners.lean_qda import chip

    return chip.program(tier, call_with_params(ChipQda, params))
