"""A sparse QDA on the grid's bottom row of processors, for the least energy."""

from sutro_check.keywords import call_with_params
from sutro_check.reference.lean_qda.params import LeanQda


def reference(train_images, train_labels, test_images, **params):
    from sutro_check.gridmodel.learners.lean_qda.row import training_order
    from sutro_check.reference.lean_qda import plain

    order, lean = training_order(), call_with_params(LeanQda, params)
    return plain.learn(train_images[order], train_labels[order], test_images, lean)


def grid(tier, **params):
    from sutro_check.gridmodel.learners.lean_qda import row

    return row.program(tier, call_with_params(LeanQda, params))
