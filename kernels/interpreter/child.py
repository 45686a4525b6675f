"""The process that interprets: it answers each plan with its outputs, or with what was raised."""

import contextlib
import faulthandler
import pickle
import sys
import traceback
from multiprocessing.connection import Connection

import numpy as np
import torch

from sutro_check.base.arrays import Outputs
from sutro_check.kernels import shared
from sutro_check.kernels.interpreter import stand_ins
from sutro_check.kernels.launcher import Task


def serve(connection: Connection) -> None:
    while True:
        request = connection.recv_bytes()
        try:
            connection.send(_run(request))
        except Exception as error:
            error.add_note(f"in the interpreter's process:\n{traceback.format_exc()}")
            connection.send(error)


@np.errstate(all="ignore")
def _run(request: bytes) -> Outputs:
    plan, draws = pickle.loads(request)
    task = Task(plan, "cpu")
    for inputs in draws:
        outputs = task(*map(torch.from_numpy, inputs))
    return {name: tensor.numpy() for name, tensor in outputs.items()}


if __name__ == "__main__":
    faulthandler.enable()  # the interpreter follows a wild pointer as a card would
    for function in stand_ins.ALL:
        setattr(shared, function.__name__, function)
    with contextlib.suppress(EOFError):
        serve(Connection(int(sys.argv[1])))
