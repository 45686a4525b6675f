"""Messages between processes: length-prefixed MessagePack with numeric arrays, and no pickles."""

import socket
import time
from typing import Any

import msgspec
import numpy as np

MAX_BYTES = 512 << 20
NUMERIC_KINDS = "biuf"
_ARRAY_CODE = 1


def encode(message: object) -> bytes:
    body = msgspec.msgpack.encode(message, enc_hook=_pack_array)
    if len(body) > MAX_BYTES:
        raise ValueError(f"{len(body) >> 20:,} MiB is over the limit of {MAX_BYTES >> 20} MiB")
    return len(body).to_bytes(8, "little") + body


def send(channel: socket.socket, message: object) -> None:
    channel.sendall(encode(message))


def receive(channel: socket.socket, expected: Any, deadline: float | None = None) -> Any:
    """The next message, of the expected type, by a `time.monotonic` deadline.

    Raises EOFError if the other side has gone, TimeoutError, or ValueError for a bad message.
    """
    size = int.from_bytes(_read(channel, 8, deadline), "little")
    if size > MAX_BYTES:
        raise ValueError("the message is over the size limit")
    body = _read(channel, size, deadline)
    try:
        return msgspec.msgpack.Decoder(expected, ext_hook=_unpack_array).decode(body)
    except (msgspec.DecodeError, TypeError, RecursionError) as error:
        raise ValueError(f"the message is malformed: {error}") from None


def _read(channel: socket.socket, size: int, deadline: float | None) -> bytearray:
    buffer = bytearray(size)
    rest = memoryview(buffer)
    while rest:
        channel.settimeout(None if deadline is None else max(deadline - time.monotonic(), 1e-6))
        try:
            count = channel.recv_into(rest)
        except ConnectionError:
            count = 0
        if not count:
            raise EOFError
        rest = rest[count:]
    return buffer


def _pack_array(array: object) -> msgspec.msgpack.Ext:
    if not isinstance(array, np.ndarray):
        raise NotImplementedError(f"{type(array).__name__} can't be sent between processes")
    parts = (array.dtype.str, array.shape, array.tobytes())
    return msgspec.msgpack.Ext(_ARRAY_CODE, msgspec.msgpack.encode(parts))


def _unpack_array(code: int, data: memoryview) -> Any:
    name, shape, raw = msgspec.msgpack.decode(data, type=tuple[str, tuple[int, ...], memoryview])
    dtype = np.dtype(name)
    if code != _ARRAY_CODE or dtype.kind not in NUMERIC_KINDS:
        raise ValueError("the message holds an array that is not of numbers")
    return np.frombuffer(raw, dtype).reshape(shape).astype(dtype.newbyteorder("="))
