"""A rich progress bar behind the interface that pooch expects of one."""

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress


class DownloadBar:
    """Each update is drawn at once and no thread runs, so a cut download leaves nothing behind."""

    def __init__(self, name: str) -> None:
        self.total = 0  # pooch sets this from the response
        self._console = Console(stderr=True)
        self._progress = Progress("{task.description}", BarColumn(), DownloadColumn())
        self._task = self._progress.add_task(f"Downloading {name}")

    def update(self, size: int) -> None:
        self._progress.update(self._task, total=self.total, advance=size)
        if self._console.is_terminal:
            self._console.print(self._progress.get_renderable(), end="")
            self._console.file.write("\x1b[F")  # back up, to draw over this line

    def reset(self) -> None:
        self._progress.reset(self._task)

    def close(self) -> None:
        self._console.print(self._progress.get_renderable())
