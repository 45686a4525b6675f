"""Fixtures: they build the draws, and run a submission's implementations on them.

A rule is a test in a `rules/` folder. It runs once for each entry, and its
docstring is the sentence that it enforces. It fails by an assertion, or when what it calls raises
`InputError` or `LearnerError`. Its track lists the rule files in the order that they run.
sutro_check/judge/plugin.py has the hooks.
"""

import gc
import hashlib
import os
from pathlib import Path

import numpy as np
import pytest

from sutro_check.data import tables
from sutro_check.data.draws import accuracy_on
from sutro_check.evidence import chain
from sutro_check.evidence.freeze import require_unchanged
from sutro_check.judge import claims
from sutro_check.judge.outcomes import skip
from sutro_check.judge.pilot import note_emulation
from sutro_check.judge.plugin import require_card
from sutro_check.judge.result import Findings
from sutro_check.run.runner import Runner
from sutro_check.submission import syntax
from sutro_check.submission.folder import LEARNER, load
from sutro_check.submission.manifest import check_seeds
from sutro_check.tiers import SMALL

pytest_plugins = ["sutro_check.a100.fixtures"]


def pytest_configure(config):
    # At the default of 700, a fifth of this process's time goes on rescanning imported modules.
    # The rules run an entry's code in other processes, which keep the default.
    gc.set_threshold(50_000)
    if config.pluginmanager.has_plugin("hypothesispytest"):  # the gate runs without it
        from hypothesis import settings

        settings.register_profile(
            "seeded", derandomize=True, deadline=None, database=None, max_examples=60
        )
        settings.load_profile("seeded")


@pytest.fixture(scope="session")
def judge(pytestconfig):
    return pytestconfig.pluginmanager.get_plugin("judge")


@pytest.fixture(scope="session")
def folder(request):
    """Each shipped entry's folder, or the one that `--submission=PATH` names."""
    return request.param


@pytest.fixture(scope="session")
def judgement(judge, folder):
    return judge.entries[folder].judgement


@pytest.fixture(scope="session")
def result(judgement):
    """Where rules put the figures that they have checked."""
    return judgement.result


@pytest.fixture(scope="session")
def submission(folder, result):
    """The entry's manifest and files, read once."""
    submission = load(folder)
    result.describe(submission)
    return submission


@pytest.fixture(scope="session")
def seeds(submission):
    check_seeds(submission.manifest)
    return submission.manifest.seeds


@pytest.fixture(scope="session")
def images(submission):
    """The tier's images. If they can't be had, the first rule that needs them says so."""
    return tables.images(submission.manifest.tier)


@pytest.fixture(scope="session")
def draws(submission, seeds, images):
    """The declared draws."""
    return submission.draws


@pytest.fixture(scope="session")
def compiled(submission):
    if LEARNER in submission.files:
        syntax.require_compilable(submission.files, LEARNER)


@pytest.fixture(scope="session")
def runner(request, judge, folder, submission, result):
    """Runs the entry's implementations, and keeps the runs that several rules need."""
    with Runner(submission, judge.allowance, judge.progress) as runner:
        if LEARNER in submission.files:
            result.sandbox = runner.worker.sandbox
            judge.require_sandbox(folder, result.sandbox)
        request.getfixturevalue("compiled")
        yield runner


@pytest.fixture
def implementation(request, judge, runner, result):
    """The parameter, "reference", "grid" or "gpu", if the entry has it.

    A rule that is marked `gpu` gets a real card. Any other runs `gpu` on the stand-in for CUDA.
    """
    name = request.param
    if name not in runner.implementations():
        skip("not applicable", f"the entry has no {name} implementation")
    for each in runner.implementations():
        result.implementations.setdefault(each, Findings(runner.submission.manifest.claim(each)))
    small = runner.tier.side == SMALL.side
    if not judge.chosen and request.node.get_closest_marker("fast"):
        if request.config.option.markexpr == "fast" and (name != "reference" or not small):
            skip("not applicable", "for a shipped entry, `-m fast` leaves this to the full run")
        if not small:
            request.getfixturevalue("mnist_folder")  # it downloads nothing unasked
    request.getfixturevalue("images")
    if request.node.get_closest_marker("gpu"):
        require_card(judge.allowance)
    yield name
    note_emulation(runner, name, result.implementations[name])


@pytest.fixture
def findings(result, implementation):
    """Where rules put the figures that are about one implementation."""
    return result.implementations[implementation]


@pytest.fixture
def rerun(draws, runner, implementation, frozen):
    """The implementation's run on each declared draw, from this session.

    Only frozen source is run on them. Otherwise an author who gates before freezing would see the
    declared draws' accuracy, and could tune to it with no attempt on record.
    """
    return runner.declared(implementation)


@pytest.fixture
def on_target(runner, draws, rerun, implementation):
    """Blocks a rule that asks how an accuracy was earned, when that accuracy is too low anyway."""
    accuracy = accuracy_on(draws, [run.labels for run in rerun])
    if not claims.meets_target(runner, implementation, accuracy):
        skip("blocked", f"see rerun_meets_the_target[{implementation}]")


@pytest.fixture
def not_pretrained(submission):
    if submission.manifest.pretrained:
        skip("not applicable", "the entry declares that it is pretrained")


@pytest.fixture(scope="session")
def attempts(folder):
    """The stored evidence, oldest attempt first, provided that its chain is whole."""
    return chain.whole(folder)


@pytest.fixture(scope="session")
def frozen(submission, attempts):
    """The latest attempt, provided that it is about today's source."""
    require_unchanged(attempts[-1], submission)
    return attempts[-1]


@pytest.fixture
def predictions(draws, frozen):
    """The frozen predictions, one set for each draw."""
    predictions = frozen.record("predictions")
    lengths = [len(stored.digits) for stored in predictions.draws]
    assert lengths == [len(draw.test_rows) for draw in draws], (
        f"{frozen.file('predictions')} lacks one label for each test image of each draw: "
        "run `sutro-check freeze --again`"
    )
    return predictions


@pytest.fixture(scope="session")
def seed_value(pytestconfig, submission, result):
    """What seeds the fresh draws and the probes.

    By default it is the source's hash, so that a verdict repeats. An author can change that hash at
    will, so CI gives `--seeds-from` the merge commit.
    """
    result.seeds_from = pytestconfig.option.seeds_from
    return result.seeds_from or submission.source_sha256


@pytest.fixture
def generator(request, seed_value):
    """Each rule has its own stream, which is the same for every implementation."""
    digest = hashlib.sha256(f"{seed_value}:{request.node.originalname}".encode())
    return np.random.default_rng(int(digest.hexdigest(), 16))


@pytest.fixture(scope="session")
def mnist_folder():
    return _folder_from("SUTRO_MNIST_DIR", "the four MNIST files")


@pytest.fixture(scope="session")
def upstream_programs():
    return _folder_from("SUTRO_PROGRAMS_DIR", "upstream's grid programs")


def _folder_from(variable, holding):
    if not os.environ.get(variable):
        pytest.skip(f"set {variable} to a folder with {holding}")
    return Path(os.environ[variable])
