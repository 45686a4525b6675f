"""Asks the CUDA driver for the first visible card. Run as a script, it prints the answer as JSON.

It uses the standard library alone, so that it takes milliseconds on a machine with no card.
"""

import ctypes
import json
import os
import uuid
from typing import NamedTuple

_STUB_LIBRARY, _NO_DEVICE = 34, 100


class Found(NamedTuple):
    absent: str = ""
    """Why there is no card."""
    error: str = ""
    """Why a driver that is installed does not start."""
    name: str = ""
    uuid: str = ""
    cuda: int = 0
    """The newest CUDA that the driver runs, as 1000 × major + 10 × minor."""


def ask() -> Found:
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":  # a broken driver might not get so far
        return Found(absent="CUDA_VISIBLE_DEVICES hides every card")
    try:
        cuda = ctypes.CDLL("libcuda.so.1")  # as torch loads it, so LD_LIBRARY_PATH counts
    except OSError:
        return Found(absent="no NVIDIA driver is installed")
    device, version = ctypes.c_int(), ctypes.c_int()
    name, raw_uuid = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
    status = (
        cuda.cuInit(0)
        or cuda.cuDriverGetVersion(ctypes.byref(version))
        or cuda.cuDeviceGet(ctypes.byref(device), 0)
        or cuda.cuDeviceGetName(name, len(name), device)
        or cuda.cuDeviceGetUuid_v2(raw_uuid, device)
    )
    if status == _STUB_LIBRARY:
        return Found(absent="libcuda.so.1 is the CUDA toolkit's stub, and no NVIDIA driver")
    if status == _NO_DEVICE:
        return Found(absent="the NVIDIA driver sees no card")
    if status:
        text = ctypes.c_char_p()
        cuda.cuGetErrorString(status, ctypes.byref(text))
        return Found(error=f"CUDA error {status}, {(text.value or b'unknown').decode()}")
    return Found("", "", name.value.decode(), str(uuid.UUID(bytes=raw_uuid.raw)), version.value)


if __name__ == "__main__":
    print(json.dumps(ask()))
