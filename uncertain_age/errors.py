"""Errors that the user can mend; commands print them without a traceback."""


class InputError(Exception):
    """A file, or a command that the user named, is not usable."""


class UsageError(InputError):
    """The options of a command are wrong."""
