"""A download's progress, behind the interface that pooch expects of a progress bar."""

from collections.abc import Callable
from typing import ClassVar


class DownloadBar:
    """A progress bar with no thread of its own, so an interrupted download leaves none running."""

    relay: ClassVar[Callable[[str, int, int], None] | None] = None
    """If set, it is called with the title, the bytes done and the total, and nothing is drawn.

    A process whose stderr nobody sees sets it.
    """

    def __init__(self, name: str) -> None:
        self.total = 0  # pooch sets this from the response
        self._title, self._done = f"Downloading {name}", 0

    def update(self, size: int) -> None:
        before, self._done = self._done, self._done + size
        if before >> 17 != self._done >> 17:  # pooch reports every kilobyte
            self._draw(last=False)

    def reset(self) -> None:
        self._done = 0

    def close(self) -> None:
        self._draw(last=True)

    def _draw(self, last: bool) -> None:
        from rich.console import Console
        from rich.progress_bar import ProgressBar

        console = Console(stderr=True, highlight=False)
        if DownloadBar.relay:
            DownloadBar.relay(self._title, self._done, self.total)
        elif last or console.is_terminal:
            console.print(f"{self._title} ", ProgressBar(self.total, self._done, width=20), end="")
            console.file.write("\n" if last else "\r")
