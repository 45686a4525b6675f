"""The MLP as four launches for each step: for any shape, and the baseline for timing."""

import math
from typing import Any

import triton

from sutro_check.kernels.mlp.buffers import OUTPUTS, common_buffers
from sutro_check.kernels.mlp.device import phases
from sutro_check.kernels.plan import Blank, Launch, Plan, Repeat, by_name
from sutro_check.reference.mlp.params import Mlp, Weights
from sutro_check.tiers import CLASSES, Tier

MAX_QUERY_WORDS = 2**24
"""Queries are scored in parts, so that a wide network's `h` needs no more than this."""


def plan(tier: Tier, mlp: Mlp, start: Weights | None = None) -> Plan:
    queries_at_once = min(tier.test_rows, MAX_QUERY_WORDS // mlp.width)
    buffers = common_buffers(tier, mlp, start) | {
        "x": Blank((tier.train_rows, tier.pixels)),
        "queries": Blank((tier.test_rows, tier.pixels)),
        "h": Blank((max(mlp.batch, queries_at_once), mlp.width)),
        "d1": Blank((mlp.batch, mlp.width)),
        "d2": Blank((mlp.batch, CLASSES)),
    }
    # A kernel's argument is the buffer or the constant of the same name, unless a launch says not.
    known = by_name(
        *buffers, step=float(mlp.step), BATCH=mlp.batch, PIXELS=tier.pixels, WIDTH=mlp.width
    )

    def launch(kernel: Any, elements: int, layers: int = 1, **given: object) -> Launch:
        args = {name: (known | given)[name] for name in kernel.arg_names}
        return Launch(kernel, args, blocks=(triton.cdiv(elements, phases.BLOCK.value), layers))

    def reset(name: str) -> Launch:
        words = math.prod(buffers[name].shape)
        return launch(phases.copy, words, source=f"start_{name}", target=name, words=words)

    def scale(images: str, x: str, rows: int) -> Launch:
        words = rows * tier.pixels
        return launch(phases.scale, words, images=images, x=x, words=words)

    def descend(first: int, rows: int) -> list[Launch]:
        largest_layer = max((tier.pixels + 1) * mlp.width, (mlp.width + 1) * CLASSES)
        return [
            launch(phases.hidden, rows * mlp.width, first=first, rows=rows),
            launch(
                phases.output_error, rows * CLASSES, labels="train_labels", first=first, rows=rows
            ),
            launch(phases.hidden_error, rows * mlp.width, rows=rows),
            launch(phases.update, largest_layer, layers=2, first=first),
        ]

    batches = range(mlp.batches(tier.train_rows))
    steps: list[Launch | Repeat] = [
        *map(reset, Weights._fields),
        scale("train_images", "x", tier.train_rows),
        scale("test_images", "queries", tier.test_rows),
        Repeat(mlp.epochs, [part for at in batches for part in descend(at * mlp.batch, mlp.batch)]),
    ]
    for first in range(0, tier.test_rows, queries_at_once):
        rows = min(queries_at_once, tier.test_rows - first)
        steps += [
            launch(phases.hidden, rows * mlp.width, x="queries", first=first, rows=rows),
            launch(phases.score, rows * CLASSES, first=first, rows=rows),
        ]
    steps.append(launch(phases.predict, tier.test_rows, rows=tier.test_rows))
    return Plan(tier, buffers, steps, OUTPUTS)
