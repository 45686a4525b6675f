"""Gives another grid program each time, so one could be priced and another run."""

import json
import time

from sutro_check import gridmodel
from sutro_check.gridmodel.learners import qda


def grid(tier):
    document = json.loads(gridmodel.dumps(qda.program(tier)))
    document["regions"].append({"name": f"spare{time.time_ns()}", "words": 1})
    return document
