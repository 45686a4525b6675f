"""The definition of the MLP. Every other implementation is checked against these bits."""

from functools import partial

import numpy as np

from sutro_check.base.arrays import Floats, Ints, Outputs
from sutro_check.reference.loops import fold, repeat
from sutro_check.reference.mlp.params import Mlp, Weights
from sutro_check.reference.ordered import matmul, one_hot, predict, scaled, sum_rows

ZERO = np.float32(0)


@np.errstate(all="ignore")  # a diverging run has well-defined bits too
def learn(
    train_images: Floats,
    train_labels: Ints,
    test_images: Floats,
    mlp: Mlp,
    start: Weights | None = None,
) -> Outputs:
    """Train and predict. Returns "labels", "scores" and the four arrays of `Weights`.

    `start` replaces the seeded start weights, so that tests can reach ties and signed zeros.
    """
    inputs = scaled(train_images)
    targets = one_hot(train_labels)
    mlp.batches(len(inputs))  # refuses a batch that doesn't divide the rows

    def epoch(weights: Weights) -> Weights:
        return fold(partial(_descend, step=mlp.step), weights, inputs, targets, block=mlp.batch)

    weights = repeat(mlp.epochs, epoch, start or mlp.start_weights(inputs.shape[1]))
    _, scores = _forward(weights, scaled(test_images))
    return {"labels": predict(scores), "scores": scores, **weights._asdict()}


def _forward(weights: Weights, x: Floats) -> tuple[Floats, Floats]:
    z = matmul(x, weights.w1) + weights.b1
    h = np.where(z > 0, z, ZERO)
    return h, matmul(h, weights.w2) + weights.b2


def _descend(weights: Weights, x: Floats, target: Floats, step: np.float32) -> Weights:
    h, scores = _forward(weights, x)
    d2 = scores - target
    d1 = np.where(h > 0, matmul(d2, weights.w2.T), ZERO)
    return Weights(
        w1=weights.w1 - step * matmul(x.T, d1),
        b1=weights.b1 - step * sum_rows(d1),
        w2=weights.w2 - step * matmul(h.T, d2),
        b2=weights.b2 - step * sum_rows(d2),
    )
