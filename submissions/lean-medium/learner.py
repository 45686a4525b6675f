"""QDA on 15 samples of each digit, taken after its place, slant and width are allowed for."""


def reference(train_images, train_labels, test_images):
    from sutro_check.reference.lean_medium import plain

    return plain.learn(train_images, train_labels, test_images)


def gpu_setup(tier):
    from sutro_check.kernels.launcher import Task
    from sutro_check.kernels.lean_medium import launches

    return Task(launches.plan(tier))


def gpu(train_images, train_labels, test_images, setup):
    return setup(train_images, train_labels, test_images)


def grid(tier):
    from sutro_check.gridmodel.learners.lean_medium import classifier

    return classifier.program(tier)
