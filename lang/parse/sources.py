"""Reading a program from its files."""

from pathlib import Path

from nablam.lang.diagnostics import Error, Source
from nablam.lang.parse import syntax as s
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


def parse_with_uses(source: Source, finished: dict[Path, bool] | None = None) -> list[s.Item]:
    """The items of `source`, each `#use` replaced by the items of its file unless `finished` has that already."""
    finished = {} if finished is None else finished
    here = Path(source.name)
    finished[here.resolve()] = False
    items: list[s.Item] = []
    for item in parse(source):
        if not isinstance(item, s.Use):
            items.append(item)
            continue
        path = here.parent / item.path
        try:
            used = Source(str(path), read_text(str(path)))
        except Unreadable as failure:
            raise Error("syntax", str(failure), item.span) from None
        if path.resolve() not in finished:
            items += parse_with_uses(used, finished)
        elif not finished[path.resolve()]:
            raise Error("syntax", f"this `#use` makes a cycle: {item.path} is still being read", item.span)
    finished[here.resolve()] = True
    return items
