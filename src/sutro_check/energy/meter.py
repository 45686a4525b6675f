"""Measures energy over windows of time, and arranges a graph's windows into trials."""

import contextlib
import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from sutro_check.energy.checks import RESOLUTION
from sutro_check.energy.nvml import Telemetry
from sutro_check.energy.readings import TRIALS, Schedule, Trial, Trials, Window
from sutro_check.run.cases import Progress

SETTLE_S = 3
_STANDARD = RESOLUTION["standard"]
WINDOW_S, LONGEST_WINDOW_S = _STANDARD.window_s, 120
REPORT_REPLAYS, REPORT_IDLE_S = 64, 3
_BATCH_S = 0.5
_HALF_A_STEP_S = 0.05
"""Half the counter's update period, which is added to an idle window.

A window ends by polling for the next update, which takes power. An active window polls for half a
period on average, so this makes an idle one do the same.
"""
_WINDOW_MARGIN, _BLUR_MARGIN = 1.1, 1.5
"""Safety factors on a window's length, which is estimated from earlier readings."""

_Result = TypeVar("_Result")


def window(telemetry: Telemetry, work: Callable[[], _Result]) -> tuple[Window, _Result]:
    """Measures `work`, from an update of the energy counter to the first update after it ends."""
    start = telemetry.next_step()
    with telemetry.sampling() as samples_mw:
        result = work()
    end = telemetry.next_step()
    blur_s, sampled_mw = (start.blur_s + end.blur_s) / 2, round(statistics.fmean(samples_mw))
    edges = start.mj, start.at_s, end.mj, end.at_s
    return Window(*edges, blur_s, telemetry.status(), sampled_mw), result


def idle_window(telemetry: Telemetry, length_s: float) -> Window:
    """Let the card settle, and then take a window of no work. The caller stops its processes."""
    telemetry.wait(SETTLE_S)
    return window(telemetry, lambda: telemetry.wait(length_s + _HALF_A_STEP_S))[0]


@dataclass(frozen=True)
class Meter:
    """Takes trials of a graph that has been warmed up."""

    telemetry: Telemetry
    replay: Callable[[int], float]
    """Replays the graph so many times, waits for it, and returns the seconds by CUDA events."""
    paused: Callable[[], contextlib.AbstractContextManager[None]]
    """Stops the graph's process. Its CUDA context, which draws some watts, stays open."""
    progress: Progress

    def trials(self, schedule: Schedule) -> Trials:
        return self._standard_trials() if schedule == "standard" else self._report_trials()

    def trial(self, window_s: float = WINDOW_S, before: Window | None = None) -> Trial:
        """One standard trial. `before` is an idle window that has just closed."""
        before = before or self._idle(window_s)
        # The power lags the load. Starting the load first puts the same lag at both ends of the
        # window.
        replays = math.ceil(_WINDOW_MARGIN * window_s / self._settle_under_load())
        return self._around(before, replays, window_s)

    def _standard_trials(self) -> Trials:
        self.progress(f"trials of {WINDOW_S:g} s", 0, TRIALS + 1)
        first = self.trial()
        window_s = _window_for(first)
        sizing, timed = ([], [first]) if window_s == WINDOW_S else ([first], [])
        while len(timed) < TRIALS:
            self.progress(f"trials of {window_s:g} s", len(timed), TRIALS + 1)
            timed.append(self.trial(window_s, timed[-1].idle_after if timed else None))
        return Trials(sizing, timed, self._sham(timed[-1].idle_after, window_s, window_s))

    def _report_trials(self) -> Trials:
        """As in the H32 report: a trial has its own idle windows, and starts from rest."""
        timed = []
        for done in range(TRIALS):
            self.progress(f"trials of {REPORT_REPLAYS} replays", done, TRIALS + 1)
            timed.append(self._around(self._idle(REPORT_IDLE_S), REPORT_REPLAYS, REPORT_IDLE_S))
        last = timed[-1]
        return Trials([], timed, self._sham(last.idle_after, last.active.seconds, REPORT_IDLE_S))

    def _settle_under_load(self) -> float:
        """Replays the graph for `SETTLE_S`, and returns one replay's wall-clock seconds."""
        now_s, replays = self.telemetry.now_s, 1
        until_s = now_s() + SETTLE_S
        while True:
            start_s = now_s()
            self.replay(replays)
            replay_s = (now_s() - start_s) / replays
            if now_s() >= until_s:
                return replay_s
            replays = math.ceil(_BATCH_S / replay_s)

    def _around(self, before: Window, replays: int, idle_s: float) -> Trial:
        active, cuda_s = window(self.telemetry, lambda: self.replay(replays))
        return Trial(before, active, self._idle(idle_s), replays, cuda_s)

    def _sham(self, before: Window, active_s: float, idle_s: float) -> Trial:
        """A control trial of three idle windows, which differ only by drift and noise.

        The process is stopped in the middle one too: that alone moved one A100's counter by 1.5 W.
        """
        self.progress("a sham trial", TRIALS, TRIALS + 1)
        return Trial(before, self._idle(active_s), self._idle(idle_s), replays=0, cuda_s=0)

    def _idle(self, length_s: float) -> Window:
        with self.paused():
            return idle_window(self.telemetry, length_s)


def _window_for(first: Trial) -> float:
    """Lengthen the window for a low-power task, unless even the longest would be too short."""
    least_s = WINDOW_S * first.blur_share / _STANDARD.blur_share
    if least_s > LONGEST_WINDOW_S or _BLUR_MARGIN * least_s <= WINDOW_S:
        return WINDOW_S
    return min(math.ceil(_BLUR_MARGIN * least_s), LONGEST_WINDOW_S)
