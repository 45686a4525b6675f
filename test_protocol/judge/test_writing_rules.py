"""What a contributor sees on adding a rule: the manual's example, and the usual mistakes."""

import re
import shutil

import pytest

from sutro_check.base import layout
from sutro_check.judge.gate import judge
from sutro_check.run.limits import Allowance
from sutro_check.testing.entries import faults, frozen, make_entry
from sutro_check.tracks import ENERGY

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def entry(tmp_path_factory):
    return frozen(make_entry(tmp_path_factory.mktemp("entry")))


@pytest.fixture
def gate_with(entry, tmp_path, monkeypatch):
    """Gates the entry on a copy of the suite, with more text at the end of one rule file."""
    for name in ("conftest.py", "pytest.ini", *ENERGY.stages):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(layout.suite_folder() / name, tmp_path / name)

    def gate(text):
        with (tmp_path / "test_protocol/rules/test_honesty.py").open("a") as file:
            file.write(f"\n{text}")
        monkeypatch.setattr(layout, "suite_folder", lambda: tmp_path)
        [judgement] = judge([entry], Allowance())
        return judgement.result

    return gate


def test_the_example_rule_runs_as_written(gate_with):
    manual = (layout.suite_folder() / "CONTRIBUTING.md").read_text("utf-8")
    result = gate_with(*re.findall(r"(?ms)^```python\n(.*?)^```", manual))
    assert result.verdict == "pass"
    passed = {rule.id: rule.message for rule in result.having("passed")}
    assert passed["order_of_training_rows_matters_little[reference]"].startswith("With the")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("import no_such_module", "No module named 'no_such_module'"),
        ("def test_new(implementation): pass", "test_new needs a docstring"),
        ("pytestmark = pytest.mark.slow\ndef test_new(): 'Says.'", "must take a fixture"),
    ],
    ids=["import", "no docstring", "no fixture"],
)
def test_a_rule_that_cannot_be_collected_is_named_in_an_incomplete_verdict(
    gate_with, text, message
):
    result = gate_with(text)
    assert result.verdict == "incomplete"
    assert message in faults(result)["suite_runs"]
