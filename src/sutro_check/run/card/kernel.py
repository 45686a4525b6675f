"""The probe's Triton kernel. It is apart from the probe, since Triton may fail to import."""

from typing import Any

import triton
import triton.language as tl


def _clear(word):  # type: ignore[no-untyped-def]  # Triton reads annotations as its own
    tl.store(word, 0.0)


clear: Any = triton.jit(_clear)
