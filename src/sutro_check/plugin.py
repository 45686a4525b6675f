"""The pytest hooks: options, markers, and each rule's outcome. conftest.py has the fixtures."""

import os
import socket
import sys
import threading
from collections.abc import Generator
from pathlib import Path
from typing import Any, NoReturn

import pytest

from sutro_check import card, layout, wire
from sutro_check.data.progress import DownloadBar
from sutro_check.errors import InputError, LearnerError, UnavailableError
from sutro_check.limits import Allowance
from sutro_check.result import Judgement, Outcome, Result, Rule, Tick

MARKERS = {"fast", "slow", "gpu"}
_SKIPS: tuple[Outcome, ...] = ("not applicable", "not checked", "blocked", "incomplete")

each_implementation = pytest.mark.parametrize(
    "implementation",
    [
        pytest.param("reference", marks=pytest.mark.slow),
        pytest.param("grid", marks=pytest.mark.slow),
        pytest.param("gpu", marks=pytest.mark.gpu),
    ],
    indirect=True,
)
"""Runs a rule on each implementation that an entry has."""


def skip(outcome: Outcome, reason: str) -> NoReturn:
    """Leave a rule undecided. A skip made any other way counts as "incomplete"."""
    pytest.skip(f"{outcome}: {reason}")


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
        self._rules: dict[pytest.Item, Rule] = {}
        self._first_to_report: dict[tuple[Path, str], str] = {}
        self._complaint: str | None = None
        self._gate = None if option.gate_fd is None else socket.socket(fileno=option.gate_fd)
        if self._gate:
            DownloadBar.relay = self.progress
            threading.Thread(target=_exit_with, args=[self._gate], daemon=True).start()

    def progress(self, what: str, done: int, total: int) -> None:
        if self._gate:
            wire.send(self._gate, Tick(what, done, total))

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        other = collection_path.is_file() and not collection_path.match(layout.RULE_FILES)
        return True if self.chosen and other else None

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if "folder" in metafunc.fixturenames and metafunc.definition.path.match(layout.RULE_FILES):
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
        for item in items:
            if folder := _parameter(item, "folder"):
                self._rules[item] = rule = Rule(_rule_id(item), "incomplete", "it did not run")
                self.judgements[folder].result.rules.append(rule)

    def _position(self, item: pytest.Item) -> tuple[int, int]:
        """One entry at a time, so that its runs are shared; and causes before their effects."""
        if not (folder := _parameter(item, "folder")):
            # Other GPU tests open CUDA in this process, which would spoil a rule's measurement.
            return len(self.judgements) if item.get_closest_marker("gpu") else -1, 0
        return list(self.judgements).index(folder), getattr(item, "module").STAGE  # noqa: B009

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        # A rule first finds out whether the entry has a `gpu` function at all.
        if item not in self._rules and item.get_closest_marker("gpu"):
            require_card()
        yield from self._deciding(item)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        yield from self._deciding(item)
        if rule := self._rules.get(item):
            rule.outcome, rule.message = "passed", getattr(item, "function").__doc__.split("\n")[0]  # noqa: B009

    def _deciding(self, item: pytest.Item) -> Generator[None]:
        """Turn whatever a rule raises into its outcome, and a message without our traceback."""
        if (rule := self._rules.get(item)) is None:
            yield
            return
        try:
            yield
            return
        except AssertionError as error:
            rule.outcome, rule.message = "failed", str(error).partition("\nassert ")[0]
        except (InputError, LearnerError, UnavailableError) as error:
            rule.outcome = "incomplete" if isinstance(error, UnavailableError) else "failed"
            rule.message = str(error)
        except pytest.skip.Exception as skipped:
            kind, _, reason = str(skipped).partition(": ")
            known = [outcome for outcome in _SKIPS if outcome == kind]
            rule.outcome, rule.message = (
                (known[0], reason) if known else ("incomplete", str(skipped))
            )
            raise
        except Exception as error:
            rule.message = f"the suite itself failed, which is a bug in it: {error!r}"
            raise
        fault = (_parameter(item, "folder"), rule.message)
        if (first := self._first_to_report.setdefault(fault, rule.id)) != rule.id:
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
        for rule in self._rules.values():
            if self.chosen and rule.outcome == "incomplete":
                self._complaint = f"incomplete: {rule.message}"
        if self._complaint:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._complaint:
            terminalreporter.write_line(self._complaint, red=True)


def require_card() -> None:
    if reason := card.why_no_card():
        skip("not checked", reason)


def _parameter(item: pytest.Item, name: str) -> Any:
    is_rule = item.path.match(layout.RULE_FILES) and hasattr(item, "callspec")
    return getattr(item, "callspec").params.get(name) if is_rule else None  # noqa: B009


def _rule_id(item: pytest.Item) -> str:
    name = item.name.partition("[")[0].removeprefix("test_")
    implementation = _parameter(item, "implementation")
    return f"{name}[{implementation}]" if implementation else name


def _exit_with(gate: socket.socket) -> None:
    """If the gate is killed, so is this process, and the worker then ends the learners."""
    try:
        gate.recv(1)
    finally:
        os._exit(pytest.ExitCode.INTERRUPTED)
