"""`pilot --set NAME=VALUE`: other parameters for an entry, with no edit to its manifest."""

import dataclasses
import itertools
import json
import math
import tomllib
from collections.abc import Sequence
from typing import Any

import msgspec

from sutro_check.errors import InputError
from sutro_check.submission import manifest
from sutro_check.submission.folder import Submission

MAX_COMBINATIONS = 100


def variants(submission: Submission, assignments: Sequence[str]) -> dict[str, Submission]:
    """The entry with each combination of the values, by a description such as `width=16`."""
    choices: dict[str, list[Any]] = {}
    for assignment in assignments:
        name, values = _parsed(assignment)
        choices.setdefault(name, []).extend(values)
    if (count := math.prod(map(len, choices.values()))) > MAX_COMBINATIONS:
        raise InputError(f"--set gives {count:,} combinations, and the limit is {MAX_COMBINATIONS}")
    found = {}
    for combination in itertools.product(*choices.values()):
        changes = dict(zip(choices, combination, strict=True))
        manifest.check_params(changes)
        changed = msgspec.structs.replace(
            submission.manifest, params=submission.manifest.params | changes
        )
        title = " ".join(f"{n}={json.dumps(v, ensure_ascii=False)}" for n, v in changes.items())
        found[title] = dataclasses.replace(submission, manifest=changed)
    return found


def _parsed(assignment: str) -> tuple[str, list[Any]]:
    """Parses NAME=VALUE,VALUE. Values are written as in TOML, but a plain word needs no quotes."""
    name, _, text = (part.strip() for part in assignment.partition("="))
    try:
        values = tomllib.loads(f"values = [{text}]")["values"]
    except (ValueError, RecursionError):
        words = [word.strip() for word in text.split(",")]
        # Python's spellings would otherwise arrive as text, and "False" is true.
        plain = all(word.isidentifier() and word not in ("True", "False") for word in words)
        values = words if plain else []
    if not (name and values):
        raise InputError(
            f"--set takes NAME=VALUE or NAME=VALUE,VALUE, with values as in TOML (16, 0.5, true, "
            f'"text"), not {assignment!r:.80}'
        )
    return name, values
