"""Upstream's verdict on a run, and its score. Each check returns what is wrong, in words."""

import statistics
from collections.abc import Sequence
from typing import Annotated, Literal, TypeAlias

import msgspec

from sutro_check.base.accuracy import Accuracy
from sutro_check.data.whitened import ROWS

MNIST_CALLS, HOLDOUT_CALLS = 11, 4
DRAW_SLACK_BP, HOLDOUT_BAND_BP = 150, 8_500
CALL_LIMIT_MS = 60_000

# Stored records are untrusted. These bounds keep all arithmetic on them finite.
Milliseconds: TypeAlias = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
Correct: TypeAlias = Annotated[int, msgspec.Meta(ge=0, le=ROWS)]


class TimedCall(msgspec.Struct, frozen=True):
    """One timed call, with the names that upstream's records use."""

    dataset: Literal["mnist", "fashion", "kmnist"]
    ms: Milliseconds
    """The call's time by CUDA events in the worker."""
    parent_ms: Milliseconds
    """The call's time by the judge's clock, from writing the draw to having the labels."""
    correct: Correct
    total: Literal[10_000]
    overhead_ms: Annotated[float, msgspec.Meta(ge=-1e9, le=1e9)]
    """What the judge's clock adds to the events' time for a method that does nothing."""

    @property
    def wall_ms(self) -> float:
        return self.parent_ms - self.overhead_ms

    @property
    def gap_ms(self) -> float:
        """Time that the judge saw, and the events did not."""
        return self.wall_ms - self.ms


Calls: TypeAlias = Sequence[TimedCall]


def least_correct(total: int, band_bp: int) -> int:
    return total - total * band_bp // 10_000


def least_in_a_draw(band_bp: int) -> int:
    return least_correct(ROWS, band_bp + DRAW_SLACK_BP)


def on_mnist(calls: Calls) -> list[TimedCall]:
    return [call for call in calls if call.dataset == "mnist"]


def on_the_holdout(calls: Calls) -> list[TimedCall]:
    return [call for call in calls if call.dataset != "mnist"]


def accuracy(calls: Calls) -> Accuracy | None:
    return Accuracy.of([call.correct for call in calls], ROWS) if calls else None


def problems(calls: Calls, band_bp: int) -> list[str]:
    """Why a complete run is disqualified. Empty if it passes."""
    return [
        *slow_calls(calls),
        *clock_gaps(calls),
        *low_total(calls, band_bp),
        *weak_draws(calls, band_bp),
        *low_holdout(calls),
        *uneven_times(calls),
    ]


def low_total(calls: Calls, band_bp: int) -> list[str]:
    return _shortfall("MNIST", on_mnist(calls), band_bp)


def low_holdout(calls: Calls) -> list[str]:
    return _shortfall("the hold-out", on_the_holdout(calls), HOLDOUT_BAND_BP)


def weak_draws(calls: Calls, band_bp: int) -> list[str]:
    least = least_in_a_draw(band_bp)
    weak = [call.correct for call in on_mnist(calls) if call.correct < least]
    if not weak:
        return []
    return [
        f"each MNIST draw needs {least:,} correct, and {len(weak)} of {len(on_mnist(calls))} had "
        f"fewer, down to {min(weak):,}"
    ]


def slow_calls(calls: Calls) -> list[str]:
    return [
        f"call {number} took {call.ms:,.0f} ms, and the limit is {CALL_LIMIT_MS:,} ms"
        for number, call in enumerate(calls, 1)
        if call.ms > CALL_LIMIT_MS
    ]


def clock_gaps(calls: Calls) -> list[str]:
    """Checks that the CUDA events agree with the judge's clock.

    They disagree if work runs on another stream, or after the function returns.
    """
    found = [
        f"call {number} took {call.ms:.3f} ms by its CUDA events, and {call.wall_ms:.3f} ms by the "
        "judge's clock"
        for number, call in enumerate(calls, 1)
        if call.gap_ms > 50 + call.ms / 2 or call.ms > call.parent_ms + 1
    ]
    for name, group in _by_set(calls).items():
        kept = sorted(group, key=lambda call: call.gap_ms)[: -max(1, len(group) // 5)]
        events_ms, wall_ms = _means_ms(kept)
        if wall_ms - events_ms > 3 + 0.15 * events_ms:
            found.append(
                f"the {name} calls took a mean of {events_ms:.3f} ms by their CUDA events, and "
                f"{wall_ms:.3f} ms by the judge's clock"
            )
    return found


def uneven_times(calls: Calls) -> list[str]:
    found = []
    for name, group in _by_set(calls).items():
        times_ms = [call.ms for call in group]
        median_ms = statistics.median(times_ms)
        least_ms, most_ms = even_range_ms(median_ms)
        if min(times_ms) < least_ms or max(times_ms) > most_ms:
            found.append(
                f"the {name} calls took {min(times_ms):.3f} to {max(times_ms):.3f} ms, and a "
                f"median of {median_ms:.3f} ms allows {max(least_ms, 0):.3f} to {most_ms:.3f}"
            )
    return found


def even_range_ms(median_ms: float) -> tuple[float, float]:
    """The least and the most time that a call may take, given the median call's."""
    return median_ms / 2 - 2, 2 * median_ms + 2


def score_ms(calls: Calls) -> float:
    """The run's score: the mean time of a call on MNIST or on the hold-out, whichever is slower."""
    return max(_time_ms(group) for group in _by_set(calls).values())


def median_mnist_ms(calls: Calls) -> float:
    return statistics.median(call.ms for call in on_mnist(calls))


def summary(calls: Calls) -> str:
    return "; ".join(
        f"{name} {accuracy(group)}, {_time_ms(group):.3f} ms a call"
        for name, group in _by_set(calls).items()
    )


def _time_ms(group: Calls) -> float:
    """The mean time by CUDA events, or by the judge's clock less a small slack, if that is more."""
    events_ms, wall_ms = _means_ms(group)
    return max(events_ms, wall_ms - 0.1 - 0.005 * events_ms)


def _means_ms(group: Calls) -> tuple[float, float]:
    return statistics.fmean(c.ms for c in group), statistics.fmean(c.wall_ms for c in group)


def _by_set(calls: Calls) -> dict[str, list[TimedCall]]:
    groups = {"MNIST": on_mnist(calls), "hold-out": on_the_holdout(calls)}
    return {name: group for name, group in groups.items() if group}


def _shortfall(name: str, group: Calls, band_bp: int) -> list[str]:
    found = accuracy(group)
    if found is None or found.correct >= (least := least_correct(found.total, band_bp)):
        return []
    return [f"on {name} it got {found} and needs {least:,}: {least - found.correct:,} short"]
