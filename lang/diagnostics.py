"""Places in source text, and the errors and warnings that point at them."""

import unicodedata
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from attrs import frozen

Kind = Literal["syntax", "type", "derivative", "runtime"]
Role = Literal["place", "error", "warning", "gutter", "hint"]

EXCERPT_WIDTH = 160


@frozen(eq=False)
class Source:
    """A text and the name to report it under. `builtin` marks code that ships with Nablam."""

    name: str
    text: str
    builtin: bool = False


class Span(NamedTuple):
    """The characters of `source` from `start` up to `end`."""

    source: Source
    start: int
    end: int
    calls: tuple["Span", ...] = ()  # The calls through which this code was inlined, innermost first.

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    def to(self, last: "Span") -> "Span":
        return Span(self.source, self.start, last.end)

    def __repr__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"


NOWHERE = Span(Source("<generated>", "", builtin=True), 0, 0)


class Error(Exception):
    """A fault in the user's program.

    `calls` led to it, innermost first, each so many times. One at `NOWHERE` stands for those that are left out.
    """

    calls: Sequence[tuple[Span, int]] = ()

    def __init__(self, kind: Kind, message: str, span: Span, hint: str = "") -> None:
        super().__init__(kind, message, span, hint)
        self.kind, self.message, self.span, self.hint = kind, message, span, hint

    def __str__(self) -> str:
        return render(self)


@frozen
class Notice:
    """A warning: the program runs, but probably not as meant."""

    message: str
    span: Span
    hint: str = ""

    def __str__(self) -> str:
        return render(self)


class Fault(Exception):
    """A runtime error that has no place yet. Whoever runs the operation knows its span and adds it."""


class CompilerBug(Exception):
    """A pass broke an invariant. This is never the fault of the user's program."""


def render(diagnostic: Error | Notice, paint: Callable[[Role, str], str] = lambda role, text: text) -> str:
    """The one form of every diagnostic: place, message, the line with a marker, and a hint."""
    span = diagnostic.span
    role: Role = "error" if isinstance(diagnostic, Error) else "warning"
    label = f"{diagnostic.kind} error:" if isinstance(diagnostic, Error) else "warning:"
    text, column = span.source.text, span.column - 1
    line = text[span.start - column : span.start + EXCERPT_WIDTH + 1].partition("\n")[0]
    skipped = max(0, column - EXCERPT_WIDTH // 2) if len(line) > EXCERPT_WIDTH else 0
    line, column = _visible(line[skipped : skipped + EXCERPT_WIDTH]), column - skipped
    marker = "^" * max(1, _width(line[column : column + span.end - span.start]))
    gutter = str(span.line)
    lines = [
        f"{paint('place', f'{span!r}:')} {paint(role, label)} {diagnostic.message}",
        f"  {paint('gutter', f'{gutter} |')} {line}",
        f"  {paint('gutter', ' ' * len(gutter) + ' |')} {' ' * _width(line[:column])}{paint(role, marker)}",
    ]
    lines += [_call(*call, paint) for call in diagnostic.calls] if isinstance(diagnostic, Error) else []
    return "\n".join([*lines, f"  {paint('hint', 'hint:')} {diagnostic.hint}"] if diagnostic.hint else lines)


def _call(span: Span, times: int, paint: Callable[[Role, str], str]) -> str:
    if span is NOWHERE:
        return f"  … {times:,} more calls"
    text = " ".join(_visible(span.source.text[span.start : min(span.end, span.start + 200)]).split())
    text = text if len(text) <= 60 else f"{text[:59]}…"
    return f"  called from {paint('place', f'{span!r}:')} {text}{f'  ({times:,} times)' * (times > 1)}"


def _visible(line: str) -> str:
    """A control character in the source must neither move the marker nor command the terminal."""
    return "".join(c if unicodedata.category(c) != "Cc" else " " if c.isspace() else "\ufffd" for c in line)


def _width(text: str) -> int:
    """How many cells of a terminal `text` takes."""
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 0 if unicodedata.combining(c) else 1 for c in text)
