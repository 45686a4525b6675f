"""QDA on 17 samples of each image, taken after its place, slant and width are allowed for."""

from functools import partial

import numpy as np

from sutro_check import gridmodel
from sutro_check.reference import gaussians, images
from sutro_check.reference.ordered import predict
from sutro_check.reference.params import Slots

# Chosen on pilot seeds. README.md says what each one does.
LIFT, KNEE = 0.25, 0.02
LATTICE = images.Lattice((3, 4, 3, 4, 3), usual_pitch=1.15)
PITCH, PITCH_GAIN = 0.7, 0.3
PIECES = 4
TRAIN_ROWS = 4000
CLASS_SLOTS = Slots(block=10, keep=1)
RIDGE = 0.003


def places(pose, rows, offsets):
    """Where to sample each row: about the ink's own axis, and further apart for wider ink."""
    return pose.x + pose.slant * (rows - pose.y) + (PITCH + PITCH_GAIN * pose.across) * offsets


def features(pixels):
    ink = images.raise_faint(pixels[1:-1, 1:-1], LIFT, KNEE)
    xs = places(images.pose(ink), *LATTICE.points)
    return LATTICE.sample(partial(images.linear, pieces=PIECES), ink[1:-1], xs)


def reference(train_images, train_labels, test_images):
    rows = images.per_image(features, train_images[:TRAIN_ROWS])
    slots = gaussians.by_class(rows, train_labels[:TRAIN_ROWS], CLASS_SLOTS)
    forms, _ = gaussians.forms(gaussians.from_moments(gaussians.moments(slots)), RIDGE)
    # Only differences between classes matter, so nine forms do the work of ten.
    leads = gaussians.costs(forms[:1] - forms[1:], images.per_image(features, test_images))
    return {"labels": predict(np.pad(leads, ((0, 0), (1, 0)))), "forms": forms}


def grid(tier):
    return gridmodel.trace(reference, tier)


def gpu_setup(tier):
    import torch

    return torch.from_numpy(LATTICE.points).cuda()


def gpu(train_images, train_labels, test_images, setup):
    import torch

    from sutro_check.kernels import images as card_images
    from sutro_check.kernels import mixtures as card_mixtures

    pixels = torch.cat([train_images[:TRAIN_ROWS], test_images])
    ink = images.raise_faint(pixels[..., 1:-1, 1:-1], LIFT, KNEE)
    rows = card_images.sample(ink, setup[0], places(card_images.pose(ink), *setup), "bilinear")
    return card_mixtures.qda(rows, train_labels[:TRAIN_ROWS], RIDGE)
