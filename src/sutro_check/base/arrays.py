"""Arrays as the suite sees them: their hashes, and whether two hold the same bits."""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float32]
Ints: TypeAlias = NDArray[np.int64]
Uint32s: TypeAlias = NDArray[np.uint32]
Outputs: TypeAlias = dict[str, Array]
"""What a learner returns: "labels", and any other named arrays."""

_PART_WORDS = 2**16


def sha256(array: Array) -> str:
    """The hash of the array's C-order little-endian bytes."""
    ordered = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    return hashlib.sha256(ordered.data).hexdigest()


def fingerprint(array: Array) -> str:
    """A hash that two arrays share if `difference` finds none between them.

    The array is read in parts, as a grid program's region can take gigabytes.
    """
    flat = array.reshape(-1)
    parts = [flat[first : first + _PART_WORDS] for first in range(0, flat.size, _PART_WORDS)]
    # A grid region's raw words may stand for integers or for floats, so both hash alike.
    as_words = flat.dtype.kind != "f" and all(np.array_equal(p.astype(np.uint32), p) for p in parts)
    digest = hashlib.sha256()
    for part in parts:
        values = canonical(part.astype(np.uint32).view(np.float32) if as_words else part)
        digest.update(np.ascontiguousarray(values, values.dtype.newbyteorder("<")).data)
    return digest.hexdigest()


def canonical(array: Array) -> Array:
    """The array flattened, with one NaN for all NaNs and with integers of any width as int64."""
    flat = array.ravel()
    if flat.dtype.kind == "f":
        return np.where(np.isnan(flat), flat.dtype.type(np.nan), flat)
    return flat.astype(np.int64)


def difference(
    name: str,
    found: Array,
    wanted: Array,
    sides: tuple[str, str],
    writer: Callable[[str, int], str | None] = lambda *_: None,
) -> str | None:
    """Where two arrays differ once flattened, in words; None if they hold the same bits.

    Raw uint32 words, which is what a grid program's regions are, stand for float32 when the
    other side is float32. `writer` gives the source line that last wrote a word of `found`.
    """
    if found.size != wanted.size:
        return f"{name} has {found.size:,} words in {sides[0]} and {wanted.size:,} in {sides[1]}"
    shape = max(wanted.shape, found.shape, key=len)
    if {found.dtype.str, wanted.dtype.str} == {"<u4", "<f4"}:
        found, wanted = found.view(np.float32), wanted.view(np.float32)
    types = f"{name} is {found.dtype} in {sides[0]} and {wanted.dtype} in {sides[1]}"
    found, wanted = canonical(found), canonical(wanted)
    if found.dtype != wanted.dtype:
        return types
    raw = f"u{found.itemsize}"
    wrong = np.flatnonzero(found.view(raw) != wanted.view(raw))
    if not wrong.size:
        return None
    place = [int(index) for index in np.unravel_index(wrong[0], shape)]
    line = writer(name, int(wrong[0]))
    return (
        f"{name} differs in {wrong.size:,} of {found.size:,} words\n"
        f"first at {place}: {_contrast(found[wrong[0]], wanted[wrong[0]], sides)}"
    ) + (f"\nlast written at {line}" if line else "")


def assert_same_bits(
    found: Mapping[str, Array],
    wanted: Mapping[str, Array],
    sides: tuple[str, str] = ("found", "wanted"),
) -> None:
    """Every array in `wanted` is in `found`, with the same bits."""
    for name, array in wanted.items():
        if message := difference(name, found[name], array, sides):
            raise AssertionError(message)


def _contrast(found: Any, wanted: Any, sides: tuple[str, str]) -> str:
    if found.dtype.kind != "f":
        return f"{sides[0]} {found}, {sides[1]} {wanted}"
    ours, theirs = (int(value.view(f"u{value.itemsize}")) for value in (found, wanted))
    width = 2 + 2 * found.itemsize
    text = f"{sides[0]} {ours:#0{width}x}, {sides[1]} {theirs:#0{width}x}"
    if (ulps := abs(ours - theirs)) > 64:
        return f"{text} ({found:.6g} against {wanted:.6g})"
    fusion = ", or fused multiply-add: launch Triton kernels with enable_fp_fusion=False"
    if sides[0] in ("reference", "grid"):
        fusion = ""
    return (
        f"{text} (about {wanted:.3g}), {ulps} ulp\n"
        f"a difference of a few ulps often means another order of summation{fusion}"
    )
