"""Errors, the energy profile and differences speak of the author's file and line."""

import inspect
import json
from dataclasses import replace

import pytest
from hypothesis import given, settings

from sutro_check import gridmodel
from sutro_check.errors import InputError
from sutro_check.gridmodel import Builder
from sutro_check.gridmodel.serial import nodes
from sutro_check.gridmodel.serial.nodes import Instruction
from sutro_check.gridmodel.serial.program import SerialProgram
from sutro_check.gridmodel.serial.spatial_json import LINES_KEY
from sutro_check.testing.grid_programs import listings, unrolled

pytestmark = pytest.mark.fast


def line_above():
    return f"test_source_lines.py:{inspect.currentframe().f_back.f_lineno - 1}"


def squares():
    p = Builder()
    x, unread = p.region("x", 3), p.region("unread")
    p.set(unread, 0.0)
    for word in p.each(x):
        p.send(p.mul(word, p.recv(word), word))
        line = line_above()
    return p.build(), line


def test_an_unwritten_read_and_a_bad_index_name_the_line_and_the_region():
    p = Builder()
    x = p.region("x", 3)
    with pytest.raises(InputError) as caught:
        p.recv(x[3])
    assert str(caught.value) == f"{line_above()}: index 3 is outside axis 0 of x (3,)"
    p.send(x[2])
    with pytest.raises(InputError, match=f"^{line_above()}: reads word 2 of 'x' before"):
        p.build()


def test_lines_survive_tuning_and_a_file_and_stay_out_of_the_hash():
    built, line = squares()
    program = gridmodel.tune(built)
    content = gridmodel.dumps(program, lines=True)
    assert b"/test_source_lines" not in content
    score = gridmodel.score(gridmodel.loads(content))
    assert score.energy_fj_by["source line"][line] == 5 * 2 * (32 + 33 + 33)
    assert f"3 passes from {line}" in score.energy_fj_by["top-level loop"]
    assert score.program_sha256 == gridmodel.loads(gridmodel.dumps(program)).score().program_sha256
    assert gridmodel.dropped_regions(gridmodel.tune(gridmodel.loads(content))) == ["unread"]


def test_a_tool_may_credit_its_instructions_to_another_line():
    p = Builder()
    with p.at("learner.py:97"):
        p.send(1.0)
    assert p.build().listing.lines == ("learner.py:97",) * 2


@pytest.mark.parametrize(
    "lines", [7, {"names": [], "numbers": [0] * 4}, {"names": ["a.py:1"], "numbers": [0]}]
)
def test_damaged_lines_are_refused(lines):
    document = json.loads(gridmodel.dumps(squares()[0])) | {LINES_KEY: lines}
    with pytest.raises(InputError, match="lines"):
        gridmodel.loads(json.dumps(document).encode())


@settings(max_examples=60)
@given(listings())
def test_a_words_last_writer_is_the_one_that_a_run_meets_last(listing):
    written = [node for node in nodes.walk(listing.body) if isinstance(node, Instruction)]
    lines = {id(node): f"a.py:{number}" for number, node in enumerate(written)}
    writers, sent = {}, 0
    for node, values in unrolled(listing.body, {}):
        if node.dst:
            moved = sum(by * values[name] for name, by in (node.dst.coefficients or {}).items())
            writers[node.dst.region, (node.dst.offset or 0) + moved] = lines[id(node)]
        else:
            writers["labels", sent], sent = lines[id(node)], sent + 1
    program = SerialProgram(replace(listing, lines=tuple(lines.values())))
    for place in (*writers, ("labels", sent), ("gap", 0), ("r0", 9), ("r0", -1)):
        assert gridmodel.last_writer(program, *place) == writers.get(place), place
