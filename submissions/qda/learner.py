"""Quadratic discriminant analysis: one Gaussian for each class."""


def reference(train_images, train_labels, test_images):
    from sutro_check.reference.qda import tuned

    return tuned.learn(train_images, train_labels, test_images)


def gpu_setup(tier):
    from sutro_check.kernels.launcher import Task
    from sutro_check.kernels.qda import ordered

    return Task(ordered.plan(tier))


def gpu(train_images, train_labels, test_images, setup):
    return setup(train_images, train_labels, test_images)


def grid(tier):
    from sutro_check.gridmodel.learners import qda

    return qda.program(tier)
