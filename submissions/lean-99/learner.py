"""Stroke directions of each straightened image, classified by a screen and 16 Gaussians a class."""

from functools import partial

import numpy as np

from sutro_check import gridmodel
from sutro_check.reference import cascades, gaussians, images, mixtures, subspaces
from sutro_check.reference.ordered import sum_rows
from sutro_check.reference.params import Mixture, Slots

# Chosen on held-out training images. README.md says what each one does.
DOWN, ACROSS = 1.2 * images.centred(17), 1.08 * images.centred(13)
STRETCH, STRETCH_GAIN = 0.8, 1 / 38
PITCH, PITCH_GAIN, PITCH_KNEE, USUAL_PITCH = 0.55, 1.1, 4.3, 0.95
PIECES_DOWN, SHIFTS, PIECES_ACROSS = 3, 7, 6
CELLS_DOWN, CELLS_ACROSS = 5, 4
LIFT, KNEE = 2.5, 0.3
STRIDE = 3
COMPONENTS, SAMPLE_ROWS = 44, 1000
CLASS_SLOTS = Slots(block=125, keep=16)
MIXTURE = Mixture(
    parts=16,
    slots=Slots(block=40, keep=4),
    sample_slots=400,
    sample_features=16,
    rounds=2,
    prior_rows=20,
    ridge=0.3,
)
SCREEN_SIZE = 20
DOUBTED, RESCORED = Slots(block=200, keep=32), Slots(block=100, keep=32)


def places(pose, down, across):
    """From the pose at half size: the rows' heights and axes, and the samples' offsets."""
    below = (STRETCH + STRETCH_GAIN * pose.down) * down
    pitch = PITCH + PITCH_GAIN * pose.across / (pose.across + PITCH_KNEE)
    return 2 * pose.y + below, 2 * pose.x + pose.slant * below, pitch * across


def upright(pixels):
    """`(17, 13, N)`: the middle 24×24 pixels, resampled so that the ink is upright and fills it."""
    ink = pixels[2:-2, 2:-2]
    pairs = ink[::2] + ink[1::2]
    pose = images.pose(pairs[:, ::2] + pairs[:, 1::2])
    heights, axes, offsets = places(pose, DOWN[:, None], ACROSS[:, None, None])
    rows = images.linear(ink, heights[:, None], DOWN, PIECES_DOWN)
    # Each row first moves by whole pixels, so that a sample has few pixels left to choose from.
    columns, rest = images.slide(rows.swapaxes(0, 1), axes + (SHIFTS + 1) / 2, SHIFTS)
    samples = images.linear(columns, rest - 0.5 + offsets, USUAL_PITCH * ACROSS, PIECES_ACROSS)
    return samples.swapaxes(0, 1)


def hats(cells, pixels):
    """`(cells, pixels)` weights, which fall from a cell's centre to 0 at its neighbours'."""
    distances = images.centred(cells)[:, None] - images.centred(pixels) * (cells / pixels)
    return np.maximum(0, 1 - abs(distances))


def pooled(planes):
    """The first two axes, summed into cells under `hats`."""
    for cells in (CELLS_DOWN, CELLS_ACROSS):
        sums = [
            sum_rows(np.stack([hat[k] * planes[k] for k in np.flatnonzero(hat)]))
            for hat in hats(cells, len(planes))
        ]
        planes = np.stack(sums, axis=1)
    return planes


def features(pixels):
    """160 features: in each of 20 cells, the sum of the gradients in each of 8 directions.

    A gradient is split between the two directions on either side of it. What its two components
    have in common goes to the direction between them, and the larger keeps the rest.
    """
    ink = np.pad(upright(pixels), ((1, 1), (1, 1), (0, 0)))
    slopes = np.stack([ink[1:, 1:] - ink[:-1, :-1], ink[1:, :-1] - ink[:-1, 1:]], axis=2)
    rises = np.where(slopes > 0, slopes, 0)
    components = np.concatenate([rises, rises - slopes], axis=2)  # four directions, in a circle
    following = components[:, :, [1, 2, 3, 0]]
    shared = pooled(np.where(components < following, components, following))
    kept = pooled(components) - shared - shared[:, :, [3, 0, 1, 2]]
    planes = np.concatenate([kept, shared * 2**0.5], axis=2)
    return images.raise_faint(planes.reshape(-1, planes.shape[-1]), LIFT, KNEE)


def reference(train_images, train_labels, test_images):
    train_images, train_labels = train_images[::STRIDE], train_labels[::STRIDE]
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

    pooling = np.kron(hats(CELLS_DOWN, len(DOWN) + 1), hats(CELLS_ACROSS, len(ACROSS) + 1)).T
    start = subspaces.start_basis(8 * pooling.shape[1], COMPONENTS)
    constants = DOWN[:, None, None], ACROSS[:, None], pooling, start
    return [torch.from_numpy(array).cuda() for array in constants]


def gpu(train_images, train_labels, test_images, setup):
    import torch
    from torch.nn import functional

    from sutro_check.kernels import images as card_images
    from sutro_check.kernels import mixtures as card_mixtures

    down, across, pooling, start = setup
    ink = torch.cat([some[..., 2:-2, 2:-2] for some in (train_images[::STRIDE], test_images)])
    pose = card_images.pose(functional.avg_pool2d(ink, 2, divisor_override=1))
    heights, axes, offsets = places(pose, down, across)
    ink = functional.pad(card_images.sample(ink, heights, axes + offsets, "bilinear"), (1, 1, 1, 1))

    u, v = ink[:, 1:, 1:] - ink[:, :-1, :-1], ink[:, 1:, :-1] - ink[:, :-1, 1:]
    components = torch.stack([u, v, -u, -v], dim=1).relu_().flatten(2)
    shared = torch.minimum(components, components.roll(-1, 1)) @ pooling
    kept = components @ pooling - shared - shared.roll(1, 1)
    rows = images.raise_faint(torch.cat([kept, shared * 2**0.5], dim=1).flatten(1), LIFT, KNEE)

    rows = card_mixtures.principal_components(rows, SAMPLE_ROWS, start)
    return card_mixtures.classify(rows, train_labels[::STRIDE], MIXTURE)
