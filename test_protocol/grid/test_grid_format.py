"""Program files: the forms that load, and the place and cause that a bad one is refused with."""

import copy
import gzip
import hashlib
import json
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sutro_check import gridmodel
from sutro_check.base.arrays import assert_same_bits
from sutro_check.errors import InputError
from sutro_check.gridmodel import api
from sutro_check.gridmodel.serial import outline, spatial_json
from sutro_check.gridmodel.serial.literal import LiteralRun
from sutro_check.gridmodel.serial.nodes import HEADER
from sutro_check.testing.grid_programs import corner_tape, listings

GONE = object()


def word(offset=0, **coefficients):
    return {"region": "a", "offset": offset, "coefficients": coefficients}


def loop(name, count, *body, start=0):
    return {"loop": name, "start": start, "count": count, "body": list(body)}


def echo():
    receive, send = {"op": "recv", "dst": word(i=1), "src": []}, {"op": "send", "src": [word(i=1)]}
    double = {"op": "add", "dst": word(i=1), "src": [word(i=1), word(i=1)]}
    regions = [{"name": "a", "words": 4}]
    return HEADER | {
        "regions": regions,
        "body": [loop("i", 4, receive, double, send)],
        "metadata": {},
    }


def changed(document, path, value):
    document = holder = copy.deepcopy(document)
    for key in path[:-1]:
        holder = holder[key]
    if value is GONE:
        del holder[path[-1]]
    else:
        holder[path[-1]] = value
    return document


def load(document):
    return gridmodel.loads(json.dumps(document).encode())


def upstreams_hash(document):
    text = json.dumps(document, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def refusal(content):
    with pytest.raises(InputError) as caught:
        gridmodel.loads(content if isinstance(content, bytes) else json.dumps(content).encode())
    assert str(caught.value).isprintable()
    return str(caught.value)


@pytest.mark.fast
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode("utf-8-sig")),
    ],
    ids=["pretty", "CRLF and BOM", "UTF-16", "gzip"],
)
def test_a_program_is_the_same_however_it_was_saved(save):
    program = gridmodel.loads(save(json.dumps(echo(), indent=2)))
    assert gridmodel.score(program).program_sha256 == upstreams_hash(echo())
    assert json.loads(gridmodel.dumps(program)) == echo()


@pytest.mark.fast
@pytest.mark.parametrize(
    ("path", "value"),
    [
        (["metadata"], {"rate": 1e-05, "big": 1e22, "nan": float("nan"), "é": [10**30, "\ud800"]}),
        (["metadata"], {"steps": [{"op": "send", "src": [{"region": "a"}]}, {"op": 1}]}),
        (["metadata"], None),
        (["metadata"], GONE),
        (["commentaire écrit"], "free"),
        (["regions"], [{"name": "a", "words": 4}, {"name": 'é😀\x7f\n"\\', "words": 1}]),
        (["regions"], [{"name": name, "words": 4 * (name == "a")} for name in "zay"]),
        (["body", 0, "start"], GONE),
        (["body", 0, "body", 0, "src"], GONE),
        (["body", 0, "body", 1, "dst"], {"region": "a"}),
        (
            ["body", 0, "body", 1],
            {"op": "cmp", "dst": word(), "src": [word()] * 2, "predicate": "lt"},
        ),
        (
            ["body", 0, "body", 1],
            loop("j", 2, {"op": "recv", "dst": word(-(10**25), j=1)}, start=10**25),
        ),
        (["body", 0, "body", 1], loop("j", 0, {"op": "send", "src": [word(10**25, j=-(10**25))]})),
        (["body", 0, "body", 1], loop("j", 10**25)),
        (["body"], []),
    ],
)
def test_unusual_but_legal_files_keep_their_hash_and_run(path, value):
    document = changed(echo(), path, value)
    program = load(document)
    score = gridmodel.score(program)
    assert score.program_sha256 == upstreams_hash(document)
    sent = gridmodel.executor(program)(corner_tape(score.input_tape_words))["labels"]
    assert len(sent) == score.output_tape_words == (4 if document["body"] else 0)


ADD = ["body", 0, "body", 1]


@pytest.mark.fast
@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["format"], "v3", "format: must be 'sutro-serial-spatial-affine-v4/1', not 'v3'"),
        (["regions"], GONE, "regions: this top-level key is missing"),
        (["regions", 0, "words"], 4.0, "regions[0].words: expected `int`, got `float`"),
        (["regions", 0, "words"], -1, "regions[0].words: a size can't be negative"),
        (["regions", 0, "words"], 0, "body[0].body[0].dst: reaches word 3 of 'a', which has 0"),
        (["regions", 0, "words"], 383_999_751, "regions[0].words: the regions outgrow the chip"),
        (["regions", 0, "size"], 1, "regions[0]: object contains unknown field `size`"),
        (["regions"], [{"name": "a", "words": 4}] * 2, "regions[1].name: 'a' is declared twice"),
        (["body"], {}, "body: expected `array`, got `object`"),
        (["body", 0, "count"], -1, "body[0].count: a count can't be negative"),
        (["body", 0, "count"], True, "body[0].count: expected `int`, got `bool`"),
        (["body", 0, "count"], 10**31, "body[0].count: a run would execute 2**60 instructions"),
        (["body", 0, "count"], 5, "body[0].body[0].dst: reaches word 4 of 'a', which has 4 words"),
        (["body", 0, "start"], -1, "body[0].body[0].dst: reaches word -1 of 'a'"),
        (["body", 0, "step\x1b"], 2, "body[0]: object contains unknown field `step\\x1b`"),
        (ADD, loop("i", 0), "body[0].body[1].loop: 'i' is already an enclosing loop's variable"),
        (
            ADD,
            loop("j", 0, {"op": "send", "src": [word(k=1)]}),
            "body[0].body[1].body[0].src[0]: 'k'",
        ),
        (ADD, 7, "body[0].body[1]: expected `object`, got `int`"),
        (ADD, {"op": "set", "dst": word()}, "body[0].body[1].imm: set needs a literal"),
        ([*ADD, "op"], "fma", "body[0].body[1].op: there is no instruction 'fma'"),
        ([*ADD, "op"], "select", "body[0].body[1].src: select takes 3 source(s), not 2"),
        ([*ADD, "op"], "send", "body[0].body[1].dst: send has no destination"),
        ([*ADD, "dst"], GONE, "body[0].body[1].dst: add needs a destination"),
        ([*ADD, "imm"], 2**32, "body[0].body[1].imm: expected `int` <= 4294967295"),
        ([*ADD, "predicate"], "eq", "body[0].body[1].predicate: only cmp has a predicate"),
        ([*ADD, "src", 1, "region"], "b", "body[0].body[1].src[1]: there is no region 'b'"),
        ([*ADD, "src", 1, "offset"], "0", "body[0].body[1].src[1].offset: expected `int`"),
        ([*ADD, "src", 1, "offset"], 2**64, "body[0].body[1].src[1]: reaches far outside"),
        ([*ADD, "src", 1], word(i=2**62), "body[0].body[1].src[1]: reaches far outside"),
        ([*ADD, "src", 1], word(i=0.5), "body[0].body[1].src[1].coefficients: expected `int`"),
        ([*ADD, "src", 1], word(2), "body[0].body[1].src[1]: reads word 2 of 'a' before anything"),
    ],
)
def test_an_error_names_its_place_and_its_cause(path, value, message):
    assert refusal(changed(echo(), path, value)).startswith(message)


@pytest.mark.fast
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a JSON file: Expecting value: line 1 column 1"),
        (b'{\n"a": 1,\n]', "line 3"),
        (b"\x93NUMPY\xff", "not a JSON file"),
        (b"[]", "a program is a JSON object"),
        (b"[" * 100_000, "nests too deeply"),
        (gzip.compress(b"{}" * 99)[:-9], "the gzip data is damaged"),
    ],
    ids=["empty", "cut", "binary", "array", "deep", "cut gzip"],
)
def test_what_is_no_program_is_refused_in_one_line(content, message):
    assert message in refusal(content)


@pytest.mark.fast
def test_loops_may_nest_64_deep_and_no_deeper():
    def nested(depth):
        node = {"op": "recv", "dst": word()}
        for level in range(depth):
            node = loop(f"i{level}", 1, node)
        return changed(echo(), ["body"], [node])

    assert load(nested(64)).instructions == 1
    assert refusal(nested(65)).endswith(".loop: loops nest more than 64 deep")


@pytest.mark.fast
@pytest.mark.parametrize(
    ("module", "limit", "value", "message"),
    [
        (api, "MAX_FILE_BYTES", 500, "larger than"),
        (outline, "MAX_NODES", 3, "has 4 instructions and loops, and the limit is 3"),
        (spatial_json, "MAX_VALUES", 20, "more than 20 JSON values"),
    ],
    ids=["bytes", "nodes", "values"],
)
def test_a_file_past_a_limit_is_refused_before_it_is_parsed(
    monkeypatch, module, limit, value, message
):
    monkeypatch.setattr(module, limit, value)
    assert message in refusal(gzip.compress(json.dumps(echo()).encode() + b"not JSON"))


def paths(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from paths(value[key], (*path, key))


def assert_refused_or_sound(listing, seed):
    """Whatever a damaged file loads as must run as the literal interpreter, which checks all."""
    generator, document = random.Random(seed), json.loads(spatial_json.canonical(listing))
    for _ in range(8):
        path = generator.choice(list(paths(document)))
        numbers = [-1, 0, 1, 2, 3, 2**32, -(2**63), 2**63, 2**64 + 1]
        others = [GONE, None, True, 1.0, "", "i", "r0", "send", "\ud800", [], {}, [[]], {"i": 1}]
        damaged = changed(document, path, generator.choice(generator.choice([numbers, others])))
        try:
            program = load(damaged)
        except InputError:
            continue
        score = gridmodel.score(program)
        assert score.program_sha256 == upstreams_hash(damaged)
        if all(scope.passes < 9_999 for scope in program.table.outline.scopes):
            tape = corner_tape(score.input_tape_words)
            assert_same_bits(
                gridmodel.executor(program)(tape), LiteralRun(program.listing, tape).outputs
            )


@pytest.mark.fast
@settings(max_examples=40)
@given(listings(), st.integers(0))
def test_a_damaged_file_is_refused_or_sound(listing, seed):
    assert_refused_or_sound(listing, seed)


@pytest.mark.slow
@settings(max_examples=300)
@given(listings(), st.integers(0))
def test_many_more_damaged_files_are_refused_or_sound(listing, seed):
    assert_refused_or_sound(listing, seed)


@pytest.mark.fast
@pytest.mark.parametrize(
    "tape", [np.zeros(3, "u4"), np.zeros(5, "u4"), np.zeros(4), np.zeros((4, 1), "u4")]
)
def test_a_tape_of_the_wrong_length_or_type_is_refused(tape):
    with pytest.raises(InputError, match="a flat tape of 4 uint32 words"):
        gridmodel.executor(load(echo()))(tape)


@pytest.mark.fast
def test_a_tape_follows_the_order_given():
    task = np.float32([[1, 2]]), np.array([3]), np.float32([[4, 5]])
    tape = gridmodel.tape(*task, order=("train_images", "test_images", "train_labels"))
    assert (tape[:4].view(np.float32).tolist(), tape[4]) == ([1, 2, 4, 5], 3)
    with pytest.raises(InputError, match="names each of train_images, train_labels, test_images"):
        gridmodel.tape(*task, order=("train_images", "train_images", "train_labels"))
