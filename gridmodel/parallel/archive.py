"""`program.parallel.npz`: from untrusted bytes to a listing, and back.

A zip of `header.json` and one `.npy` for each array. An array is stored as the differences
between its rows, column by column, which is what lets deflate shrink it.
"""

import hashlib
import io
import json
import math
import zipfile
from typing import IO, Any

import msgspec
import numpy as np

from sutro_check.base.arrays import Array
from sutro_check.errors import InputError
from sutro_check.gridmodel.machine import SPEC_COMMIT
from sutro_check.gridmodel.parallel.form import check_layout
from sutro_check.gridmodel.parallel.listing import LAYOUT, Listing

FORMAT = "sutro-parallel-spatial-v4/1"
MAX_HEADER_BYTES = 2**20
MAX_ENTRIES = 10_000
"""The most files in an archive.

zipfile parses the whole directory on opening, so `loads` first counts the signatures of directory
records in the raw bytes.
"""

_HEADER = "header.json"
_MEMBERS = (_HEADER, *(f"{name}.npy" for name in LAYOUT))


class _Version(msgspec.Struct):
    format: str


class _Header(_Version, forbid_unknown_fields=True):
    model_spec_commit: str
    regions: list[tuple[str, int]]
    metadata: dict[str, Any]


def dumps(listing: Listing) -> bytes:
    """The file's bytes. They hold no date, and nothing else about the machine that wrote them."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, body in zip(_MEMBERS, (_header(listing), *_bodies(listing)), strict=True):
            member = zipfile.ZipInfo(name)
            member.create_system, member.external_attr = 3, 0o644 << 16
            archive.writestr(member, body, zipfile.ZIP_DEFLATED, compresslevel=1)
    return content.getvalue()


def sha256(listing: Listing) -> str:
    """Hashes the content, so the result doesn't depend on how a file was compressed."""
    digest = hashlib.sha256(_header(listing))
    for array in listing.arrays().values():
        digest.update(len(array).to_bytes(8, "little"))
        digest.update(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).ravel().data)
    return digest.hexdigest()


def loads(content: bytes) -> Listing:
    """Parses a file, and checks names, types and sizes. `ParallelProgram` checks the rest."""
    if content.count(b"PK\x01\x02") > MAX_ENTRIES:
        raise InputError(
            f"this zip archive is no parallel program: it has over {MAX_ENTRIES:,} files"
        )
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            header = _read_header(archive)
            if sorted(archive.namelist()) != sorted(_MEMBERS):
                raise InputError(f"a parallel program holds just {', '.join(_MEMBERS)}")
            arrays = {name: _read_array(archive, name) for name in LAYOUT}
    except InputError:
        raise
    except Exception as error:  # zipfile, and NumPy's parser of headers, raise a dozen kinds
        raise InputError(f"the archive is damaged: {error!s:.200}") from None
    return Listing(**arrays, regions=dict(header.regions), metadata=header.metadata)


def _header(listing: Listing) -> bytes:
    header = _Header(FORMAT, SPEC_COMMIT, list(listing.regions.items()), listing.metadata)
    try:
        fields = msgspec.structs.asdict(header)
        text = json.dumps(fields, sort_keys=True, separators=(",", ":"), allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"the names and the metadata must be plain JSON: {error}") from None
    return _within_limit(text.encode())


def _within_limit(header: bytes) -> bytes:
    if len(header) > MAX_HEADER_BYTES:
        raise InputError(f"{_HEADER} is larger than {MAX_HEADER_BYTES >> 20} MiB, the limit")
    return header


def _bodies(listing: Listing) -> list[bytes]:
    bodies = []
    for array in listing.arrays().values():
        steps = np.array(array, order="F")
        np.subtract(array[1:], array[:-1], out=steps[1:])
        body = io.BytesIO()
        np.lib.format.write_array(body, steps, version=(1, 0), allow_pickle=False)
        bodies.append(body.getvalue())
    return bodies


def _open(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    if name not in archive.namelist():
        raise InputError(f"this zip archive is no parallel program: it has no {name}")
    # With any other compression method, zipfile doesn't limit how much one read unpacks.
    if archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError(f"{name} must be stored or deflated")
    return archive.open(name)


def _read_header(archive: zipfile.ZipFile) -> _Header:
    with _open(archive, _HEADER) as file:
        text = _within_limit(file.read(MAX_HEADER_BYTES + 1))
    try:
        if (found := msgspec.json.decode(text, type=_Version).format) != FORMAT:
            raise InputError(f"{_HEADER}: format must be {FORMAT!r}, not {found!r:.80}")
        header = msgspec.json.decode(text, type=_Header)
    except RecursionError:
        raise InputError(f"{_HEADER}: its values are nested too deeply") from None
    except msgspec.MsgspecError as error:
        raise InputError(f"{_HEADER}: {error!s:.200}") from None
    if header.model_spec_commit != SPEC_COMMIT:
        raise InputError(f"{_HEADER}: model_spec_commit must be {SPEC_COMMIT!r}")
    if len(dict(header.regions)) != len(header.regions):
        raise InputError(f"{_HEADER}: two regions have the same name")
    return header


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    """Reads one array. Its type and size are checked before any of it is unpacked."""
    with _open(archive, f"{name}.npy") as file:
        if np.lib.format.read_magic(file) != (1, 0):
            raise InputError(f"{name}.npy must be in version 1.0 of NumPy's format")
        shape, by_column, dtype = np.lib.format.read_array_header_1_0(file)
        check_layout(name, dtype, shape)
        size = dtype.itemsize * math.prod(shape)
        body = file.read(size + 1)
    if len(body) != size:
        raise InputError(f"{name}.npy doesn't hold the {size:,} bytes that its shape needs")
    steps = np.frombuffer(body, dtype).reshape(shape, order="F" if by_column else "C")
    array = np.cumsum(steps, axis=0, dtype=dtype, out=np.empty(shape, dtype))
    array.flags.writeable = False  # so the program needs no copy
    return array
