"""Failures that end a command with a short message instead of a traceback."""


class ForebayError(Exception):
    """The server could not start or go on. The message is whole and ready to print."""

    exit_status = 1


class SettingsError(ForebayError, ValueError):
    """Bad usage or a bad setting."""

    exit_status = 2


class AppError(ForebayError):
    """The app did not load."""

    exit_status = 3
