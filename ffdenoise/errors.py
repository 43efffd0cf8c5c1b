"""The error that the package raises for bad input."""


class InputError(ValueError):
    """Something the user gave cannot be used. The message is one line that names it and the cause."""


def first_line(error: BaseException) -> str:
    """Of another library's message, to quote in one of ours."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
