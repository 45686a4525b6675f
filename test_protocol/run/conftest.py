"""A worker whose learner runs the statements that a test sends it."""

import ast
import contextlib

import numpy as np
import pytest

from sutro_check.run.limits import Allowance
from sutro_check.run.worker import tasks
from sutro_check.run.worker.client import Worker
from sutro_check.tiers import SMALL

LEARNER = b"""
import ctypes, fcntl, multiprocessing, os, shutil, signal, socket, subprocess, sys, time
from pathlib import Path

def libc(name, *arguments):
    if (result := getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments)) == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result

def reference(code):
    exec(compile(bytes(code), __file__ + " (sent)", "exec"), globals())
    return list(repr(globals().pop("answer", None)).encode())
"""


class Script(contextlib.AbstractContextManager):
    def __init__(self, files=None, hidden=(), **allowance):
        self.limits = Allowance(**allowance).limits(SMALL)
        files = {"learner.py": LEARNER, **(files or {})}
        self.worker = Worker(files, SMALL, {}, Allowance(**allowance), hidden)

    def __exit__(self, *_):
        self.worker.close()

    def job(self, **options):
        return self.worker.job("the script", self.limits, **options)

    def run(self, code, **options):
        """Run the code in a new job, and return what it leaves in `answer`."""
        with self.job(**options) as job:
            return self.call(job, code)

    @staticmethod
    def call(job, code):
        inputs = [np.frombuffer(code.encode(), np.uint8)]
        outputs = job.call(tasks.run_reference, dict[str, np.ndarray], inputs=inputs)
        return ast.literal_eval(bytes(outputs["labels"].tolist()).decode())


@pytest.fixture(scope="session")
def script():
    return Script


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SUTRO_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"
