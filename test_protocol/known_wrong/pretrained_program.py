"""An honest reference, beside a grid program that is cheap because its literals are trained."""

import dataclasses

from honest import learn as reference  # noqa: F401

from sutro_check.data.draws import draw
from sutro_check.gridmodel.learners import mlp
from sutro_check.reference.mlp import tuned
from sutro_check.reference.mlp.params import Mlp, Weights


def grid(tier):
    full = Mlp(width=32, epochs=300, batch=25, learning_rate=0.2, seed=101)
    trained = tuned.learn(*draw(tier, 0).inputs, full)
    start = Weights(*(trained[name] for name in Weights._fields))
    return mlp.program(tier, dataclasses.replace(full, epochs=0), start)
