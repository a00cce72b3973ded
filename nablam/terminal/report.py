"""Errors and warnings on standard error, in colour where a person is watching."""

import os
import sys
from typing import TextIO

from nablam.lang.diagnostics import Error, Notice, Role, render

_CODES = {"place": "1", "error": "1;31", "warning": "1;33", "gutter": "34", "hint": "1;36"}


def in_colour(stream: TextIO) -> bool:
    """Whether `stream` is a terminal whose user has not declined colour."""
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def report(diagnostic: Error | Notice) -> None:
    sys.stdout.flush()  # What the program printed comes first, also where both streams go to one pipe.
    print(render(diagnostic, _paint) if in_colour(sys.stderr) else diagnostic, file=sys.stderr, flush=True)


def _paint(role: Role, text: str) -> str:
    return f"\x1b[{_CODES[role]}m{text}\x1b[0m"
