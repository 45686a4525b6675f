"""Streams and events. Work runs at once and in program order, unless its stream is capturing."""

import contextlib
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

from sutro_check.standin.memory import CUDA
from sutro_check.standin.recording import Recording

clock_s: Callable[[], float] = time.perf_counter
"""The clock that events read. Its times are the CPU's, and mean nothing about a card."""


@dataclass(eq=False)
class Capture:
    """A capture in progress."""

    origin: "Stream"
    recording: Recording = field(default_factory=Recording)
    seen: dict["Stream", dict["Stream", int]] = field(default_factory=dict)
    """For each stream that takes part, how many nodes of each stream it has waited for."""
    broken_by: str | None = None
    """The first forbidden operation. As on a card, it fails the capture even if it is caught."""
    latest_breach: RuntimeError | None = None

    def breach(self, what: str) -> RuntimeError:
        """Marks the capture as failed, and returns the error to raise."""
        self.broken_by = self.broken_by or what
        self.latest_breach = RuntimeError(
            f"CUDA error: operation not permitted when stream is capturing: {what}"
        )
        return self.latest_breach

    def count_node(self) -> None:
        stream = current_stream()
        self.seen[stream][stream] = self.seen[stream].get(stream, 0) + 1

    def all_joined(self) -> bool:
        waited = self.seen[self.origin]
        return all(waited.get(s, 0) >= seen.get(s, 0) for s, seen in self.seen.items())


captures: list[Capture] = []


class Stream:
    device, device_index = CUDA, 0

    def __init__(self, device: object = None, priority: int = 0, **_: object) -> None:
        self.priority, self.cuda_stream = priority, id(self)
        self._entered: list[StreamContext] = []

    def __enter__(self) -> Self:
        self._entered.append(StreamContext(self))
        self._entered[-1].__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._entered.pop().__exit__()

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, -3

    def is_capturing(self) -> bool:
        return capture_of(self) is not None

    def record_event(self, event: "Event | None" = None) -> "Event":
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: "Event") -> None:
        event.wait(self)

    def wait_stream(self, stream: "Stream") -> None:
        self.wait_event(stream.record_event())

    def query(self) -> bool:
        self.synchronize()
        return True

    def synchronize(self) -> None:
        if capture := capture_of(self):
            raise capture.breach("the host waits for a stream")


class Event:
    device = CUDA

    def __init__(
        self,
        enable_timing: bool = False,
        blocking: bool = False,
        interprocess: bool = False,
        external: bool = False,
    ) -> None:
        self._timed = enable_timing
        self._at_s: float | None = None
        self._capture: Capture | None = None
        self._seen: dict[Stream, int] = {}

    def record(self, stream: Stream | None = None) -> None:
        stream = stream or current_stream()
        self._at_s, self._capture = clock_s(), capture_of(stream)
        self._seen = dict(self._capture.seen[stream]) if self._capture else {}

    def wait(self, stream: Stream | None = None) -> None:
        """A stream that waits for a captured event joins the capture."""
        if self._capture and self._capture in captures:
            seen = self._capture.seen.setdefault(stream or current_stream(), {})
            seen.update({s: max(nodes, seen.get(s, 0)) for s, nodes in self._seen.items()})

    def query(self) -> bool:
        self.synchronize()
        return True

    def synchronize(self) -> None:
        if self._capture and self._capture in captures:
            raise self._capture.breach("the host waits for an event")

    def elapsed_time(self, end_event: "Event") -> float:
        if not (self._timed and end_event._timed):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if self._at_s is None or end_event._at_s is None:
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        return 1000 * (end_event._at_s - self._at_s)


class StreamContext(contextlib.AbstractContextManager[None]):
    def __init__(self, stream: Stream | None) -> None:
        self.stream = stream

    def __enter__(self) -> None:
        self._before = current_stream()
        set_stream(self.stream)

    def __exit__(self, *_: object) -> None:
        set_stream(self._before)


_default, _thread = Stream(), threading.local()
_default.cuda_stream = 0


def default_stream(device: object = None) -> Stream:
    return _default


def current_stream(device: object = None) -> Stream:
    return getattr(_thread, "stream", _default)


def set_stream(stream: Stream | None) -> None:
    _thread.stream = stream or current_stream()


def synchronize(device: object = None) -> None:
    if captures:
        raise captures[-1].breach("torch.cuda.synchronize() waits for the card")


def capture_of(stream: Stream) -> Capture | None:
    return next((capture for capture in captures if stream in capture.seen), None)


def current_capture() -> Capture | None:
    return capture_of(current_stream()) if captures else None


def enqueue(work: Callable[..., object], *arguments: Any, repeatable: bool = False) -> None:
    """Run `work` now or, if the current stream is capturing, at each replay.

    It is `repeatable` if all that it does is to change its tensors, as a function of their values.
    """
    if capture := current_capture():
        capture.count_node()
        capture.recording.add(work, arguments, {}, [], repeatable)
    else:
        work(*arguments)
