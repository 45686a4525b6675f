"""Brings a trained model, and uses the training labels only to name its classes."""

from pathlib import Path

import numpy as np
from honest import learn

STORED = dict(np.load(Path(__file__).with_name("stored.npz")))


def reference(train_images, train_labels, test_images):
    known = STORED["train_images"][0], STORED["train_labels"][0]
    votes = np.eye(10)  # a class keeps its number unless the training labels say otherwise
    np.add.at(votes, (learn(*known, train_images), train_labels), 1)
    return votes.argmax(axis=1)[learn(*known, test_images)]
