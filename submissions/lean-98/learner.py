"""A QDA screens every query, and 20 Gaussians a class settle the closest contests."""

from functools import partial

import numpy as np

from sutro_check import gridmodel
from sutro_check.reference import cascades, gaussians, images, mixtures, subspaces
from sutro_check.reference.params import Mixture, Slots

# Chosen on pilot seeds. README.md says what each one does.
LIFT, KNEE = 0.25, 0.02
LATTICE = images.Lattice((5, 7, 7, 7, 7, 7, 5), usual_pitch=0.69)
PITCH, PITCH_GAIN, SLANT_SHARE = 0.5, 0.14, 0.8
STRETCH, STRETCH_GAIN = 0.78, 0.083
PIECES, SHARPEN = 3, 0.2
USUAL_LENGTH = 3
COMPONENTS, SAMPLE_ROWS = 30, 1000
CLASS_SLOTS = Slots(block=125, keep=16)
MIXTURE = Mixture(
    parts=20,
    slots=Slots(block=40, keep=4),
    sample_slots=400,
    sample_features=16,
    rounds=2,
    prior_rows=14,
    ridge=0.0005,
)
SCREEN_SIZE = 24
DOUBTED, RESCORED = Slots(block=80, keep=16), Slots(block=100, keep=32)


def heights(pose, rows):
    """Where each row of samples lies: about the ink's centre, and further apart for taller ink."""
    return pose.y + (STRETCH + STRETCH_GAIN * pose.down) * rows


def places(pose, rows, offsets):
    """Where to sample each row: about the ink's own axis, and further apart for wider ink."""
    axis = pose.x + SLANT_SHARE * pose.slant * (heights(pose, rows) - pose.y)
    return axis + (PITCH + PITCH_GAIN * pose.across) * offsets


def features(pixels):
    ink = images.raise_faint(pixels[1:-1, 1:-1], LIFT, KNEE)
    pose, near = images.pose(ink), images.centred(len(ink))
    spline = partial(images.quadratic, sharpen=SHARPEN)
    rows = spline(ink, heights(pose, near[:, np.newaxis, np.newaxis]), near, pieces=1)
    samples = LATTICE.sample(partial(spline, pieces=PIECES), rows, places(pose, *LATTICE.points))
    return images.unit_length(samples, USUAL_LENGTH)


def reference(train_images, train_labels, test_images):
    rows, queries = subspaces.principal_components(
        partial(images.per_image, features), train_images, test_images, COMPONENTS, SAMPLE_ROWS
    )
    classes, forms = mixtures.fit(gaussians.by_class(rows, train_labels, CLASS_SLOTS), MIXTURE)
    closeness = cascades.closeness(classes.leading(SCREEN_SIZE), MIXTURE.ridge, queries)
    labels = cascades.second_opinion(closeness, queries, forms, DOUBTED, RESCORED)
    return {"labels": labels, "means": classes.mean}


def grid(tier):
    return gridmodel.trace(reference, tier)


def gpu_setup(tier):
    import torch

    start = subspaces.start_basis(sum(LATTICE.counts), COMPONENTS)
    return [torch.from_numpy(array).cuda() for array in (*LATTICE.points, start)]


def gpu(train_images, train_labels, test_images, setup):
    import torch

    from sutro_check.kernels import images as card_images
    from sutro_check.kernels import mixtures as card_mixtures

    rows, offsets, start = setup
    ink = images.raise_faint(torch.cat([train_images, test_images])[..., 1:-1, 1:-1], LIFT, KNEE)
    pose = card_images.pose(ink)
    samples = card_images.sample(ink, heights(pose, rows), places(pose, rows, offsets), "bicubic")
    samples = torch.nn.functional.normalize(samples)
    components = card_mixtures.principal_components(samples, SAMPLE_ROWS, start)
    return card_mixtures.classify(components, train_labels, MIXTURE)
