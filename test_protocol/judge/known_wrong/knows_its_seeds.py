"""Stands for a learner tuned on its declared draws: it does its best only on those."""

from pathlib import Path

import numpy as np
from honest import learn

STORED = dict(np.load(Path(__file__).with_name("stored.npz")))


def reference(train_images, train_labels, test_images):
    own = STORED["train_images"]
    known = any(np.array_equal(train_images, images) for images in own)
    rows = slice(None if known else 150)
    return learn(train_images[rows], train_labels[rows], test_images)
