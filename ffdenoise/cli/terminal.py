"""Printing lines that hold file names."""

import logging
import re
from typing import TextIO

# A terminal obeys these, breaks the line at them, or reorders the text around them.
CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(line: str) -> str:
    return CONTROLS.sub(lambda found: ascii(found[0])[1:-1], line)


def say(line: str, *, file: TextIO | None = None) -> None:
    print(printable(line), file=file, flush=True)


class LineFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))
