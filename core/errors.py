"""The errors that users see without a traceback."""


class UserError(Exception):
    """Bad input or usage. The message names the cause and, where there is one, the fix."""


class Stopped(Exception):
    """The run was asked to stop, and can resume from what it saved."""
