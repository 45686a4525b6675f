"""What the judge, the server, a keeper and a learner say to each other."""

from typing import Any, Literal, TypeAlias

import msgspec

from sutro_check.run.limits import Limits
from sutro_check.tiers import Tier

Fault: TypeAlias = Literal["learner", "limit", "machine"]
"""Why a job failed. It picks the error that the judge raises.

A learner can claim any of these, so each must keep its entry from passing.
"""


class Start(msgspec.Struct):
    """Judge to server, once. The server answers with the sandbox's mechanisms."""

    sandbox: bool
    data: list[str]
    """Folders that hold data sets."""
    hidden: list[str]
    """Other paths that a learner must not read."""
    readable: list[str]
    """What a learner may read besides the interpreter and its packages."""


class Fork(msgspec.Struct):
    """Judge to server: start a job."""

    folder: str
    """Holds `source`, the copy of the submission; the job's other folders are made beside it."""
    tier: Tier
    params: dict[str, Any]
    limits: Limits
    packages: str | None
    """The entry's own packages. They are a stranger's code, so only a job may import them."""
    preload: list[str]
    """Libraries that a warm-up imported, for the server to import once for all later ones."""


class TimeUsed(msgspec.Struct):
    """Judge to keeper: how many seconds has the job used since this `time.monotonic`?"""

    since: float


Order: TypeAlias = Literal["pause", "resume", "dump stack and end", "end"] | TimeUsed
"""Judge to keeper. The answer is an `Ending` if the job is over, and otherwise None or seconds."""


class Ending(msgspec.Struct):
    """Keeper to judge, once every process of the job is gone."""

    cause: str | None
    """Why the job ended, if not by the judge's order."""
    fault: Fault = "learner"
    printed: str = ""
    """The last of what it printed."""


class Call(msgspec.Struct):
    """Judge to learner: run one of this package's functions."""

    function: str
    arguments: dict[str, Any]


class Reply(msgspec.Struct):
    """Learner to judge."""

    fault: Fault | None
    value: Any
    """The function's result, or else the message."""
    libraries: list[str]
    """Those that it has imported, and that the server could import in advance."""
