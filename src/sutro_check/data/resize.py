"""Area resizing in one fixed order, so that every machine gets the same bits."""

import numpy as np
from numpy.typing import NDArray

from sutro_check.base.arrays import Floats

SOURCE_SIDE = 28
_CHUNK_ROWS = 2_000  # keeps the intermediate arrays in the processor's cache


def resize(images: NDArray[np.uint8], side: int) -> Floats:
    """Bytes `(N, 28, 28)` to float32 `(N, side, side)` in [0, 1]: height first, then width."""
    resized = np.empty((len(images), side, side), np.float32)
    for first in range(0, len(images), _CHUNK_ROWS):
        rows = slice(first, first + _CHUNK_ROWS)
        pixels = images[rows].astype(np.float32) / np.float32(255)
        if side != SOURCE_SIDE:
            pixels = _shrink(_shrink(pixels, side).swapaxes(1, 2), side).swapaxes(1, 2)
        resized[rows] = pixels
    return resized


def _shrink(pixels: Floats, side: int) -> Floats:
    """Shrink axis 1. Each term is formed and added in float64, and the total rounded to float32."""
    total = np.zeros((len(pixels), side, pixels.shape[2]), np.float32)
    for cell in range(side):
        for k in range(SOURCE_SIDE):
            start = max(SOURCE_SIDE * cell, side * k)
            end = min(SOURCE_SIDE * (cell + 1), side * (k + 1))
            if start < end:  # any other term is zero
                weight = np.float64(np.float32((end - start) / SOURCE_SIDE))
                total[:, cell] = total[:, cell] + weight * pixels[:, k].astype(np.float64)
    return total
