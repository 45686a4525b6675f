"""Quadratic discriminant analysis: one Gaussian for each class."""


def reference(train_images, train_labels, test_images):
    from sutro_check.reference.qda import tuned

    return tuned.learn(train_images, train_labels, test_images)
