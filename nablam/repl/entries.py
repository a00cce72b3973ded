"""Where one entry of the REPL ends and the next begins."""

import re
from collections.abc import Iterable, Iterator

from nablam.lang.diagnostics import Error, Source
from nablam.lang.parse.errors import Unfinished
from nablam.lang.parse.parser import parse

# No entry starts like this, so such a line belongs to the one before.
_SEQUEL = re.compile(r"\s*(?:(?:and|in|then|else|with|do|done|end|when|mod)(?![\w'])|[])}|&+*/^@=<>,;]|:[:=]|->)")
_COMMENT_LINE = re.compile(r"\s*(?:\(\*(?:(?!\(\*|\*\)).)*\*\)\s*)*")


def is_command(text: str) -> bool:
    return re.match(r"\s*:(?![:=])", text) is not None


def _parses(text: str) -> bool | None:
    """True for whole text, False for wrong text, and None for the beginning of something."""
    try:
        parse(Source("<repl>", text))
    except Error as error:
        return None if isinstance(error, Unfinished) else False
    return True


def _is_sealed(lines: list[str]) -> bool:
    """Whether no later line can belong to the entry. A `;;` in an open comment or string does not count."""
    return is_command(lines[0]) or (lines[-1].rstrip().endswith(";;") and _parses("\n".join(lines)) is not None)


def _is_unfinished(lines: list[str]) -> bool:
    # The pattern spares a long chain from being parsed again at every line.
    return (len(lines) > 1 and re.search(r"(\sin|;)\s*$", lines[-1]) is not None) or _parses("\n".join(lines)) is None


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def goes_on(lines: list[str], following: str) -> bool:
    """Whether the line `following` belongs to the entry that has `lines` so far."""
    if _is_sealed(lines) or is_command(following):
        return False
    if _COMMENT_LINE.fullmatch(following) or _SEQUEL.match(following) or _indent(following) > _indent(lines[0]):
        return True
    return _is_unfinished(lines)


def entries(lines: Iterable[str]) -> Iterator[str]:
    """The entries in piped or pasted text. One is whole when the next begins, or at once if it ends in `;;`."""
    entry: list[str] = []
    for line in lines:
        if entry and not goes_on(entry, line):
            yield "\n".join(entry)
            entry = []
        if entry or not _COMMENT_LINE.fullmatch(line):
            entry.append(line)
        if entry and _is_sealed(entry):
            yield "\n".join(entry)
            entry = []
    if entry:
        yield "\n".join(entry)


def is_ready(typed: str) -> bool:
    """Whether Enter after `typed` should run it, when nothing shows what the next line would be."""
    *_, last = "", *entries(typed.split("\n"))
    lines = last.split("\n")
    if _is_sealed(lines) or re.search(r"\n[ \t]*\n[ \t]*$(?!\n)", typed):
        return True
    if len(lines) == 1 or not lines[-1].strip():
        return _parses(last) is not None
    if _parses(last) is False:
        return True
    # Whoever has begun to write over several lines may have another statement, case or `else` to come.
    return not _is_unfinished(lines) and all(_parses(f"{last}\n{word}") is False for word in ("|", "else"))
