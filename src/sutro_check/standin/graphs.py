"""`torch.cuda.CUDAGraph` and `torch.cuda.graph`."""

import itertools

from sutro_check.standin import streams
from sutro_check.standin.recording import Recording

_pools = itertools.count(1)
_capture_stream = streams.Stream()


def graph_pool_handle() -> tuple[int, int]:
    """Graphs here never share memory, so a pool is only a name."""
    return 0, next(_pools)


class CUDAGraph:
    """As on a card, a capture runs nothing, and a replay runs none of the entry's Python."""

    def __init__(self, keep_graph: bool = False) -> None:
        self._pool = graph_pool_handle()
        self._capture: streams.Capture | None = None
        self._recording: Recording | None = None

    def capture_begin(
        self, pool: object = None, capture_error_mode: str = "global", **_: object
    ) -> None:
        stream = streams.current_stream()
        if self._recording:
            raise RuntimeError("This CUDAGraph instance already owns a captured graph.")
        if stream is streams.default_stream():
            raise RuntimeError("CUDA graphs must be captured on a non-default stream.")
        if under_way := streams.capture_of(stream):
            raise under_way.breach("a second capture begins on the same stream")
        self._capture = streams.Capture(stream, seen={stream: {}})
        streams.captures.append(self._capture)

    def capture_end(self) -> None:
        capture = self._abandon()
        if capture.broken_by:
            raise RuntimeError(f"CUDA error: the capture failed earlier: {capture.broken_by}")
        if streams.current_stream() is not capture.origin:
            raise RuntimeError("Capture must end on the same stream it began on.")
        if not capture.all_joined():
            raise RuntimeError(
                "CUDA error: capturing stream has unjoined work: "
                "call wait_stream on each side stream before the capture ends"
            )
        capture.recording.finish()
        self._recording = capture.recording

    def replay(self) -> None:
        if not self._recording:
            raise RuntimeError("Called CUDAGraph::replay without a preceding successful capture.")
        if capture := streams.current_capture():
            raise capture.breach("another graph is replayed")
        self._recording.replay()

    def reset(self) -> None:
        self._recording = None

    def pool(self) -> tuple[int, int]:
        return self._pool

    def instantiate(self) -> None:
        pass

    def register_generator_state(self, generator: object) -> None:
        pass  # every generator draws anew in each replay

    def _abandon(self) -> streams.Capture:
        capture, self._capture = self._capture, None
        if capture is None:
            raise RuntimeError("Called CUDAGraph::capture_end with no capture under way.")
        streams.captures.remove(capture)
        return capture


class graph:
    def __init__(
        self,
        cuda_graph: CUDAGraph,
        pool: object = None,
        stream: streams.Stream | None = None,
        capture_error_mode: str = "global",
        **_: object,
    ) -> None:
        self.cuda_graph, self.capture_stream = cuda_graph, stream or _capture_stream

    def __enter__(self) -> None:
        streams.synchronize()
        self.capture_stream.__enter__()
        self.cuda_graph.capture_begin()

    def __exit__(self, error_type: type | None, *_: object) -> None:
        try:
            if error_type:  # don't hide the original error behind one from `capture_end`
                self.cuda_graph._abandon()
            else:
                self.cuda_graph.capture_end()
        finally:
            self.capture_stream.__exit__()
