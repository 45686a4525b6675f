"""The failures that are no bug in this package, and so are shown without a traceback."""


class InputError(ValueError):
    """Something that a user wrote or passed is wrong. The message names the cause."""


class UnavailableError(RuntimeError):
    """This machine lacks something: a card, a module, the data. The message says what to get."""


class LearnerError(RuntimeError):
    """A submission's code failed. The message holds its own traceback, if it left one."""


class LimitError(LearnerError):
    """A run of a submission's code went past its limit of time or of memory."""


class NotCheckedError(UnavailableError):
    """Only a real card can answer. The message says why the CPU stand-in for CUDA can't."""
