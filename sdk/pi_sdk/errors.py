"""The one error type for what a user can fix."""


class PiError(Exception):
    """Says what happened and, in `hint`, what to do next. It is shown without a traceback."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\n{self.hint}" if self.hint else self.message


def what_failed(error: Exception) -> str:
    """A failure to read or write, without a hint: the file if it is known, and what is wrong."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return error.message if isinstance(error, PiError) else str(error)


def describe(error: BaseException) -> str:
    """An exception in one phrase, for a model or a warning."""
    if isinstance(error, PiError):
        return str(error)
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__


def with_hint(error: PiError) -> str:
    """Join an error's message and its hint, if it has one, on one line."""
    return f"{error.message}. {error.hint}" if error.hint else error.message
