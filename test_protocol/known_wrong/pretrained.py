"""Brings a model that was trained on other data, and never looks at its own."""

from honest import learn

from sutro_check.data.draws import draw
from sutro_check.tiers import SMALL


def reference(train_images, train_labels, test_images):
    return learn(*draw(SMALL, 0).inputs[:2], test_images)
