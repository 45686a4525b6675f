"""Takes trials: when to read the counter, and for how long to run a graph between readings."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass

from sutro_check.energy.board import Board
from sutro_check.energy.checks import RESOLUTION
from sutro_check.energy.readings import TRIALS, Plan, Trial, Trials, Window

SETTLE_S = 3
LONGEST_WINDOW_S = 120
REPORT_REPLAYS, REPORT_IDLE_S = 64, 3
_MARGIN = 1.25
"""Windows are sized from estimates, and must still meet their limits."""
_STANDARD = RESOLUTION["standard"]
_SHORTEST_WINDOW_S = _MARGIN * _STANDARD.window_s
_DOUBLINGS = 24


@dataclass(frozen=True)
class Meter:
    board: Board
    replay: Callable[[int], float]
    """Replays the graph so many times, waits for it, and returns the seconds by CUDA events."""
    paused: Callable[[], contextlib.AbstractContextManager[None]]
    """Stops the graph's process. Its CUDA context, which draws some watts, stays open."""
    progress: Callable[[str, int, int], None]

    def trials(self, plan: Plan) -> Trials:
        return self._standard_trials() if plan == "standard" else self._report_trials()

    def short_trial(self) -> Trial:
        """For a load so heavy that the shortest windows resolve it."""
        return self._trial(self._replay_s(), _SHORTEST_WINDOW_S)

    def _standard_trials(self) -> Trials:
        """Windows grow until a step of the counter is a small enough share of the net energy."""
        replay_s, window_s, sizing = self._replay_s(), _SHORTEST_WINDOW_S, []
        least_s, aim = _STANDARD.window_s, _STANDARD.step_share / _MARGIN
        while True:
            self.progress(f"trials of {window_s:.0f} s", 0, TRIALS + 1)
            first = self._trial(replay_s, window_s)
            resolved = first.step_share < aim and first.active.seconds > least_s
            if resolved or max(window_s, replay_s) >= LONGEST_WINDOW_S:
                break
            sizing.append(first)
            replay_s = first.active.seconds / first.replays
            wanted_s = _MARGIN * first.active.seconds * first.step_share / aim
            window_s = min(max(wanted_s, _MARGIN * window_s), LONGEST_WINDOW_S)
        timed = [first]
        while len(timed) < TRIALS:
            self.progress(f"trials of {window_s:.0f} s", len(timed), TRIALS + 1)
            timed.append(self._trial(replay_s, window_s, timed[-1].idle_after))
        self.progress("a sham trial", TRIALS, TRIALS + 1)
        length_s = first.idle_before.seconds
        return Trials(sizing, timed, self._sham(timed[-1].idle_after, length_s, SETTLE_S))

    def _report_trials(self) -> Trials:
        """As in the H32 report: a trial has its own idle windows, and starts from rest."""
        timed = []
        for done in range(TRIALS):
            self.progress(f"trials of {REPORT_REPLAYS} replays", done, TRIALS + 1)
            timed.append(self._around(self._idle(REPORT_IDLE_S), REPORT_REPLAYS))
        self.progress("a sham trial", TRIALS, TRIALS + 1)
        sham = self._sham(self._idle(REPORT_IDLE_S), timed[0].active.seconds, settle_s=0)
        return Trials([], timed, sham)

    def _replay_s(self) -> float:
        """By the judge's clock. This is also the warm-up."""
        for replays in (1 << power for power in range(_DOUBLINGS)):
            start_s = self.board.now_s()
            self.replay(replays)
            if (elapsed_s := self.board.now_s() - start_s) > 0.5:
                break
        return elapsed_s / replays

    def _trial(self, replay_s: float, window_s: float, before: Window | None = None) -> Trial:
        """Idle windows are as long as the active one, or their steps would weigh more."""
        replays = math.ceil(window_s / replay_s)
        before = before or self._idle(replays * replay_s)
        # The counter lags. With the load already on, it lags alike at both edges.
        self.replay(math.ceil(SETTLE_S / replay_s))
        return self._around(before, replays)

    def _around(self, before: Window, replays: int) -> Trial:
        start = self.board.read()
        cuda_s = self.replay(replays)
        return Trial(before, self._close(start), self._idle(before.seconds), replays, cuda_s)

    def _sham(self, before: Window, length_s: float, settle_s: float) -> Trial:
        """The process runs, as in any active window, but is asked for nothing."""
        active = self._quiet(length_s, settle_s)
        return Trial(before, active, self._idle(before.seconds), replays=0, cuda_s=0)

    def _idle(self, length_s: float) -> Window:
        with self.paused():
            return self._quiet(length_s, SETTLE_S)

    def _quiet(self, length_s: float, settle_s: float) -> Window:
        self.board.wait(settle_s)
        start = self.board.read()
        self.board.wait(length_s)
        return self._close(start)

    def _close(self, start: tuple[int, float]) -> Window:
        return Window(*start, *self.board.read(), self.board.status())
