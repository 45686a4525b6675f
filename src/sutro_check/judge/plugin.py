"""The pytest hooks: options, markers, and each rule's outcome. conftest.py has the fixtures."""

import contextlib
import os
import socket
import sys
import threading
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, cast

import pytest

from sutro_check.base import layout, wire
from sutro_check.data.progress import DownloadBar
from sutro_check.errors import InputError, LearnerError, UnavailableError
from sutro_check.judge.result import Judgement, Outcome, Result, Rule, Tick
from sutro_check.run import card
from sutro_check.run.limits import Allowance
from sutro_check.submission.manifest import IMPLEMENTATIONS

MARKERS = {"fast", "slow", "gpu"}
_SKIPS: tuple[Outcome, ...] = ("not applicable", "not checked", "blocked", "incomplete")


def for_implementations(on_the_cpu: pytest.MarkDecorator) -> pytest.MarkDecorator:
    """Runs a rule on each implementation that an entry has, marked `on_the_cpu` or as `gpu`."""
    cases = [
        pytest.param(name, marks=pytest.mark.gpu if name == "gpu" else on_the_cpu)
        for name in IMPLEMENTATIONS
    ]
    return pytest.mark.parametrize("implementation", cases, indirect=True)


each_implementation = for_implementations(pytest.mark.slow)


def skip(outcome: Outcome, reason: str) -> NoReturn:
    """Leave a rule undecided. A skip made any other way counts as "incomplete"."""
    pytest.skip(f"{outcome}: {reason}")


def require_card() -> None:
    if reason := card.why_no_card():
        skip("not checked", reason)


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("sutro-check").addoption
    add("--submission", metavar="PATH", help="run only the rules, on this entry; write it with =")
    add("--seeds-from", metavar="VALUE", help="also judge accuracy on seeds derived from VALUE")
    add("--time-limit", type=float, metavar="SECONDS", help="for one run of a learner")
    add("--memory-limit", type=float, metavar="GIB", help="for one run of a learner")
    add("--draws-at-once", type=int, metavar="N", help="default: one for each core")
    add("--learner-packages", type=Path, metavar="DIR", help="importable by learners alone")
    add("--gate-fd", type=int, help="where `sutro-check gate` listens for progress and the result")


def pytest_configure(config: pytest.Config) -> None:
    if sys.flags.optimize:
        raise pytest.UsageError("the rules are assertions, which -O and PYTHONOPTIMIZE turn off")
    config.pluginmanager.register(Judge(config), "judge")


@dataclass(frozen=True)
class _Check:
    """One rule, as it applies to one entry."""

    folder: Path
    stage: int
    sentence: str
    rule: Rule


def _as_check(item: pytest.Item) -> _Check | None:
    """None for a test of the suite itself."""
    if not (isinstance(item, pytest.Function) and item.path.match(layout.RULE_FILES)):
        return None
    params, name = item.callspec.params, item.originalname.removeprefix("test_")
    rule_id = f"{name}[{params['implementation']}]" if "implementation" in params else name
    return _Check(
        cast(Path, params["folder"]),
        item.module.STAGE,
        item.function.__doc__.partition("\n")[0],
        Rule(rule_id, "incomplete", "it did not run"),
    )


class Judge:
    """One pytest session's entries, and what its rules have found."""

    def __init__(self, config: pytest.Config) -> None:
        option = config.option
        self.chosen = option.submission is not None
        self.allowance = Allowance(
            option.time_limit, option.memory_limit, option.draws_at_once, option.learner_packages
        )
        try:
            chosen = [layout.locate(Path(option.submission).expanduser())] if self.chosen else []
        except InputError as error:
            raise pytest.UsageError(str(error)) from None
        folders = [folder.resolve() for folder in chosen or layout.shipped_entries().values()]
        self.judgements = {path: Judgement(Result(path.name, path.name)) for path in folders}
        self._checks: dict[pytest.Item, _Check] = {}
        self._first_to_report: dict[tuple[Path, str], str] = {}
        self._complaint: str | None = None
        self._gate = None if option.gate_fd is None else socket.socket(fileno=option.gate_fd)
        if self._gate:
            DownloadBar.relay = self.progress
            threading.Thread(target=_exit_with_the_gate, daemon=True).start()

    def progress(self, what: str, done: int, total: int) -> None:
        if self._gate:
            wire.send(self._gate, Tick(what, done, total))

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        other = collection_path.is_file() and not collection_path.match(layout.RULE_FILES)
        return True if self.chosen and other else None

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if metafunc.definition.path.match(layout.RULE_FILES):
            folders = list(self.judgements)
            names = [folder.name for folder in folders]
            metafunc.parametrize("folder", folders, ids=names, indirect=True, scope="session")

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        for item in items:
            if len({marker.name for marker in item.iter_markers()} & MARKERS) != 1:
                raise pytest.UsageError(f"{item.nodeid} needs exactly one of fast, slow and gpu")
        yield
        items.sort(key=self._position)
        self._checks = {item: check for item in items if (check := _as_check(item))}
        for check in self._checks.values():
            self.judgements[check.folder].result.rules.append(check.rule)

    def _position(self, item: pytest.Item) -> tuple[int, int]:
        """One entry at a time, so that its runs are shared; and causes before their effects."""
        if check := _as_check(item):
            return list(self.judgements).index(check.folder), check.stage
        # Other GPU tests open CUDA in this process, which would spoil a rule's measurement.
        return len(self.judgements) if item.get_closest_marker("gpu") else -1, 0

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        if check := self._checks.get(item):
            # Its fixtures ask for a card, once they know that the entry has a `gpu` function.
            with self._deciding(check):
                yield
        else:
            if item.get_closest_marker("gpu"):
                require_card()
            yield

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        if check := self._checks.get(item):
            with self._deciding(check):
                yield
            check.rule.outcome, check.rule.message = "passed", check.sentence
        else:
            yield

    @contextlib.contextmanager
    def _deciding(self, check: _Check) -> Iterator[None]:
        """Turn whatever a rule raises into its outcome, and a message without our traceback."""
        rule = check.rule
        try:
            yield
            return
        except AssertionError as error:
            rule.outcome, rule.message = "failed", str(error).partition("\nassert ")[0]
        except (InputError, LearnerError) as error:
            rule.outcome, rule.message = "failed", str(error)
        except UnavailableError as error:
            rule.outcome, rule.message = "incomplete", str(error)
        except pytest.skip.Exception as skipped:
            rule.outcome, rule.message = _why_skipped(str(skipped))
            raise
        except Exception as error:
            rule.message = f"the suite itself failed, which is a bug in it: {error!r}"
            raise
        first = self._first_to_report.setdefault((check.folder, rule.message), rule.id)
        if first != rule.id:
            rule.outcome, rule.message = "blocked", f"see {first}"
        if rule.outcome == "failed":
            pytest.fail(rule.message, pytrace=False)
        skip(rule.outcome, rule.message)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._gate:
            wire.send(self._gate, *self.judgements.values())
        if session.exitstatus != pytest.ExitCode.OK or session.config.option.collectonly:
            return
        # pytest exits with 0 when everything skips.
        if all(item.get_closest_marker("gpu") for item in session.items) and card.why_no_card():
            self._complaint = f"no GPU test could run: {card.why_no_card()}"
        for check in self._checks.values():
            if self.chosen and check.rule.outcome == "incomplete":
                self._complaint = f"incomplete: {check.rule.message}"
        if self._complaint:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._complaint:
            terminalreporter.write_line(self._complaint, red=True)


def _why_skipped(message: str) -> tuple[Outcome, str]:
    """The arguments of the call to `skip`."""
    for outcome in _SKIPS:
        if message.startswith(f"{outcome}: "):
            return outcome, message.removeprefix(f"{outcome}: ")
    return "incomplete", message


def _exit_with_the_gate() -> None:
    """The gate holds the other end of stdin. Once this process is gone, so are the learners."""
    os.read(0, 1)
    os._exit(pytest.ExitCode.INTERRUPTED)
