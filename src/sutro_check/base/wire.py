"""Messages between processes. They can hold numeric arrays, and are never pickled.

A message is its length, a MessagePack body, and then the bytes of each array that the body
describes. The arrays are kept out of the body so that neither side copies them: one draw of the
original tier is 220 MB.
"""

import math
import socket
import time
from typing import Annotated, Any

import msgspec
import numpy as np

from sutro_check.base.arrays import Array

MAX_BYTES = 512 << 20
NUMERIC_KINDS = "biuf"
_ARRAY_CODE = 1
_DTYPES = {
    dtype.str: dtype for dtype in map(np.dtype, np.typecodes["All"]) if dtype.kind in NUMERIC_KINDS
}
_Shape = Annotated[tuple[Annotated[int, msgspec.Meta(ge=0)], ...], msgspec.Meta(max_length=64)]
_DESCRIPTION = msgspec.msgpack.Decoder(tuple[str, _Shape])


def encode(message: object) -> list[memoryview]:
    """The parts to send, in order. They share memory with the message's arrays."""
    contents: list[memoryview] = []

    def describe(array: object) -> msgspec.msgpack.Ext:
        if not isinstance(array, np.ndarray):
            raise NotImplementedError(f"{type(array).__name__} can't be sent between processes")
        native = np.asarray(array, array.dtype.newbyteorder("="), order="C")
        contents.append(_bytes_of(native))
        description = msgspec.msgpack.encode((native.dtype.str, native.shape))
        return msgspec.msgpack.Ext(_ARRAY_CODE, description)

    body = msgspec.msgpack.encode(message, enc_hook=describe)
    if (size := len(body) + sum(map(len, contents))) > MAX_BYTES:
        raise ValueError(f"{size >> 20:,} MiB is over the limit of {MAX_BYTES >> 20} MiB")
    return [memoryview(len(body).to_bytes(8, "little") + body), *contents]


def send(channel: socket.socket, message: object) -> None:
    send_encoded(channel, encode(message))


def send_encoded(channel: socket.socket, parts: list[memoryview]) -> None:
    for part in parts:
        channel.sendall(part)


def receive(channel: socket.socket, expected: Any, deadline: float | None = None) -> Any:
    """The next message, of the expected type, by a `time.monotonic` deadline.

    Raises EOFError if the other side has gone, TimeoutError, or ValueError for a bad message.
    After any of these the channel is of no further use.
    """
    reader = _Reader(channel, deadline)
    size = int.from_bytes(reader.array(np.dtype(np.uint8), (8,)).data, "little")
    body = reader.array(np.dtype(np.uint8), (size,)).data
    try:
        return msgspec.msgpack.Decoder(expected, ext_hook=reader.described_array).decode(body)
    except (msgspec.DecodeError, TypeError, RecursionError) as error:
        raise ValueError(f"the message is malformed: {error}") from None


class _Reader:
    """Reads the parts of one message. The sender may be hostile, so their total size is limited."""

    def __init__(self, channel: socket.socket, deadline: float | None) -> None:
        self._channel, self._deadline = channel, deadline
        self._bytes_left = 8 + MAX_BYTES

    def described_array(self, code: int, description: memoryview) -> Array:
        name, shape = _DESCRIPTION.decode(description)
        if code != _ARRAY_CODE or name not in _DTYPES:
            raise ValueError("the message holds an array that is not of numbers")
        return self.array(_DTYPES[name], shape)

    def array(self, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
        self._bytes_left -= dtype.itemsize * math.prod(shape)
        if self._bytes_left < 0:
            raise ValueError("the message is over the size limit")
        array = np.empty(shape, dtype)
        rest = _bytes_of(array)
        while rest:
            rest = rest[self._receive_into(rest) :]
        return array

    def _receive_into(self, buffer: memoryview) -> int:
        left_s = None if self._deadline is None else max(self._deadline - time.monotonic(), 1e-6)
        self._channel.settimeout(left_s)
        try:
            count = self._channel.recv_into(buffer)
        except ConnectionError:
            count = 0
        if not count:
            raise EOFError
        return count


def _bytes_of(array: Array) -> memoryview:
    return array.reshape(-1).view(np.uint8).data
