"""The judge's side of a call: sandboxed processes, on the card or on the stand-in for CUDA."""

import contextlib
import gc
import os
import re
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sutro_check import standin
from sutro_check.a100 import tasks
from sutro_check.a100.entry import A100Entry
from sutro_check.a100.scoring import Milliseconds
from sutro_check.base.arrays import Array
from sutro_check.data.whitened import DIMENSIONS, ROWS, TaskData
from sutro_check.energy.readings import Text
from sutro_check.errors import LearnerError, NotCheckedError, UnavailableError
from sutro_check.run import card
from sutro_check.run.cases import Progress
from sutro_check.run.emulation import Emulation
from sutro_check.run.limits import BUDGET_IN_TIME_LIMITS, Allowance, cores
from sutro_check.run.once import once
from sutro_check.run.worker.client import Job, Worker
from sutro_check.tiers import CLASSES
from sutro_check.tracks.a100 import ENTRY_FILE, TIER

_EMPTY_CALLS, _EMPTY_CALLS_KEPT = 16, 10
_OPEN_UPSTREAM = re.compile(r"Permission denied: '((/tmp|/var/tmp|/dev/shm)/[^']{0,200})'")
_SCORER = Path(__file__).with_name("mnist.py.txt")
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def now_s() -> float:
    return time.monotonic()


class Answer(NamedTuple):
    labels: Array
    events_ms: float
    judges_ms: float
    """Time by the judge's clock, from writing the draw until the labels were back."""


class Process:
    """One fresh process. Until `load` imports the entry, a call runs an empty function."""

    def __init__(self, job: Job, emulation: Emulation | None, timed: bool) -> None:
        self.job, self._emulation, self._loaded = job, emulation, False
        path, self.device, self.torch = self.ask(
            tasks.start, tuple[str, Text, Text], rows=ROWS, dimensions=DIMENSIONS, timed=timed
        )
        self._inputs = os.open(path, os.O_WRONLY)  # safe: the entry is not imported yet

    def close(self) -> None:
        os.close(self._inputs)

    def ask(self, worker_task: Callable[..., Any], returns: Any, **arguments: Any) -> Any:
        try:
            if self._emulation:
                return self._emulation.call(self.job, worker_task, returns, **arguments)
            return self.job.call(worker_task, returns, **arguments)
        except LearnerError as error:
            if not self._loaded:
                raise UnavailableError(f"before the entry was imported, {error}") from None
            if not (refused := _OPEN_UPSTREAM.search(str(error))):
                raise
            raise UnavailableError(
                f"the entry uses {refused[1]}, which upstream's sandbox allows and ours does not: "
                "use tempfile.gettempdir() instead, or add --no-sandbox"
            ) from None

    def load(self, entry: A100Entry) -> None:
        self._loaded = True
        self.ask(tasks.load, None, function=entry.function)

    def call(self, task: TaskData) -> Answer:
        began_s = now_s()
        os.pwritev(self._inputs, [array.data for array in task[:3]], 0)
        events_ms, labels = self.ask(tasks.call, tuple[Milliseconds, np.ndarray])
        judges_ms = 1000 * (now_s() - began_s)
        if labels.shape != (ROWS,):
            raise LearnerError("the entry changed the worker's reply")
        return Answer(labels, events_ms, judges_ms)

    def timed_call(self, task: TaskData) -> Answer:
        """Makes a call after collecting garbage in both processes, so that none is left to time."""
        self.ask(tasks.collect_garbage, None)
        gc.collect()
        return self.call(task)

    def overhead_ms(self) -> float:
        """The judge's time for an empty call, less its CUDA-event time. Call this before `load`."""
        task = blank()
        answers = [self.timed_call(task) for _ in range(_EMPTY_CALLS)][-_EMPTY_CALLS_KEPT:]
        return statistics.median(answer.judges_ms - answer.events_ms for answer in answers)


class Caller(contextlib.AbstractContextManager["Caller"]):
    """Starts processes for one entry."""

    def __init__(
        self,
        entry: A100Entry,
        allowance: Allowance,
        progress: Progress,
        hidden: Sequence[Path] = (),
        budget_s: float | None = None,
    ) -> None:
        self.entry, self.progress, self._allowance = entry, progress, allowance
        self._limits, tier = allowance.limits(TIER), TIER
        self.emulation: Emulation | None = None
        """None on a card."""
        if card.why_no_card():
            budget_s = budget_s or BUDGET_IN_TIME_LIMITS * self._limits.time_s
            self.emulation = Emulation(budget_s, f"{entry.function}()")
        else:  # one process runs at a time, and `draws=1` keeps the worker from capping its threads
            self._limits = replace(self._limits.on_card(), time_s=self._limits.time_s)
            tier = replace(TIER, draws=1)
        files = {ENTRY_FILE: entry.source, "mnist.py": _SCORER.read_bytes()}
        self.worker = Worker(files, tier, {}, allowance, hidden)
        self.worker.expect_torch(emulated=bool(self.emulation))

    def __exit__(self, *_: object) -> None:
        self.worker.close()

    @property
    def at_once(self) -> int:
        side_by_side = self.emulation and self.worker.side_by_side
        return (self._allowance.draws_at_once or cores()) if side_by_side else 1

    @contextlib.contextmanager
    def ready(self) -> Iterator[None]:
        """A context to make calls in. It locks the card, or raises why the entry can't run here."""
        if not self.emulation:
            with card.exclusive(self.progress):
                card.require_working(self._allowance)
                yield
        elif reason := standin.why_not():
            raise NotCheckedError(f"{card.why_no_card()}, and {reason}")
        else:
            yield

    def cold_process(self, title: str) -> contextlib.AbstractContextManager[Process]:
        """A process for a timed call. Like upstream's, it starts with an empty compile cache."""
        return self._process(title, "cold")

    def labels(
        self, title: str, warm_up: TaskData, task: TaskData, reseeded: bool = False
    ) -> Array:
        """What a fresh process answers for `task`, after a warm-up. Nothing is timed."""
        with self.warmed_up(title, warm_up) as process:
            if reseeded:
                process.ask(tasks.reseed, None)
            labels = process.call(task).labels
        if self.emulation:
            self.emulation.count_run()
        return labels

    @contextlib.contextmanager
    def warmed_up(self, title: str, warm_up: TaskData) -> Iterator[Process]:
        with self._process(title, card.compile_cache()) as process:
            process.load(self.entry)
            process.call(warm_up)
            yield process

    def each(
        self, what: str, work: Callable[[_Item], _Result], items: Sequence[_Item]
    ) -> Iterator[_Result]:
        """Yields `work(item)` for each item, in order, until one fails. Not for timed calls."""
        self._compile()
        self.progress(what, 0, len(items))
        pool = ThreadPoolExecutor(self.at_once)
        try:
            for done, result in enumerate(pool.map(work, items), 1):
                self.progress(what, done, len(items))
                yield result
        except KeyboardInterrupt:
            self.worker.close()
            raise
        finally:
            pool.shutdown(cancel_futures=True)

    @once
    def _compile(self) -> None:
        """Fill the compile cache by a call on noise, so that it can hold nothing of any draw."""
        if not self.worker.is_warm(card.compile_cache()):
            self.progress("compiling, by a call on noise", 0, 1)
            with (
                self._process("a call on noise", card.compile_cache(), warming=True) as process,
                contextlib.suppress(LearnerError),  # it need not cope with noise
            ):
                process.load(self.entry)
                process.call(_noise())

    @contextlib.contextmanager
    def _process(self, title: str, cache: str, warming: bool = False) -> Iterator[Process]:
        with (
            self.worker.job(title, self._limits, cache, warming) as job,
            contextlib.closing(Process(job, self.emulation, timed=cache == "cold")) as process,
        ):
            yield process


def blank() -> TaskData:
    rows, labels = np.zeros((ROWS, DIMENSIONS), np.float32), np.zeros(ROWS, np.int64)
    return TaskData(rows, labels, rows, labels)


def _noise() -> TaskData:
    generator = np.random.default_rng(0)
    train, test = generator.standard_normal((2, ROWS, DIMENSIONS), np.float32)
    labels = generator.integers(0, CLASSES, ROWS)
    return TaskData(train, labels, test, labels)
