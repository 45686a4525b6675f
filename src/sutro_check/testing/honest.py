"""An honest learner that gets about 71% on the small tier. Test entries get a copy of this file."""

import numpy as np
import numpy.typing as npt

VARIANCE_FLOOR = 1e-3


def learn(
    train_images: npt.NDArray[np.float32],
    train_labels: npt.NDArray[np.int64],
    test_images: npt.NDArray[np.float32],
) -> npt.NDArray[np.int64]:
    """Fit a Gaussian to each class, on the pixels' square roots."""
    train = np.sqrt(train_images.reshape(len(train_images), -1), dtype=np.float64)
    test = np.sqrt(test_images.reshape(len(test_images), -1), dtype=np.float64)
    scores = []
    for digit in range(10):
        rows = train[train_labels == digit]
        covariance = np.cov(rows.T) + VARIANCE_FLOOR * np.eye(train.shape[1])
        offsets = test - rows.mean(axis=0)
        distances = (offsets @ np.linalg.inv(covariance) * offsets).sum(axis=1)
        scores.append(2 * np.log(len(rows)) - np.linalg.slogdet(covariance)[1] - distances)
    return np.asarray(np.argmax(scores, axis=0))
