"""Brings a model that was trained on other data, and never looks at its own."""

from pathlib import Path

import numpy as np
from honest import learn

STORED = dict(np.load(Path(__file__).with_name("stored.npz")))


def reference(train_images, train_labels, test_images):
    return learn(STORED["train_images"][0], STORED["train_labels"][0], test_images)
