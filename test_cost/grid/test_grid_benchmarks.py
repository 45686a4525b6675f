"""How long grid programs take to price and to run, beside the literal interpreter."""

import gzip
from dataclasses import replace

import pytest

from sutro_check import gridmodel
from sutro_check.data.draws import draw
from sutro_check.gridmodel.learners import mlp
from sutro_check.gridmodel.serial.executor import SerialExecutor
from sutro_check.gridmodel.serial.literal import LiteralRun
from sutro_check.gridmodel.serial.program import SerialProgram
from sutro_check.testing.grid_programs import matrix_sum
from sutro_check.testing.published import H32, MLP_SEEDS
from sutro_check.tiers import SMALL, Tier

pytestmark = pytest.mark.slow


@pytest.mark.benchmark(group="grid: H32 for one batch and 10 queries")
@pytest.mark.parametrize("way", ["literal", "scorer", "interpreted", "compiled"])
def test_time_of_one_batch(benchmark, way):
    program = mlp.program(Tier("one batch", 25, 10, side=3), replace(H32, epochs=1))
    images, labels, queries = draw(SMALL, 1).inputs
    tape = gridmodel.tape(images[:25], labels[:25], queries[:10])
    if way == "literal":
        run = benchmark.pedantic(LiteralRun, (program.listing, tape))
        assert run.total("energy_fj") == program.score().energy_fj
    elif way == "scorer":
        score = benchmark.pedantic(lambda: SerialProgram(program.listing).score(), rounds=5)
        assert score.output_tape_words == 10
    else:
        execute = SerialExecutor(program.table, hot=0 if way == "compiled" else 10**30)
        assert benchmark.pedantic(execute, (tape,), rounds=5, warmup_rounds=1)["labels"].size == 10


@pytest.mark.benchmark(group="grid: H32 for a whole draw")
def test_time_of_an_h32_draw(benchmark):
    execute = gridmodel.executor(mlp.program(SMALL, H32))
    drawn = draw(SMALL, MLP_SEEDS[0])
    tape = gridmodel.tape(*drawn.inputs)
    outputs = benchmark.pedantic(execute, (tape,), rounds=3, warmup_rounds=1)
    assert drawn.correct(outputs["labels"]) == 680


@pytest.mark.benchmark(group="grid: parse, validate, prove, price and hash")
@pytest.mark.parametrize(("name", "rounds"), [("h32-mlp", 9), ("qda", 9), ("pca-qda", 2)])
def test_time_to_score_upstreams_programs(benchmark, upstream_programs, name, rounds):
    content = gzip.decompress((upstream_programs / f"{name}.spatial.json.gz").read_bytes())
    programs = []

    def verify_and_score():
        programs.append(gridmodel.loads(content))
        return programs[-1].score()

    # Freeing the last round's program is no part of scoring.
    score = benchmark.pedantic(verify_and_score, setup=programs.clear, rounds=rounds)
    assert score.output_tape_words in (1_000, 10_000)


@pytest.mark.benchmark(group="grid: build, prove and price 3 and 30 million words")
@pytest.mark.parametrize("side", [1_000, 3_163])
def test_time_to_score_large_memories(benchmark, side):
    score = benchmark.pedantic(lambda: matrix_sum(side).score())
    assert score.program_scratch_words == 3 * side**2
