"""QDA with its long loops in numba, and the bits of `plain`. It compiles once."""

import numpy as np

from sutro_check.base.arrays import Floats, Ints, Outputs
from sutro_check.base.jit import jit
from sutro_check.reference.lanes import matmul_into, padded
from sutro_check.reference.qda import plain
from sutro_check.tiers import CLASSES

BLOCK = 128
"""Queries scored side by side. Few enough that 81 features of them stay in the first cache."""


def matmul(left: Floats, right: Floats) -> Floats:
    """`ordered.matmul`, at the processor's full width."""
    columns = right.shape[1]
    out, wide = padded(len(left), columns), padded(*right.shape)
    wide[:, :columns] = right
    matmul_into(out, np.ascontiguousarray(left), wide)  # one layout, so one compilation
    return out[:, :columns]


def score(model: plain.Model, queries: Floats) -> Floats:
    """`plain.score`. Each vector lane takes a query of its own, so no sum changes order."""
    rows, features = queries.shape
    blocks = np.pad(queries, ((0, -rows % BLOCK), (0, 0))).reshape(-1, BLOCK, features)
    scores = np.empty((len(blocks), BLOCK, CLASSES), np.float32)
    _score(scores, *map(np.ascontiguousarray, (blocks.transpose(0, 2, 1), *model)))
    return scores.reshape(-1, CLASSES)[:rows]


def class_moments(x: Floats, labels: Ints) -> tuple[Floats, Floats, Floats]:
    """`plain.class_moments`, with each class taking only its own rows."""
    classes = [x[labels == label] for label in range(CLASSES)]
    means, covariances = zip(*(plain.moments(rows, TUNED) for rows in classes), strict=True)
    counts = np.array([len(rows) for rows in classes], np.float32)
    return counts, np.stack(means), np.stack(covariances)


TUNED = plain.Loops(matmul, class_moments, score)


def learn(train_images: Floats, train_labels: Ints, test_images: Floats) -> Outputs:
    """Train and predict, as `plain.learn` does."""
    return plain.learn(train_images, train_labels, test_images, TUNED)


@jit
def _score(scores: Floats, blocks: Floats, mean: Floats, upper: Floats, constant: Floats) -> None:
    features = mean.shape[1]
    d = np.empty((features, BLOCK), np.float32)
    inner, total = np.empty(BLOCK, np.float32), np.empty(BLOCK, np.float32)
    for block in range(len(blocks)):
        for label in range(CLASSES):
            for i in range(features):
                for lane in range(BLOCK):
                    d[i, lane] = blocks[block, i, lane] - mean[label, i]
            total[:] = 0
            for i in range(features):
                inner[:] = 0
                for j in range(i, features):
                    weight = upper[label, i, j]
                    for lane in range(BLOCK):
                        inner[lane] += weight * d[j, lane]
                for lane in range(BLOCK):
                    total[lane] += d[i, lane] * inner[lane]
            for lane in range(BLOCK):
                scores[block, lane, label] = constant[label] - np.float32(0.5) * total[lane]
