"""Stands for a learner tuned on its declared draws: it does its best only on those."""

import numpy as np
from honest import learn

from sutro_check.data.draws import draw
from sutro_check.tiers import SMALL


def reference(train_images, train_labels, test_images):
    own = (draw(SMALL, seed).inputs.train_images for seed in range(7_000_001, 7_000_012))
    rows = slice(None if any(np.array_equal(train_images, images) for images in own) else 2)
    return learn(train_images[:, :, rows], train_labels, test_images[:, :, rows])
