"""Reading a program from its files."""

from collections import ChainMap
from itertools import pairwise
from pathlib import Path
from typing import Any

from nablam.lang.diagnostics import Error, Source, Span
from nablam.lang.parse import syntax as s
from nablam.lang.parse.lexer import tokens
from nablam.lang.parse.parser import parse


class Unreadable(Exception):
    """A file that cannot be read as text. The message is one line."""


def read_text(path: str | int) -> str:
    """The text of a file or of a file descriptor, with `\\n` for every line end."""
    name = path if isinstance(path, str) else "standard input"
    try:
        with open(path, encoding="utf-8-sig", closefd=isinstance(path, str)) as file:
            return file.read()
    except UnicodeDecodeError as failure:
        line = failure.object.count(b"\n", 0, failure.start) + 1
        raise Unreadable(f"cannot read {name}: line {line} is not UTF-8; save the file as UTF-8") from None
    except (OSError, ValueError) as failure:
        raise Unreadable(f"cannot read {name}: {getattr(failure, 'strerror', failure)}") from None


def read_source(path: str) -> Source:
    return Source("<stdin>", read_text(0)) if path == "-" else Source(path, read_text(path))


def parse_with_uses(source: Source, names: dict[str, Any] | None = None, part: Span | None = None) -> list[s.Item]:
    """The items of `source` or a `part` of it, each `#use` replaced by the items of its file, the first time.

    `names` are those defined before it. With those of the files that it uses, they decide how its words are read.
    """
    finished: dict[Path, bool] = {}
    known = ChainMap[str, Any]({}, names or {})

    def read(whole: Span) -> list[s.Item]:
        source, start, text = whole.source, whole.start, whole.source.text[whole.start : whole.end]
        here, used = Path(source.name), dict[int, list[s.Item]]()
        finished[here.resolve()] = False
        for word, path in pairwise(tokens(text) if "#use" in text else ()):
            if word.type == "#use" and path.type == "STRING":
                (item,) = parse(source, start + (word.start_pos or 0), start + (path.end_pos or 0))
                assert isinstance(item, s.Use)
                used[item.span.start] = use(here.parent / item.path, item)
        finished[here.resolve()] = True
        items = parse(source, start, whole.end, known)
        return [each for item in items for each in (used[item.span.start] if isinstance(item, s.Use) else [item])]

    def use(path: Path, item: s.Use) -> list[s.Item]:
        try:
            source = Source(str(path), read_text(str(path)))
        except Unreadable as failure:
            raise Error("syntax", str(failure), item.span) from None
        if finished.get(path.resolve()) is False:
            raise Error("syntax", f"this `#use` makes a cycle: {item.path} is still being read", item.span)
        items = [] if path.resolve() in finished else read(Span(source, 0, len(source.text)))
        known.update({name.name: name for name in s.written_names(*items)})
        return items

    return read(part or Span(source, 0, len(source.text)))
