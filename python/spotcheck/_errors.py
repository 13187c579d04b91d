class SpotcheckError(Exception):
    """The base of every error that spotcheck raises on purpose. The message names the cause and the remedy."""


class InputError(SpotcheckError):
    """An option is wrong, or the program fails even when nothing disturbs it."""


class SetupError(SpotcheckError):
    """This machine lacks something, or something on it failed."""
