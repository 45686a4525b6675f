"""QDA on the square roots of the pixels, from the first 512 rows, in one GPU launch."""


def reference(train_images, train_labels, test_images):
    from sutro_check.reference.qda import fast

    return fast.learn(train_images, train_labels, test_images)


def gpu_setup(tier):
    from sutro_check.kernels.launcher import Task
    from sutro_check.kernels.qda import fast

    return Task(fast.plan(tier))


def gpu(train_images, train_labels, test_images, setup):
    return setup(train_images, train_labels, test_images)
