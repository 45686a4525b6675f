"""The error for a measurement that this machine can't take."""

from sutro_check.errors import UnavailableError


class NotMeasuredError(UnavailableError):
    """The card, its driver or Modal keeps the energy from being measured."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"not measured: {self.reason}"
