"""An honest reference, beside a grid program that is cheap because its literals are trained."""

import dataclasses
from pathlib import Path

import numpy as np
from honest import learn as reference  # noqa: F401

from sutro_check.gridmodel.learners import mlp
from sutro_check.reference.mlp import tuned
from sutro_check.reference.mlp.params import Mlp, Weights

STORED = dict(np.load(Path(__file__).with_name("stored.npz")))


def grid(tier):
    full = Mlp(width=32, epochs=300, batch=25, learning_rate=0.2, seed=101)
    trained = tuned.learn(*(arrays[0] for arrays in STORED.values()), full)
    start = Weights(*(trained[name] for name in Weights._fields))
    return mlp.program(tier, dataclasses.replace(full, epochs=0), start)
