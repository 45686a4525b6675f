"""`program.parallel.npz`, the commands that take it, and the builder's messages."""

import contextlib
import io
import json
import random
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from sutro_check import gridmodel
from sutro_check.base.arrays import assert_same_bits
from sutro_check.cli import grid
from sutro_check.errors import InputError
from sutro_check.gridmodel.machine import OPCODES
from sutro_check.gridmodel.parallel.builder import ParallelBuilder, Words
from sutro_check.gridmodel.parallel.collectives import gather_sum
from sutro_check.gridmodel.parallel.listing import OP_NAMES
from sutro_check.testing.parallel_programs import crowded


@pytest.fixture(scope="module")
def sample():
    return crowded(3)


def repacked(program, changes, compression=zipfile.ZIP_STORED):
    """The program's file with some members replaced, or for None removed."""
    with zipfile.ZipFile(io.BytesIO(program.dumps())) as archive:
        members = {name: archive.read(name) for name in archive.namelist()} | changes
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", compression) as archive:
        for name, body in members.items():
            if body is not None:
                archive.writestr(name, body)
    return content.getvalue()


def npy(array):
    content = io.BytesIO()
    np.save(content, array)
    return content.getvalue()


def bare_npy(shape, dtype="|u1"):
    content = io.BytesIO()
    fields = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(content, fields)
    return content.getvalue()


def header(**changes):
    fields = {
        "format": "sutro-parallel-spatial-v4/1",
        "model_spec_commit": "01a0bd5e0d2564825b0f53dd766f763c82dbc7c0",
        "regions": [["words", 6]],
        "metadata": {},
    }
    return json.dumps(fields | changes)


@pytest.mark.fast
def test_a_program_survives_its_file(sample):
    program, tape, outputs = sample
    loaded = gridmodel.loads(gridmodel.dumps(program))
    assert isinstance(loaded, gridmodel.Program)
    assert (loaded.form, loaded.listing.metadata) == ("parallel", {"seed": 3})
    assert loaded.dumps() == program.dumps() == crowded(3)[0].dumps()
    assert_same_bits(loaded.executor()(tape), outputs)


@pytest.mark.fast
def test_numpy_alone_reads_the_file_and_the_hash_ignores_compression(sample):
    program = sample[0]
    with np.load(io.BytesIO(program.dumps()), allow_pickle=False) as file:
        for name, array in program.listing.arrays().items():
            assert np.array_equal(file[name].cumsum(axis=0, dtype=array.dtype), array)
    by_row = {"starts.npy": npy(np.diff(program.listing.starts, axis=0, prepend=np.uint32(0)))}
    assert gridmodel.loads(repacked(program, by_row)).sha256 == program.sha256
    assert gridmodel.loads(repacked(program, {"header.json": header()})).sha256 != program.sha256


@pytest.mark.fast
def test_the_files_opcodes_are_the_documented_ones():
    names = "set recv send copy add sub mul div - select and or xor not abs lt le gt ge eq ne"
    documented = {name: code for code, name in enumerate(names.split()) if name != "-"}
    assert {name: code for name, code in OPCODES.items() if code in OP_NAMES} == documented


@pytest.mark.fast
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"header.json": None}, "no parallel program: it has no header.json"),
        ({"ops.npy": None}, "a parallel program holds just header.json, tiles.npy"),
        ({"notes.txt": "hello"}, "a parallel program holds just"),
        ({"header.json": "{"}, "header.json: "),
        ({"header.json": header(format="sutro-parallel-spatial-v4/2", new=1)}, "format must be"),
        ({"header.json": header(colour=1)}, "unknown field `colour`"),
        ({"header.json": header(model_spec_commit="0")}, "model_spec_commit must be"),
        ({"header.json": header(regions=[["x", 3], ["x", 3]])}, "two regions have the same name"),
        ({"header.json": header(regions=[["x", 7], ["y", -1]])}, "at least: 'y' has -1"),
        ({"header.json": header()[:-3] + "[" * 10**6}, "header.json: its values are nested too"),
        ({"exposed.npy": bare_npy((2_000_001,), "<u4")}, "the limit is 2,000,000"),
        ({"ops.npy": npy(np.array([print]))}, "ops must be n of uint8, not (1,) of object"),
        ({"ops.npy": bare_npy((10**12,))}, "the limit is 30,000,000"),
        ({"ops.npy": bare_npy((-1,))}, "ops must be n of uint8"),
        ({"ops.npy": bare_npy((5,))}, "ops.npy doesn't hold the 5 bytes"),
        ({"ops.npy": b"not an array"}, "the archive is damaged"),
        ({"ops.npy": b"\x93NUMPY\x01\x00\x02\x00{("}, "the archive is damaged"),
        ({"ops.npy": b"\x93NUMPY\x01\x00\x06\x00{[]:1}"}, "the archive is damaged"),
    ],
)
def test_a_bad_file_gets_one_clear_message(sample, changes, message):
    with pytest.raises(InputError, match=re.escape(message)):
        gridmodel.loads(repacked(sample[0], changes))


@pytest.mark.fast
def test_a_file_that_could_unpack_without_bound_is_refused(sample):
    with pytest.raises(InputError, match="must be stored or deflated"):
        gridmodel.loads(repacked(sample[0], {}, zipfile.ZIP_BZIP2))
    with pytest.raises(InputError, match="larger than 1 MiB"):
        gridmodel.loads(repacked(sample[0], {"header.json": b" " * (2**20 + 1)}))
    with pytest.raises(InputError, match="over 10,000 files"):
        gridmodel.loads(repacked(sample[0], {str(n): "" for n in range(10_000)}))


@pytest.mark.fast
def test_a_damaged_file_is_refused_or_unchanged(sample):
    program, chance = sample[0], random.Random(0)
    content = program.dumps()
    for _ in range(300):
        at = chance.randrange(2, len(content))
        flipped = content[:at] + bytes([chance.randrange(256)]) + content[at + 1 :]
        with contextlib.suppress(InputError):
            assert gridmodel.loads(chance.choice([flipped, content[:at]])).sha256 == program.sha256


@pytest.mark.slow
def test_the_grid_commands_take_a_parallel_program(sample, tmp_path, monkeypatch):
    program, tape, outputs = sample
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.npz").write_bytes(program.dumps())
    np.save("in.npy", tape)

    def run(line):
        return CliRunner().invoke(grid.app, line.split(), catch_exceptions=False).stdout

    assert json.loads(run("score p.npz --json"))["cycles"] == program.cycles
    assert "between tiles" in run("score p.npz")
    run("run p.npz --input in.npy --output out.npy")
    assert np.array_equal(np.load("out.npy"), outputs["labels"])
    run("plot p.npz --out pictures")
    assert (tmp_path / "pictures" / "activity.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.fast
def test_the_manuals_examples_run(tmp_path, monkeypatch):
    page = (Path(__file__).resolve().parents[2] / "docs/grid-parallel.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    for example in re.findall("```python(.*?)```", page, re.DOTALL):
        exec(example, {})
    assert gridmodel.load("sum.npz").score().input_tape_words == 1_000


@pytest.mark.fast
def test_an_empty_program_costs_nothing():
    program = gridmodel.loads(ParallelBuilder().build().dumps())
    assert (program.score().energy_fj, program.score().cycles) == (0, 0)
    assert program.traffic().read_distances == {}
    assert program.executor()(np.zeros(0, np.uint32))["labels"].size == 0


@pytest.mark.fast
@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda p: p.words_at([0, 250], 0), "there is no column 250"),
        (lambda p: p.words_at(0, -1), "there is no row -1"),
        (lambda p: p.words_at(0.5, 0), "a column is a whole number"),
        (lambda p: p.words_at([0, 1], [0, 1, 2]), "columns of shape (2,) don't broadcast"),
        (lambda p: p.words(-1), "each size is a whole number from 0 up: (-1,)"),
        (lambda p: p.words((2, 3)), "each size is a whole number"),
        (lambda p: p.words(10**10, 10**10), "30,000,000 words at most"),
        (lambda p: p.copy(p.words(10**4, 1), p.words(10**4)), "30,000,000 instructions at most"),
        (lambda p: p.copy(p.words(2), p.words(3)), "operands of shapes (2,), (3,)"),
        (lambda p: p.copy(3, p.words()), "expected words from this builder, not 3"),
        (lambda p: p.cmp(p.words(), 1, 2, "add"), "'add' is not one of lt, le"),
        (lambda p: p.copy(p.words(), ParallelBuilder().words_at(0, 0)), "from another builder"),
        (lambda p: Words.stack([p.words(), ParallelBuilder().words_at(0, 0)]), "another builder"),
        (lambda p: p.expose("x", [p.words()]), "expected words from this builder, not ["),
        (lambda p: p.expose(3, p.words()), "a region needs a text for a name"),
        (lambda p: gather_sum(p, p.words(), 0, 0), "needs terms along a last axis, not shape ()"),
        (lambda p: p.build(notes="x" * 2**20), "header.json is larger than 1 MiB"),
        (lambda p: p.set(p.words(12_289), 1), "tile (0, 0) has 12,289 words, and room for 12,288"),
        (lambda p: p.send(p.words()), "is unwritten"),
        (lambda p: p.recv(p.words_at(5, 0)), "its word must be in that tile"),
        (lambda p: [p.expose("x", p.words()) for _ in "12"], "already a region named 'x'"),
        (lambda p: p.build(when=print), "must be plain JSON"),
        (lambda _: ParallelBuilder().words(), "no processor is chosen"),
    ],
)
def test_a_mistake_in_building_is_named(mistake, message):
    def build():
        p = ParallelBuilder()
        with p.on(0, 0):
            mistake(p)
        p.build()

    with pytest.raises(InputError, match=re.escape(message)):
        build()


@pytest.mark.slow
def test_an_empty_program_can_be_drawn(tmp_path):
    gridmodel.plot(ParallelBuilder().build(), tmp_path)
    assert (tmp_path / "activity.svg").is_file()
