"""Claims the same labels every time, but trains on a random sample."""

import numpy as np
from honest import learn


def reference(train_images, train_labels, test_images):
    rows = np.random.default_rng().permutation(len(train_labels))[:900]
    return learn(train_images[rows], train_labels[rows], test_images)
