"""The MLP in numba, with the bits of `plain`. It compiles once, for every shape.

Rows are padded to whole vectors. Padding may fill with anything, NaN included, because no sum
ever runs over it. Inputs gain a column of ones and `w1` gains `b1` as its last row: adding
`1 * b1` as a sum's last term rounds exactly as adding the bias after the sum does.
"""

import numpy as np

from sutro_check.base.arrays import Floats, Ints, Outputs
from sutro_check.base.jit import jit
from sutro_check.reference.lanes import (
    LANES,
    add_multiple,
    keep_where_positive,
    matmul_into,
    padded,
)
from sutro_check.reference.mlp.params import Mlp, Weights
from sutro_check.reference.ordered import predict, scaled
from sutro_check.tiers import CLASSES

ONE = np.float32(1)


@np.errstate(all="ignore")
def learn(
    train_images: Floats,
    train_labels: Ints,
    test_images: Floats,
    mlp: Mlp,
    start: Weights | None = None,
) -> Outputs:
    """Train and predict, as `plain.learn` does."""
    x, queries = _with_ones(train_images), _with_ones(test_images)
    pixels, width, batch = x.shape[1] - 1, mlp.width, mlp.batch
    batches = mlp.batches(len(x))
    targets = np.eye(CLASSES, LANES, dtype=np.float32)[train_labels]

    start = start or mlp.start_weights(pixels)
    w1, w2, b2 = padded(pixels + 1, width), padded(width, CLASSES), padded(1, CLASSES)
    w1[:-1, :width], w1[-1, :width], w2[:, :CLASSES], b2[:, :CLASSES] = start

    _train(
        x.reshape(batches, batch, -1),
        targets.reshape(batches, batch, -1),
        (w1, w2, b2),
        (padded(*w1.shape), padded(*w2.shape), padded(*b2.shape)),
        (
            padded(batch, width),
            padded(batch, width),
            padded(batch, CLASSES),
            padded(CLASSES, width),
        ),
        mlp.epochs,
        mlp.step,
    )
    scores = padded(len(queries), CLASSES)
    _forward(queries, w1, w2, b2, padded(len(queries), width), scores)
    scores = scores[:, :CLASSES]
    weights = Weights(w1[:-1, :width], w1[-1, :width], w2[:, :CLASSES], b2[0, :CLASSES])
    return {"labels": predict(scores), "scores": scores, **weights._asdict()}


def _with_ones(images: Floats) -> Floats:
    return np.pad(scaled(images), ((0, 0), (0, 1)), constant_values=1)


@jit
def _forward(x: Floats, w1: Floats, w2: Floats, b2: Floats, h: Floats, scores: Floats) -> None:
    matmul_into(h, x, w1)
    keep_where_positive(h, h)
    matmul_into(scores, h, w2)
    add_multiple(scores, ONE, b2)


@jit
def _train(
    inputs: Floats,
    targets: Floats,
    weights: tuple[Floats, Floats, Floats],
    gradients: tuple[Floats, Floats, Floats],
    scratch: tuple[Floats, Floats, Floats, Floats],
    epochs: int,
    step: np.float32,
) -> None:
    w1, w2, b2 = weights
    w1_gradient, w2_gradient, b2_gradient = gradients
    h, d1, d2, w2_transposed = scratch
    ones = np.ones((1, len(h)), np.float32)
    for _ in range(epochs):
        for batch in range(len(inputs)):
            x = inputs[batch]
            _forward(x, w1, w2, b2, h, d2)
            add_multiple(d2, -ONE, targets[batch])
            for unit in range(len(w2)):
                for label in range(CLASSES):
                    w2_transposed[label, unit] = w2[unit, label]
            matmul_into(d1, d2, w2_transposed)
            keep_where_positive(d1, h)
            matmul_into(w1_gradient, x.T, d1)
            matmul_into(w2_gradient, h.T, d2)
            matmul_into(b2_gradient, ones, d2)
            add_multiple(w1, -step, w1_gradient)
            add_multiple(w2, -step, w2_gradient)
            add_multiple(b2, -step, b2_gradient)
