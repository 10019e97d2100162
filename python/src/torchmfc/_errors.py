"""The command's failures, by exit code."""


class Error(Exception):
    """A failure of the command, with its message."""

    exit_code = 1


class InputError(Error, ValueError):
    """A wrong problem, keyword or table."""

    exit_code = 2


class DivergedError(Error):
    """Training diverged. load gives the last good policy."""

    exit_code = 3


class DeviceError(Error):
    """There is no libtorch, no usable GPU, or too little memory."""

    exit_code = 4


class StorageError(Error):
    """A file could not be written or read back."""

    exit_code = 5


class TimeUpError(Error):
    """max_time is used. The same call resumes."""

    exit_code = 75


class TorchmfcWarning(UserWarning):
    """A warning that the command logged."""


def failure(message: str, exit_code: int) -> Error:
    kinds = {kind.exit_code: kind for kind in Error.__subclasses__()}
    error = kinds.get(exit_code, Error)(message)
    error.exit_code = exit_code
    return error
