"""A sparse QDA on most of the grid's processors, for the least time."""

from sutro_check.keywords import call_with_params


def reference(train_images, train_labels, test_images, **params):
    from sutro_check.gridmodel.learners.lean_qda.chip import training_rows
    from sutro_check.reference.lean_qda import chip

    rows = call_with_params(training_rows, params)
    return chip.learn(train_images[rows], train_labels[rows], test_images)


def grid(tier, **params):
    from sutro_check.gridmodel.learners.lean_qda import chip

    return call_with_params(chip.program, params, tier)
