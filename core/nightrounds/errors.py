"""The errors that a user can act on. The command line prints them without a traceback."""


class InputError(ValueError):
    """A file, option or setting cannot be used. The message names the cause; commands exit with status 2."""


class UnavailableError(RuntimeError):
    """A service or a store cannot be reached just now, so trying later may work. Commands exit with status 1."""
