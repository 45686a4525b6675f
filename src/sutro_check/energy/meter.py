"""Takes trials: when to read the counter, and for how long to run a graph between readings."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass

from sutro_check.energy.board import Board, Edge
from sutro_check.energy.checks import RESOLUTION
from sutro_check.energy.readings import TRIALS, Plan, Trial, Trials, Window

SETTLE_S = 3
_STANDARD = RESOLUTION["standard"]
WINDOW_S, LONGEST_WINDOW_S = _STANDARD.window_s, 120
REPORT_REPLAYS, REPORT_IDLE_S = 64, 3
_BATCH_S = 0.5
_HALF_A_STEP_S = 0.05
"""A quiet window's end is polled for as long as an active one's on average, so the costs cancel."""
_WINDOW_MARGIN, _BLUR_MARGIN = 1.1, 1.5
"""Windows are sized from what came before them, and must still meet their limits."""


@dataclass(frozen=True)
class Meter:
    """For a graph that has been warmed up."""

    board: Board
    replay: Callable[[int], float]
    """Replays the graph so many times, waits for it, and returns the seconds by CUDA events."""
    paused: Callable[[], contextlib.AbstractContextManager[None]]
    """Stops the graph's process. Its CUDA context, which draws some watts, stays open."""
    progress: Callable[[str, int, int], None]

    def trials(self, plan: Plan) -> Trials:
        return self._standard_trials() if plan == "standard" else self._report_trials()

    def trial(self, window_s: float = WINDOW_S, before: Window | None = None) -> Trial:
        """Under the standard plan. `before` is an idle window that has just closed."""
        before = before or self._idle(window_s)
        # Power lingers after a load. With the load already on, both edges are alike.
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
        """Returns how long a replay then takes, by the judge's clock."""
        now_s, replays = self.board.now_s, 1
        until_s = now_s() + SETTLE_S
        while True:
            start_s = now_s()
            self.replay(replays)
            replay_s = (now_s() - start_s) / replays
            if now_s() >= until_s:
                return replay_s
            replays = math.ceil(_BATCH_S / replay_s)

    def _around(self, before: Window, replays: int, idle_s: float) -> Trial:
        start = self.board.next_step()
        cuda_s = self.replay(replays)
        return Trial(before, self._close(start), self._idle(idle_s), replays, cuda_s)

    def _sham(self, before: Window, active_s: float, idle_s: float) -> Trial:
        """The process runs, as in any active window, but is asked for nothing."""
        self.progress("a sham trial", TRIALS, TRIALS + 1)
        return Trial(before, self._quiet(active_s), self._idle(idle_s), replays=0, cuda_s=0)

    def _idle(self, length_s: float) -> Window:
        with self.paused():
            return self._quiet(length_s)

    def _quiet(self, length_s: float) -> Window:
        self.board.wait(SETTLE_S)
        start = self.board.next_step()
        self.board.wait(length_s + _HALF_A_STEP_S)
        return self._close(start)

    def _close(self, start: Edge) -> Window:
        end = self.board.next_step()
        blur_s = (start.blur_s + end.blur_s) / 2
        return Window(start.mj, start.at_s, end.mj, end.at_s, blur_s, self.board.status())


def _window_for(first: Trial) -> float:
    """Longer for a faint task, unless even the longest could not resolve it."""
    least_s = WINDOW_S * first.blur_share / _STANDARD.blur_share
    if least_s > LONGEST_WINDOW_S or _BLUR_MARGIN * least_s <= WINDOW_S:
        return WINDOW_S
    return min(math.ceil(_BLUR_MARGIN * least_s), LONGEST_WINDOW_S)
