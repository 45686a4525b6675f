"""The caveats: things that this process has done for which a card might give other bits."""

_noted: dict[str, None] = {}


def note(caveat: str) -> None:
    _noted[caveat] = None


def caveats() -> list[str]:
    """The caveats as noun phrases, oldest first. If there are none, a card gives the same bits."""
    return list(_noted)
