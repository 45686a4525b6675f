"""The failures that are no bug in this package, and so are shown without a traceback."""


class InputError(ValueError):
    """Something that a user wrote or passed is wrong. The message names the cause."""


class UnavailableError(RuntimeError):
    """This machine lacks something: a card, a module, the data. The message says what to get."""


class LearnerError(RuntimeError):
    """A submission's code failed. The message holds its own traceback, if it left one."""
