"""What the judge, the server, a keeper and a learner say to each other."""

from typing import Any, Literal, TypeAlias

import msgspec

from sutro_check.run.limits import Limits
from sutro_check.tiers import Tier


class Fork(msgspec.Struct):
    """Judge to server: start a job."""

    folder: str
    """Holds `source`, the copy of the submission; the job's other folders are made beside it."""
    tier: Tier
    params: dict[str, Any]
    limits: Limits
    preload: list[str]
    """Libraries that earlier jobs imported, for the server to import once for all later ones."""


Order: TypeAlias = Literal["pause", "resume", "dump stack and end", "end"]
"""Judge to keeper. The first two are acknowledged with None, the others with an `Ending`."""


class Ending(msgspec.Struct):
    """Keeper to judge, once every process of the job is gone."""

    cause: str | None
    """Why the job ended, if not by the judge's order."""
    printed: str
    """The last of what it printed."""


class Call(msgspec.Struct):
    """Judge to learner: run one of this package's functions."""

    function: str
    arguments: dict[str, Any]


class Footprint(msgspec.Struct):
    """What a job has touched outside its own folders."""

    libraries: list[str] = []
    files_read: list[str] = []
    files_written: list[str] = []


class Reply(msgspec.Struct):
    """Learner to judge."""

    outcome: Literal["returned", "raised", "unavailable"]
    value: Any
    """The function's result, or else the message."""
    footprint: Footprint
