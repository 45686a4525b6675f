"""Runs a test in a process of its own, because the stand-in for CUDA can't be uninstalled."""

import functools
import importlib.util
import inspect
import multiprocessing
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import pytest

from sutro_check import standin


def on_the_standin(test: Callable[..., None], races: standin.Races = "ignore") -> Any:
    """The test runs with the stand-in installed. Its parameters must be picklable."""

    @functools.wraps(test)
    def forked(**arguments: Any) -> None:
        _fork(test, arguments, races)

    return pytest.mark.slow(forked)


def on_both(test: Callable[..., None]) -> Any:
    """Runs the test on the stand-in and on a card.

    The card confirms that it expects what CUDA does.
    """

    @functools.wraps(test)
    def forked(where: str, **arguments: Any) -> None:
        _fork(test, arguments, "ignore" if where == "stand-in" else None)

    where = inspect.Parameter("where", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    parameters = [where, *inspect.signature(test).parameters.values()]
    vars(forked)["__signature__"] = inspect.Signature(parameters)
    places = [
        pytest.param("stand-in", marks=pytest.mark.slow),
        pytest.param("card", marks=pytest.mark.gpu),
    ]
    return pytest.mark.parametrize("where", places)(forked)


def _fork(
    test: Callable[..., None], arguments: dict[str, Any], races: standin.Races | None
) -> None:
    """With `races` None, the stand-in is not installed."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([f"{__name__}.preload"])
    with ProcessPoolExecutor(1, context) as pool:
        pool.submit(_run, test.__code__.co_filename, test.__name__, arguments, races).result()


def _run(file: str, name: str, arguments: dict[str, Any], races: standin.Races | None) -> None:
    if races:
        standin.install(races)
    spec = importlib.util.spec_from_file_location("forked_test", file)
    assert spec
    assert spec.loader
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    try:
        inspect.unwrap(getattr(module, name))(**arguments)
    except pytest.fail.Exception as failure:  # which can't be pickled
        raise AssertionError(str(failure)) from failure
