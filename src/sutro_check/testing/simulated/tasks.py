"""What the simulated card asks of a job. These run in the learner's process."""

import os

from sutro_check.a100 import tasks
from sutro_check.run.worker.child import Learner

FAULT_VARIABLE = "SIMULATED_FAULT"
"""Set in each job, so that one warm worker can serve every fault."""


def enter(learner: Learner, name: str, uuid: str, product_s: float, fault: str) -> int:
    """Gives the job its simulated CUDA, and returns its process id."""
    from sutro_check.testing.simulated import cuda

    os.environ[FAULT_VARIABLE] = fault
    cuda.install(name, uuid, product_s)
    return os.getpid()


def shorten_the_flush(learner: Learner) -> None:
    tasks._FLUSH_BYTES = 1 << 10


def call_on_the_clock(learner: Learner) -> tuple[object, float]:
    from sutro_check.standin import streams

    began_s = streams.clock_s()
    return tasks.call(learner), streams.clock_s() - began_s
