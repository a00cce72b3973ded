"""From text to the syntax tree."""

import sys
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import tee
from pathlib import Path
from typing import Any
from zlib import crc32

from lark import Lark, Token, UnexpectedToken
from lark import __version__ as lark_version
from platformdirs import user_cache_path

from nablam.lang.diagnostics import Error, Source, Span
from nablam.lang.parse import syntax as s
from nablam.lang.parse.errors import explain, refuse_undecoded, unclosed_brackets
from nablam.lang.parse.lexer import is_soft, tokens
from nablam.lang.parse.nodes import build
from nablam.lang.types import Type


def parse(source: Source, start: int = 0, end: int | None = None, names: Container[str] = ()) -> list[s.Item | s.Use]:
    """The top-level items of `source`, or of the part between two offsets. `names` are those defined before it.

    Text that does not parse gets a second reading, in which `open`, `p.x` and their like are names that it binds.
    """
    whole = Span(source, start, len(source.text) if end is None else end)
    words = _words(whole, names)
    try:
        return list(_parse(whole, words, "program"))
    except Error:
        with suppress(Error):
            if (plain := _words(whole, names, plain=True)) != words:
                items = list(_parse(whole, plain, "program"))
                soft = {str(word) for word in plain if word.type == "NAME" and is_soft(word) and word not in names}
                if soft <= set(_bound(items)):
                    return items
        raise


@cache
def parse_type(text: str) -> Type:
    whole = Span(Source("<type>", text, builtin=True), 0, len(text))
    type_: Type = _parse(whole, _words(whole), "type")
    return type_


def _within(whole: Span, start: int, end: int) -> Span:
    return Span(whole.source, whole.start + start, whole.start + end)


def _words(whole: Span, names: Container[str] = (), plain: bool = False) -> list[Token]:
    text = whole.source.text[whole.start : whole.end]
    ahead, words = tee(tokens(text, names, plain))
    if not whole.source.builtin:  # The code that `derive` writes has a bracket for each field.
        refuse_undecoded(text, partial(_within, whole))
        unclosed_brackets(ahead, partial(_within, whole))
    return list(words)


def _parse(whole: Span, words: Sequence[Token], start: str) -> Any:
    parser: Any = _lark().parse_interactive(start=start)
    terminals, at = _terminals(), partial(_within, whole)
    try:
        for word in words:
            parser.feed_token(word.update(terminals[word.type]) if word.type in terminals else word)
        tree = parser.feed_eof()
    except UnexpectedToken as failure:
        texts = {name: text for text, name in terminals.items()}
        allowed, text = {texts.get(name, name) for name in parser.accepts()}, whole.source.text[whole.start : whole.end]
        raise explain(failure.token, words, allowed, parser.parser_state.value_stack, text, at) from None
    return build(tree, at)


def _bound(items: Sequence[s.Node]) -> Iterator[str]:
    for node in s.descendants(*items):
        yield from (name.name for name in s.names(*s.patterns_of(node)))
        if isinstance(node, s.TypeDefinition):
            yield node.name


@cache
def _lark() -> Lark:
    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    # Lark keeps one version in a file, so two installations with one file would rebuild it in turn.
    version = crc32(f"{grammar}{lark_version}{sys.version}".encode())
    try:
        stored: str | bool = str(user_cache_path("nablam", ensure_exists=True) / f"grammar-{version:08x}")
    except OSError:  # With no folder to keep the tables in, they are built each time.
        stored = False
    return Lark(grammar, parser="lalr", lexer="basic", start=["program", "type"], cache=stored)


@cache
def _terminals() -> dict[str, str]:
    """Lark's name for each keyword and fixed sign."""
    return {terminal.pattern.value: terminal.name for terminal in _lark().terminals}
