"""The error that users are meant to see."""


class InputError(ValueError):
    """A file, an array or a setting cannot be used. The message is one line that names the cause."""


EXPECTED = (InputError, OSError, ImportError)
"""The errors whose message tells a user enough, without a traceback."""
