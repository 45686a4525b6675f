"""Progress on stderr: live bars in a terminal, and a line for each stage in a log."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TaskID, TextColumn

from sutro_check.base import layout
from sutro_check.judge.result import Tick
from sutro_check.run.limits import Allowance
from sutro_check.run.runner import Runner
from sutro_check.submission.folder import Submission, load
from sutro_check.views import terminal
from sutro_check.views.text import printable


class Bars:
    def __init__(self, progress: Progress, names: Sequence[str]) -> None:
        self._progress, self._names = progress, names
        self._tasks: dict[int, TaskID] = {}
        self._stages: dict[int, str] = {}

    def update(self, index: int, tick: Tick | None) -> None:
        """None takes the entry's bar away."""
        if tick is None:
            if index in self._tasks:
                self._progress.remove_task(self._tasks.pop(index))
            return
        stage = printable(f"[{self._names[index]}] {tick.what}")
        if index not in self._tasks:
            self._tasks[index] = self._progress.add_task(stage)
        self._progress.reset(
            self._tasks[index], description=stage, total=tick.total, completed=tick.done
        )
        if self._progress.disable and self._stages.get(index) != stage:
            self._progress.console.print(stage)
        self._stages[index] = stage


@contextlib.contextmanager
def bars(folders: Sequence[Path]) -> Iterator[Bars]:
    out = terminal.console(stderr=True)
    text = TextColumn("{task.description}", markup=False)
    columns = (SpinnerColumn(), text, BarColumn(20), MofNCompleteColumn())
    with Progress(*columns, console=out, transient=True, disable=not out.is_terminal) as progress:
        yield Bars(progress, [folder.resolve().name for folder in folders])


@contextlib.contextmanager
def running(
    folder: Path, time_limit: float | None, memory_limit: float | None, sandbox: bool = True
) -> Iterator[Runner]:
    """A runner for the entry that a user named, with its progress shown."""
    allowance = Allowance(time_limit, memory_limit, sandbox=sandbox)
    with runner_for(load(layout.locate(folder)), allowance) as runner:
        yield runner


@contextlib.contextmanager
def runner_for(submission: Submission, allowance: Allowance) -> Iterator[Runner]:
    with bars([submission.folder]) as shown:

        def progress(what: str, done: int, total: int) -> None:
            shown.update(0, Tick(what, done, total))

        with Runner(submission, allowance, progress) as runner:
            yield runner
