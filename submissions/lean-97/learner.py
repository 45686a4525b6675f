"""A small QDA screens every query, and three Gaussians a class settle the closest contests."""

from functools import partial

from sutro_check import gridmodel
from sutro_check.reference import cascades, gaussians, images, mixtures, subspaces
from sutro_check.reference.ordered import matmul, sum_rows
from sutro_check.reference.params import Mixture, Slots

# Chosen on pilot seeds. README.md says what each one does.
LIFT, KNEE = 0.25, 0.02
LATTICE = images.Lattice((2, 5, 5, 5, 5, 5, 2), usual_pitch=0.9)
PITCH, PITCH_GAIN, SLANT_SHARE = 0.58, 0.24, 0.8
PIECES, SHARPEN = 3, 0.2
USUAL_LENGTH = 3
CLASS_SLOTS = Slots(block=10, keep=1)
MIXTURE = Mixture(
    parts=3,
    slots=Slots(block=5, keep=2),
    sample_slots=120,
    sample_features=29,
    rounds=1,
    prior_rows=20,
    ridge=0.0005,
)
SCREEN_SIZE, SCREEN_ROUNDS, BETWEEN_WEIGHT = 13, 16, 4
DOUBTED, RESCORED = Slots(block=100, keep=16), Slots(block=40, keep=16)


def places(pose, rows, offsets):
    """Where to sample each row: about the ink's own axis, and further apart for wider ink."""
    axis = pose.x + SLANT_SHARE * pose.slant * (rows - pose.y)
    return axis + (PITCH + PITCH_GAIN * pose.across) * offsets


def features(pixels):
    ink = images.raise_faint(pixels[1:-1, 1:-1], LIFT, KNEE)
    spline = partial(images.quadratic, pieces=PIECES, sharpen=SHARPEN)
    samples = LATTICE.sample(spline, ink, places(images.pose(ink), *LATTICE.points))
    return images.unit_length(samples, USUAL_LENGTH)


def screen(classes, queries):
    """QDA in the directions of most scatter, with extra weight on the scatter between classes."""
    within = sum_rows(classes.covariance) / len(classes.covariance)
    scatter = within + BETWEEN_WEIGHT * subspaces.scatter(classes.mean)
    basis = subspaces.leading_basis(scatter, SCREEN_SIZE, SCREEN_ROUNDS)
    return cascades.closeness(classes.projected(basis), MIXTURE.ridge, matmul(queries, basis))


def reference(train_images, train_labels, test_images):
    rows, queries = (images.per_image(features, some) for some in (train_images, test_images))
    classes, forms = mixtures.fit(gaussians.by_class(rows, train_labels, CLASS_SLOTS), MIXTURE)
    labels = cascades.second_opinion(screen(classes, queries), queries, forms, DOUBTED, RESCORED)
    return {"labels": labels, "means": classes.mean}


def grid(tier):
    return gridmodel.trace(reference, tier)


def gpu_setup(tier):
    import torch

    return torch.from_numpy(LATTICE.points).cuda()


def gpu(train_images, train_labels, test_images, setup):
    import torch

    from sutro_check.kernels import images as card_images
    from sutro_check.kernels import mixtures as card_mixtures

    ink = images.raise_faint(torch.cat([train_images, test_images])[..., 1:-1, 1:-1], LIFT, KNEE)
    rows = card_images.sample(ink, setup[0], places(card_images.pose(ink), *setup), "bicubic")
    return card_mixtures.classify(torch.nn.functional.normalize(rows), train_labels, MIXTURE)
