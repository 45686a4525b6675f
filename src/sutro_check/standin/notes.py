"""What this process has done that a card might do with other bits."""

_noted: dict[str, None] = {}


def note(caveat: str) -> None:
    _noted[caveat] = None


def caveats() -> list[str]:
    """Noun phrases, in order of first occurrence. With none, a card gives the same bits."""
    return list(_noted)
