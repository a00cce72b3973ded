"""Laying text out in lines, after Wadler: a group stays on one line if it fits, and otherwise breaks at its gaps."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nablam.lang.diagnostics import Span

WIDTH = 100
DEEPEST_INDENT = 60


class Gap(NamedTuple):
    """`flat` on one line, and a line break otherwise. Without `flat`, always a line break."""

    flat: str | None


class Group:
    """With `fill`, each gap breaks only if what follows it does not fit."""

    __slots__ = ("fill", "indent", "parts", "width")

    def __init__(self, *parts: "Doc", indent: int = 0, fill: bool = False) -> None:
        self.parts, self.indent, self.fill = parts, indent, fill
        self.width: int = sum(map(_width, parts))


class Indented(Group):
    """Parts that are indented, and break when the group around them does."""

    __slots__ = ()

    def __init__(self, *parts: "Doc", indent: int = 2) -> None:
        super().__init__(*parts, indent=indent)


Doc = str | Gap | Group | Span  # A span takes no room, and marks its line as having come from that place.
SPACE, NEWLINE = Gap(" "), Gap(None)


class Line(NamedTuple):
    text: str
    spans: tuple[Span, ...] = ()


def _width(doc: Doc) -> int:
    if isinstance(doc, str):
        return len(doc)
    if isinstance(doc, Group):
        return doc.width
    if isinstance(doc, Gap):
        return WIDTH + 1 if doc.flat is None else len(doc.flat)
    return 0


def joined(docs: Iterable[Doc], *separator: Doc) -> list[Doc]:
    return [part for doc in docs for part in (*separator, doc)][len(separator) :]


def lay_out(doc: Doc) -> list[Line]:
    lines: list[Line] = []
    pieces: list[str] = []
    spans: dict[Span, None] = {}
    column = 0

    def put(parts: Sequence[Doc], indent: int, flat: bool, fill: bool) -> None:
        nonlocal column
        for position, part in enumerate(parts):
            if isinstance(part, Gap):
                fits = flat or (fill and column + 1 + _width(parts[position + 1]) < WIDTH)
                if not fits or part.flat is None:
                    lines.append(Line("".join(pieces).rstrip(), tuple(spans)))
                    spans.clear()
                    column = min(indent, DEEPEST_INDENT)
                    pieces[:] = [" " * column]
                    continue
                part = part.flat
            if isinstance(part, str):
                pieces.append(part)
                column += len(part)
            elif isinstance(part, Group):
                fits = flat or (not isinstance(part, Indented) and column + part.width <= WIDTH)
                put(part.parts, indent + part.indent, fits, part.fill)
            else:
                spans[part] = None

    put([doc, NEWLINE], 0, False, False)
    return lines


def text_of(lines: Iterable[Line]) -> str:
    return "".join(f"{line.text}\n" for line in lines)
