"""A grid program that sends a word which it never wrote."""

import json

from honest import learn as reference  # noqa: F401

from sutro_check import gridmodel


def grid(tier):
    document = json.loads(gridmodel.dumps(gridmodel.Builder().build()))
    document["regions"] = [{"name": "a", "words": 1}]
    document["body"] = [{"op": "send", "src": [{"region": "a", "offset": 0, "coefficients": {}}]}]
    return document
