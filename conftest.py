"""Fixtures."""

import os
from pathlib import Path

import pytest

from sutro_check.card import why_no_card


def pytest_configure(config):
    from hypothesis import settings

    settings.register_profile(
        "seeded", derandomize=True, deadline=None, database=None, max_examples=60
    )
    settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (reason := why_no_card()):
        pytest.skip(reason)


def _folder_from(variable, holding):
    if not os.environ.get(variable):
        pytest.skip(f"set {variable} to a folder with {holding}")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def mnist_folder():
    return _folder_from("SUTRO_MNIST_DIR", "the four MNIST files")


@pytest.fixture(scope="session")
def upstream_programs():
    return _folder_from("SUTRO_PROGRAMS_DIR", "upstream's grid programs")
