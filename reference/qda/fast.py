"""Fast QDA on the CPU: QDA on the square roots of the pixels, from the first rows only.

The root spreads out the faint values that the side pixels mostly hold. That gains more accuracy
than dropping half of the rows loses.
"""

import numpy as np

from sutro_check.base.arrays import Floats, Ints, Outputs
from sutro_check.reference.ordered import predict
from sutro_check.reference.qda.params import FAST_FIT_ROWS, FAST_VARIANCE_FLOOR
from sutro_check.reference.qda.plain import classify
from sutro_check.reference.qda.tuned import TUNED


def learn(train_images: Floats, train_labels: Ints, test_images: Floats) -> Outputs:
    """Train and predict. Returns "labels" and "scores", where a class with no rows has -inf."""
    x, queries = (np.sqrt(rows.reshape(len(rows), -1)) for rows in (train_images, test_images))
    floor = np.float32(FAST_VARIANCE_FLOOR) * np.eye(x.shape[1], dtype=np.float32)
    first = slice(FAST_FIT_ROWS)
    outputs = classify(x[first], train_labels[first], queries, TUNED, lambda s: s + floor)
    scores = np.fmax(outputs["scores"], -np.inf)
    return {"labels": predict(scores), "scores": scores}
