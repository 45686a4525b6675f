"""Messages between processes. A learner can write anything to its end of the channel."""

import socket
import time
from typing import Any

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from sutro_check.base import wire

pytestmark = pytest.mark.fast

NUMBERS = arrays.boolean_dtypes() | arrays.integer_dtypes() | arrays.floating_dtypes()
SHAPES = arrays.array_shapes(min_dims=0, min_side=0)


def received(*parts, count=1):
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            wire.send_encoded(theirs, parts)
        return [wire.receive(ours, Any) for _ in range(count)]


def describing(*description, code=1, times=1):
    """A message's length and body, without the bytes of the arrays that it describes."""
    array = msgspec.msgpack.Ext(code, msgspec.msgpack.encode(description))
    body = msgspec.msgpack.encode([array] * times)
    return len(body).to_bytes(8, "little") + body


@given(st.lists(arrays.arrays(NUMBERS, SHAPES), max_size=3))
def test_arrays_of_any_layout_arrive_with_their_bits_and_can_be_written_to(sent):
    sent += [array.T for array in sent]
    first, second = received(*wire.encode({"arrays": sent}), *wire.encode("next"), count=2)
    assert second == "next"
    for ours, theirs in zip(sent, first["arrays"], strict=True):
        native = ours.astype(ours.dtype.newbyteorder("="))
        assert (theirs.dtype, theirs.shape) == (native.dtype, native.shape)
        assert theirs.tobytes() == native.tobytes()
        assert theirs.flags.writeable


def test_a_view_is_sent_without_the_rest_of_its_array():
    table = np.arange(1_000, dtype=np.uint8)
    assert bytes(wire.encode(table[10:13])[-1]) == bytes([10, 11, 12])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ((2**60).to_bytes(8, "little"), "over the size limit"),
        (describing("<f4", [2**40]), "over the size limit"),
        (describing("|O", [1]), "not of numbers"),
        (describing("f4,(", [1]), "not of numbers"),
        (describing("<f4", [1], code=2), "not of numbers"),
        (describing("<f4", [-1, -1]), "malformed"),
        (describing("<f4", [1] * 65), "malformed"),
        (describing("<f4"), "malformed"),
    ],
    ids=range(8),
)
def test_a_bad_message_is_refused_before_its_arrays_are_read(content, message):
    with pytest.raises(ValueError, match=message):
        received(content)


def test_the_size_limit_is_for_all_of_a_messages_arrays_together(monkeypatch):
    monkeypatch.setattr(wire, "MAX_BYTES", 1_000)
    assert received(describing("|u1", [600]), bytes(600))[0][0].shape == (600,)
    with pytest.raises(ValueError, match="over the size limit"):
        received(describing("|u1", [600], times=2), bytes(1_200))
    with pytest.raises(ValueError, match="over the limit"):
        wire.encode([np.zeros(600, np.uint8)] * 2)


def test_an_array_that_stops_short_is_never_returned():
    half = describing("<f4", [4]) + bytes(8)
    with pytest.raises(EOFError):
        received(half)
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.sendall(half)
        with pytest.raises(TimeoutError):
            wire.receive(ours, Any, time.monotonic())
