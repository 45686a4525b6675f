"""The energy of one call, from upstream's seven windows of the card's counter."""

import statistics
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from sutro_check.a100 import scoring
from sutro_check.data.whitened import ROWS
from sutro_check.energy.checks import A100_J_PER_TERAOP, A100_TERAOPS_PER_S
from sutro_check.energy.figures import SENSOR_SIDE
from sutro_check.energy.readings import Count

NAMES = ("idle 1", "reference", "idle 2", "control", "idle 3", "method", "idle 4")
IDLE_S, REFERENCE_S, CONTROL_S, METHOD_S = 5, 5, 5, 20
LEAST_CALLS = 3
A100 = "NVIDIA A100"
"""The name of every kind of A100 starts with this."""
_LEAST_S = (IDLE_S, REFERENCE_S, IDLE_S, CONTROL_S, IDLE_S, METHOD_S, IDLE_S)


class Window(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    seconds: Annotated[float, Meta(ge=1e-6, le=1e9)]
    joules: Annotated[float, Meta(ge=-1e15, le=1e15)]

    # An idle window has these.
    utilization_max: Count | None = None
    contexts: Count | msgspec.UnsetType | None = msgspec.UNSET

    # The reference is a matrix product, whose energy on an A100 is known.
    matmuls: Count = 0
    dim: Count = 0
    exact: bool | None = None

    # The control calls a method that does nothing. Only the entry's method has the two lists.
    calls: Count = 0
    ms: list[scoring.Milliseconds] = []
    correct: list[scoring.Correct] = []

    @property
    def watts(self) -> float:
        return self.joules / self.seconds


def malformed(windows: Sequence[Window]) -> str | None:
    """Why these can't be the windows of upstream's procedure, if they can't."""
    if tuple(window.name for window in windows) != NAMES:
        return f"the energy windows are not {', '.join(NAMES)}"
    for window, least_s in zip(windows, _LEAST_S, strict=True):
        if window.seconds < 0.99 * least_s:
            return f"the window {window.name!r} lasted {window.seconds:.3g} s, not {least_s} s"
    reference, control, method = windows[1::2]
    if not reference.matmuls or reference.dim != SENSOR_SIDE:
        return f"the reference window has no matrix products of side {SENSOR_SIDE}"
    if min(control.calls, method.calls) < LEAST_CALLS:
        return f"an energy window has fewer than {LEAST_CALLS} calls"
    if not method.calls == len(method.ms) == len(method.correct):
        return "the method's window lacks a time and a count for each of its calls"
    return None


def figures(windows: Sequence[Window], card: str, band_bp: int, timed_ms: float) -> dict[str, Any]:
    """The figures of a record's `energy`. `timed_ms` is the median of the timed MNIST calls."""
    reference, control, method = windows[1::2]
    idle_w = [(windows[n - 1].watts + windows[n + 1].watts) / 2 for n in (1, 3, 5)]
    reference_j, control_j, method_j = (
        window.joules - watts * window.seconds
        for window, watts in zip(windows[1::2], idle_w, strict=True)
    )
    teraops = 2 * reference.dim**3 * reference.matmuls / 1e12
    sensor = reference_j / teraops, teraops / reference.seconds
    bands = (A100_J_PER_TERAOP, A100_TERAOPS_PER_S) if card.startswith(A100) else None
    method_mj, control_mj = 1000 * method_j / method.calls, 1000 * control_j / control.calls
    problems = [*_faults_of_the_card(windows, sensor, bands), *_unlike(method, band_bp, timed_ms)]
    if method_mj <= control_mj:
        problems.append("a call of the method read no more energy than an empty call")
    return {
        "mj_per_call": None if problems else method_mj - control_mj,
        "problems": problems,
        "net_mj_before_control": method_mj,
        "control_mj_per_call": control_mj,
        "control_calls": control.calls,
        "gross_mj_per_call": 1000 * method.joules / method.calls,
        "idle_w": idle_w[-1],
        "active_w": method.watts,
        "calls": method.calls,
        "seconds": method.seconds,
        "ms_median": statistics.median(method.ms),
        "timed_mnist_ms_median": timed_ms,
        "correct": sum(method.correct),
        "total": ROWS * method.calls,
        "reference": {
            "j_per_tflop": sensor[0],
            "tflops_per_s": sensor[1],
            "exact": reference.exact,
            "band": bands,
        },
    }


def _faults_of_the_card(
    windows: Sequence[Window], sensor: Sequence[float], bands: Sequence[Sequence[int]] | None
) -> list[str]:
    idle = windows[::2]
    sound = not bands or all(low <= x <= high for x, (low, high) in zip(sensor, bands, strict=True))
    reading = f"{sensor[0]:.3g} J per 10¹² operations at {sensor[1]:.3g} TFLOP/s"
    found = {
        "the energy counter ran backwards": any(window.joules < 0 for window in windows),
        "the card got a matrix product wrong": not windows[1].exact,
        f"a matrix product read {reading}, which no sound A100 does": not sound,
        "the card was busy in an idle window": any(window.utilization_max for window in idle),
        "another process was on the card": any((window.contexts or 0) > 1 for window in idle),
    }
    return [problem for problem, applies in found.items() if applies]


def _unlike(method: Window, band_bp: int, timed_ms: float) -> list[str]:
    """How the calls in the window differ from the timed ones."""
    found, median_ms = [], statistics.median(method.ms)
    if (weakest := min(method.correct)) < (least := scoring.least_in_a_draw(band_bp)):
        found.append(f"a draw in the energy window had {weakest:,} correct, and needs {least:,}")
    least_ms, most_ms = scoring.even_range_ms(timed_ms)
    if not least_ms <= median_ms <= most_ms:
        found.append(
            f"a call took {median_ms:.3f} ms in the energy window, and {timed_ms:.3f} ms when timed"
        )
    return found
