"""The pytest hooks. They choose the entries, put the rules in order, and record each outcome.

A rule is a test in a `rules/` folder, and runs once for each entry. Every other test is the
suite's test of itself. conftest.py has the fixtures.
"""

import functools
import re
import sys
from collections.abc import Generator
from pathlib import Path

import pytest

from sutro_check import tracks
from sutro_check.base import layout
from sutro_check.errors import InputError, UnavailableError
from sutro_check.judge.outcomes import skip
from sutro_check.judge.result import Judgement, Result, Rule
from sutro_check.judge.session import Check, Entry, GateChannel
from sutro_check.run import card
from sutro_check.run.limits import Allowance
from sutro_check.submission.manifest import IMPLEMENTATIONS
from sutro_check.tracks.a100 import BANDS_BP

MARKERS = {"fast", "slow", "gpu"}
_MEASURING_RULE = "gpu_measurement_here_passes_its_checks[gpu]"


def for_implementations(on_the_cpu: pytest.MarkDecorator) -> pytest.MarkDecorator:
    """Run a rule on each implementation, marked `on_the_cpu` unless it will use a card."""
    for_gpu = on_the_cpu if card.why_no_card() else pytest.mark.gpu
    cases = [
        pytest.param(name, marks=for_gpu if name == "gpu" else on_the_cpu)
        for name in IMPLEMENTATIONS
    ]
    return pytest.mark.parametrize("implementation", cases, indirect=True)


each_implementation = for_implementations(pytest.mark.slow)


def require_card(allowance: Allowance) -> None:
    """Skip if there is no card. If there is one that does not work, the machine is at fault."""
    if reason := card.why_no_card():
        skip("not checked", reason)
    card.require_working(allowance)


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("sutro-check").addoption
    add("--submission", metavar="PATH", help="run only the rules, on this entry; write it with =")
    add("--seeds-from", metavar="VALUE", help="seed the fresh draws and the probes from VALUE")
    add("--time-limit", type=float, metavar="SECONDS", help="for one run of a learner")
    add("--memory-limit", type=float, metavar="GIB", help="for one run of a learner")
    add("--draws-at-once", type=int, metavar="N", help="default: one for each core")
    add("--no-sandbox", action="store_true", help="run learners without the kernel's isolation")
    add("--learner-packages", type=Path, metavar="DIR", help="importable by learners alone")
    add("--difficulty", type=int, choices=BANDS_BP, help="of an entry to the A100 track")
    add("--runs", type=int, metavar="N", help="of the A100 track; default 3 on a card, or else 1")
    add("--records", type=Path, metavar="DIR", help="where its timed runs are kept")
    add("--gate-fd", type=int, help="where `sutro-check gate` listens for progress and the result")


def pytest_configure(config: pytest.Config) -> None:
    if sys.flags.optimize:
        raise pytest.UsageError("the rules are assertions, which -O and PYTHONOPTIMIZE turn off")
    config.pluginmanager.register(Judge(config), "judge")


class Judge:
    """The hooks that need the session's state. Fixtures reach it as `judge`."""

    def __init__(self, config: pytest.Config) -> None:
        option = config.option
        self.chosen = option.submission is not None
        """Whether `--submission` names the entry. If not, the shipped entries are judged."""
        self.allowance = Allowance(
            time_s=option.time_limit,
            memory_gib=option.memory_limit,
            draws_at_once=option.draws_at_once,
            packages=option.learner_packages,
            sandbox=not option.no_sandbox,
        )
        self.entries = {entry.folder: entry for entry in _entries(option.submission)}
        self.gate = None if option.gate_fd is None else GateChannel(option.gate_fd)
        self._gpu_only = option.markexpr == "gpu"
        self._checks: dict[pytest.Item, Check] = {}
        self._complaint: str | None = None

    def progress(self, what: str, done: int, total: int) -> None:
        if self.gate:
            self.gate.progress(what, done, total)

    def require_sandbox(self, entry: Path, mechanisms: list[str]) -> None:
        """The gate runs a stranger's code only in a sandbox, unless it is told otherwise."""
        trusted = not self.gate or entry in layout.shipped_entries().values()
        if self.allowance.sandbox and not mechanisms and not trusted:
            raise UnavailableError(
                "this machine's kernel offers no sandbox, so the entry's code was not run. "
                "If you trust it, or can throw the machine away, add --no-sandbox"
            )

    # Collecting

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """Leave out the rules of other tracks, and under `--submission` the suite's own tests."""
        if collection_path.match(layout.RULE_FILES):
            return None if self._judged_by(collection_path) else True
        if not collection_path.match("test_*.py"):
            return None
        # The other files import packages of the `dev` extra, which a GPU host need not have.
        unwanted = self._gpu_only and not _mentions_the_gpu_marker(collection_path)
        return True if self.chosen or unwanted else None

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if metafunc.definition.path.match(layout.RULE_FILES):
            _require_well_formed(metafunc)
            folders = [entry.folder for entry in self._judged_by(metafunc.definition.path)]
            names = [folder.name for folder in folders]
            metafunc.parametrize("folder", folders, ids=names, indirect=True, scope="session")

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        for item in items:
            if len({marker.name for marker in item.iter_markers()} & MARKERS) != 1:
                raise pytest.UsageError(f"{item.nodeid} needs exactly one of fast, slow and gpu")
            is_gpu_test = item.get_closest_marker("gpu") and not item.path.match(layout.RULE_FILES)
            if is_gpu_test and not _mentions_the_gpu_marker(item.path):
                raise pytest.UsageError(
                    f"`pytest -m gpu` would miss {item.nodeid}: its file must use pytest.mark.gpu "
                    "or on_both by name"
                )
            if item.config.pluginmanager.has_plugin("xdist"):
                # Tests that share an entry's runs, or a file's fixtures, stay in one process.
                entry = self._entry_of(item)
                group = entry.folder.name if entry else item.path.stem
                item.add_marker(pytest.mark.xdist_group(group))
        yield  # pytest applies -m and -k here
        self._checks = {item: check for item in items if (check := self._as_check(item))}
        items.sort(key=self._position)
        for check in filter(None, map(self._checks.get, items)):
            check.entry.judgement.result.rules.append(check.rule)

    def _judged_by(self, rule_file: Path) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.stage_of(rule_file) is not None]

    def _entry_of(self, item: pytest.Item) -> Entry | None:
        """The entry that the test's `folder` parameter names, if it has one."""
        folder = getattr(getattr(item, "callspec", None), "params", {}).get("folder")
        return self.entries.get(folder) if isinstance(folder, Path) else None

    def _as_check(self, item: pytest.Item) -> Check | None:
        """None for a test of the suite itself."""
        if not (isinstance(item, pytest.Function) and item.path.match(layout.RULE_FILES)):
            return None
        if not (entry := self._entry_of(item)):
            return None  # the file was named on the command line, and is of another track
        params, name = item.callspec.params, item.originalname.removeprefix("test_")
        rule_id = f"{name}[{params['implementation']}]" if "implementation" in params else name
        area = item.path.parents[1].name.removeprefix("test_")
        rule = Rule(rule_id, "incomplete", "it did not run", area)
        return Check(entry, rule, item.function.__doc__.partition("\n")[0])

    def _position(self, item: pytest.Item) -> tuple[int, int]:
        """Rules run one entry at a time, so that its runs are shared, and then by stage.

        The suite's own tests come first. Those that use a card come last instead, as they open
        CUDA in this process, and that would spoil a rule's measurement.
        """
        if entry := self._entry_of(item):
            stage = entry.stage_of(item.path)
            last = len(entry.track.stages)  # for a test of the suite that uses the entry's runs
            return list(self.entries).index(entry.folder), last if stage is None else stage
        return len(self.entries) if item.get_closest_marker("gpu") else -1, 0

    # Running

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        if check := self._checks.get(item):
            # A rule's fixtures ask for the card, once they know that the entry has a `gpu`.
            with check.recording():
                yield
        else:
            if item.get_closest_marker("gpu"):
                try:
                    require_card(self.allowance)
                except UnavailableError as error:
                    pytest.fail(str(error), pytrace=False)
            yield

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        if check := self._checks.get(item):
            with check.recording():
                yield
            check.passed()
        else:
            yield

    # Finishing

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        # If a rule file can't be collected, the gate gets no judgement, and shows pytest's output.
        if self.gate and session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
            [entry] = self.entries.values()
            self.gate.finish(entry.judgement)
        if session.exitstatus == pytest.ExitCode.OK and not session.config.option.collectonly:
            self._complaint = self._why_not_a_success(session)
        if self._complaint:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _why_not_a_success(self, session: pytest.Session) -> str | None:
        """pytest exits with 0 when tests skip, and some skips must not look like a pass."""
        rules = [check.rule for check in self._checks.values()]
        # A rule can be blocked by one that would have failed, had it been selected.
        undecided = [r for kind in ("incomplete", "blocked") for r in rules if r.outcome == kind]
        if self.chosen and undecided:
            return f"{undecided[0].outcome}: {undecided[0].message}"
        # Under xdist, the process that reports has no items of its own.
        if not session.items or not all(item.get_closest_marker("gpu") for item in session.items):
            return None
        if card.why_no_card():
            return f"no GPU test could run: {card.why_no_card()}"
        return None if session.config.getoption("benchmark_only", False) else _why_no_energy(rules)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._complaint:
            terminalreporter.write_line(self._complaint, red=True)


def _why_no_energy(rules: list[Rule]) -> str | None:
    """None if an entry's energy was measured, or if no measurement was selected."""
    measuring = [rule for rule in rules if rule.id == _MEASURING_RULE]
    if not measuring or any(rule.outcome == "passed" for rule in measuring):
        return None
    applicable = [rule for rule in measuring if rule.outcome != "not applicable"]
    return f"no energy was measured: {(applicable or measuring)[0].message}"


def _require_well_formed(rule: pytest.Metafunc) -> None:
    name = rule.definition.nodeid
    if not rule.function.__doc__:
        pytest.fail(f"{name} needs a docstring: its first line is shown on a pass", pytrace=False)
    if "folder" not in rule.fixturenames:
        pytest.fail(f"{name} must take a fixture of the entry, such as `result`", pytrace=False)


@functools.cache
def _mentions_the_gpu_marker(test_file: Path) -> bool:
    return bool(re.search(r"mark\.gpu|\bon_both\b", test_file.read_text("utf-8")))


def _entries(chosen: str | None) -> list[Entry]:
    try:
        shipped = layout.shipped_entries().values()
        given = shipped if chosen is None else [tracks.locate(Path(chosen).expanduser())]
    except InputError as error:
        raise pytest.UsageError(str(error)) from None
    return [
        Entry(folder, track, Judgement(Result(folder.name, folder.name, track=track.name)))
        for folder in map(Path.resolve, given)
        if (track := tracks.track_of(folder))
    ]
