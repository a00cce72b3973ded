"""From text to the syntax tree."""

import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any
from zlib import crc32

from attrs import evolve
from lark import Lark, Token, Tree, UnexpectedInput
from lark import __version__ as lark_version
from platformdirs import user_cache_path

from nablam.lang.diagnostics import NOWHERE, Error, Fault, Source, Span
from nablam.lang.literals import read_int, unquote
from nablam.lang.parse import syntax as s
from nablam.lang.parse.errors import At, Unfinished, explain, too_large_int, unclosed_brackets
from nablam.lang.types import Constructor, Type

DEEPEST_NESTING = 25_000
LONGEST_FLOAT = 1_100  # Enough to write any double exactly.

# How much a rule counts towards the nesting, if not 1. A chain becomes flat, and a type costs the square of its depth.
_NESTING = {"sequence": 0, "named_type": 10, "prefix": 10}

_DELIMITERS = {"let", "type", "#use", "if", "fun", "function", "match", "while", "for", "done"}
_DELIMITERS |= {"begin", "end", "(", ")", "[", "]", "[|", "|]"}

# The rules whose parts are just the fields of a node, and those whose parts are its items.
_OF_PARTS: dict[str, Callable[..., s.Node]] = {
    "if": s.If,
    "while": s.While,
    "comprehension": s.Comprehension,
    "case": s.Case,
    "annotated": s.Annotated,
    "either": s.Either,
    "alias": s.Alias,
}
_OF_ITEMS: dict[str, Callable[..., s.Node]] = {"tuple": s.Tuple, "list": s.List, "array": s.Array, "types": s.TypeGroup}

_COMMENT_OR_STRING = re.compile(r'\(\*|"[^"\\]*(?:\\.[^"\\]*)*"?|\A#!.*?$', re.DOTALL | re.MULTILINE)
_COMMENT_BRACKET = re.compile(r"\(\*|\*\)")
_UNDECODED = re.compile("[\ud800-\udfff]")  # What Python makes of bad bytes in arguments and on standard input.


def parse(source: Source, start: int = 0, end: int | None = None) -> list[s.Item | s.Use]:
    """The top-level items of `source`, or of the part between two offsets."""
    whole = Span(source, start, len(source.text) if end is None else end)
    return list(_parse(whole, "program"))


@cache
def parse_type(text: str) -> Type:
    type_: Type = _parse(Span(Source("<type>", text, builtin=True), 0, len(text)), "type")
    return type_


def _parse(whole: Span, start: str) -> Any:
    def at(start: int, end: int) -> Span:
        return Span(whole.source, whole.start + start, whole.start + end)

    text = _blank_comments(whole)
    if found := _UNDECODED.search(text):
        raise Error("syntax", "this is not UTF-8", at(*found.span()), "save or send the text as UTF-8")
    if not whole.source.builtin:  # The code that `derive` writes has a bracket for each field.
        unclosed_brackets(text, at)
    try:
        tree = _lark().parse(text, start=start)
    except UnexpectedInput as failure:
        raise explain(failure, _lark(), text, at) from None
    return _build(tree, at)


@cache
def _lark() -> Lark:
    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    # Lark keeps one version in a file, so two installations with one file would rebuild it in turn.
    version = crc32(f"{grammar}{lark_version}{sys.version}".encode())
    try:
        stored: str | bool = str(user_cache_path("nablam", ensure_exists=True) / f"grammar-{version:08x}")
    except OSError:  # With no folder to keep the tables in, they are built each time.
        stored = False
    callbacks = {"NAME": _classify}
    return Lark(
        grammar, parser="lalr", lexer="basic", start=["program", "type"], cache=stored, lexer_callbacks=callbacks
    )


def _classify(token: Token) -> Token:
    if token[0].isupper() and "." not in token:
        token.type = "CONSTRUCTOR"
    return token


def _blank_comments(whole: Span) -> str:
    """Comments nest, which no regular expression can follow. Spaces in their place keep every offset."""
    text = whole.source.text[whole.start : whole.end]
    pieces, position = [], 0
    while found := _COMMENT_OR_STRING.search(text, position):
        end, depth = found.end(), int(found[0] == "(*")
        while depth:
            bracket = _COMMENT_BRACKET.search(text, end)
            if not bracket:
                opener = Span(whole.source, whole.start + found.start(), whole.start + found.end())
                hint = "multiplication as a value is `( * )`" if text.startswith("(*)", found.start()) else ""
                raise Unfinished("syntax", "this comment is never closed", opener, hint)
            end, depth = bracket.end(), depth + (1 if bracket[0] == "(*" else -1)
        pieces += [text[position : found.start()], found[0] if found[0][0] == '"' else " " * (end - found.start())]
        position = end
    return "".join(pieces) + text[position:]


def _build(tree: Any, at: At, depth: int = 0) -> Any:
    """The syntax of one of Lark's trees. A node reaches from the first of its children to the last."""
    if (depth := depth + _NESTING.get(tree.data, 1)) > DEEPEST_NESTING:
        token: Any = next(c for part in tree.iter_subtrees_topdown() for c in part.children if isinstance(c, Token))
        raise Error("syntax", "this is nested too deep", at(token.start_pos, token.end_pos), "name the inner parts")
    parts, spans = [], []
    for child in tree.children:
        part = _build(child, at, depth) if isinstance(child, Tree) else child and _leaf(child, at)
        if isinstance(part, Span):
            spans.append(part)
        else:
            parts.append(part)
            if isinstance(part, s.Node):
                spans.append(part.span)
    return _node(str(tree.data), parts, spans[0].to(spans[-1]) if spans else NOWHERE)


def _leaf(token: Any, at: At) -> s.Term | Span:
    """A literal or a name. Of a token that only starts or ends a phrase, just the place is kept."""
    span = at(token.start_pos, token.end_pos)
    match token.type:
        case "INT":
            # The smallest int has no positive twin, so this is read negated. Inference checks the rest of the range.
            if (negated := read_int(f"-{token}")) is None:
                raise too_large_int(span)
            return s.Literal(-negated, span=span)
        case "FLOAT":
            if len(token) > LONGEST_FLOAT:
                raise Error("syntax", f"this float has more than {LONGEST_FLOAT:,} digits", span)
            return s.Literal(float(token.replace("_", "")), span=span)
        case "STRING":
            try:
                return s.Literal(unquote(token), span=span)
            except Fault as fault:
                raise Error("syntax", str(fault), span) from None
        case "TRUE" | "FALSE":
            return s.Literal(token == "true", span=span)
        case "UNDERSCORE":
            return s.Wildcard(span=span)
    return span if token in _DELIMITERS else s.Name(str(token), span=span)


def _node(rule: str, parts: list[Any], span: Span) -> Any:
    """What a rule of the grammar makes of its parts."""
    if rule in _OF_PARTS:
        return _OF_PARTS[rule](*parts, span=span)
    if rule in _OF_ITEMS:
        return _OF_ITEMS[rule](tuple(parts), span=span)
    match rule, parts:
        case "infix", [left, operator, right]:
            return s.Apply(operator, (left, right), span=span)
        case "apply", [s.Construct(name, None), argument, *more]:
            if more:
                hint = f"several values go in a tuple: `{name} (a, b)`"
                raise Error("syntax", "a constructor takes one argument", span, hint)
            return s.Construct(name, argument, span=span)
        case "apply" | "prefix", [function, *arguments]:
            return s.Apply(function, tuple(arguments), span=span)
        case "group", [term]:
            return evolve(term, span=span)
        case "unit", []:
            return s.Literal(None, span=span)
        case "construct", [name, *argument]:
            return s.Construct(name.name, *argument, span=span)
        case "cons", [head, tail]:
            return s.Construct("::", s.Tuple((head, tail), span=span), span=span)
        case "negate", [minus, s.Literal(int(number) | float(number))] if type(number) is not bool and number >= 0:
            return s.Literal(-float(number) if minus.name == "-." else -number, span=span)
        case "negate", [minus, operand]:
            return s.Apply(s.Name(f"~{minus.name}", span=minus.span), (operand,), span=span)
        case "index", [array, index]:
            return s.Apply(s.Name(".()", span=span), (array, index), span=span)
        case "store", [s.Apply(s.Name(".()"), arguments) as place, _, value]:
            return s.Apply(s.Name(".()<-", span=place.span), (*arguments, value), span=span)
        case "store", [_, arrow, _]:
            hint = "a ref is written with `:=`, and `a < -b` needs its space"
            raise Error("syntax", "`<-` writes an item of an array, as in `a.(i) <- v`", arrow.span, hint)
        case "sequence", [statement, rest]:
            return s.Block((statement,), rest, span=span)
        case "function", [*parameters, body]:
            return s.Lambda(tuple(parameters), body, span=span)
        case "function_cases", [*cases]:
            return s.Match(None, tuple(cases), span=span)
        case "match", [scrutinee, *cases]:
            return s.Match(scrutinee, tuple(cases), span=span)
        case "for", [index, first, way, last, state, start, body]:
            return s.For(index, first, last, 1 if way.name == "to" else -1, body, state, start, span=span)
        case "loop_index", [index]:
            if not isinstance(index, s.Name | s.Wildcard):
                raise Error("syntax", "the index of a loop is a name or `_`", span)
            return index
        case "definition", [recursive, *bindings]:
            return s.Let(tuple(bindings), recursive is not None, span=span)
        case "value_binding", [pattern, annotation, value]:
            return s.Binding(_annotated(pattern, annotation), value, span=span)
        case "function_binding", [name, *parameters, annotation, body]:
            return s.Binding(name, s.Lambda(tuple(parameters), _annotated(body, annotation), span=span), span=span)
        case "use", [path]:
            return s.Use(path.value, span=span)
        case "type_definition", [*parameters, name, body]:
            return s.TypeDefinition(name.name, tuple([each.name for each in parameters]), body, span=name.span)
        case "constructor", [name]:
            return Constructor(name.name)
        case "constructor", [name, argument]:
            return Constructor(name.name, argument.arguments if argument.name == "*" else (argument,))
        case "named_type", [*arguments, name]:
            return Type(name.name, tuple(arguments))
        case "arrow_type" | "product_type", [*arguments]:
            return Type("->" if rule == "arrow_type" else "*", tuple(arguments))
    assert rule in ("program", "constructors"), rule
    return tuple(parts)


def _annotated(term: s.Term, annotation: Type | None) -> s.Term:
    return s.Annotated(term, annotation, span=term.span) if annotation else term
