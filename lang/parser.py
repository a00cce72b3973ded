"""From text to the syntax tree."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from attrs import evolve
from lark import Lark, Token, UnexpectedInput
from platformdirs import user_cache_path

from nablam.lang import syntax as s
from nablam.lang.diagnostics import Error, Fault, Source, Span
from nablam.lang.literals import read_int, unquote
from nablam.lang.syntax_errors import Unfinished, explain, unclosed_brackets
from nablam.lang.types import Constructor, Type

DEEPEST_NESTING = 25_000
LONGEST_FLOAT = 1_100  # Enough to write any double exactly.

# How much a rule counts towards the nesting, if not 1. A chain becomes flat, and a type costs the square of its depth.
_NESTING = {"sequence": 0, "let_in": 0, "named_type": 10, "prefix": 10}

_COMMENT_OR_STRING = re.compile(r'\(\*|"[^"\\]*(?:\\.[^"\\]*)*"?|\A#!.*?$', re.DOTALL | re.MULTILINE)
_COMMENT_BRACKET = re.compile(r"\(\*|\*\)")
_UNDECODED = re.compile("[\ud800-\udfff]")  # What Python makes of bad bytes in arguments and on standard input.


def parse(source: Source, start: int = 0, end: int | None = None) -> list[s.Item | s.Use]:
    """The top-level items of `source`, or of the part between two offsets."""
    whole = Span(source, start, len(source.text) if end is None else end)
    items: list[s.Item | s.Use] = _parse(whole, "program")
    return items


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
    return _Builder(whole).build(tree)


@cache
def _lark() -> Lark:
    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    try:
        stored: str | bool = str(user_cache_path("nablam", ensure_exists=True) / "grammar")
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


class _Builder:
    """One method for each rule of the grammar. Each takes the rule's children, already built."""

    def __init__(self, whole: Span) -> None:
        self.whole = whole

    def build(self, tree: Any, depth: int = 0) -> Any:
        if tree is None or isinstance(tree, Token):
            return tree
        if (depth := depth + _NESTING.get(tree.data, 1)) > DEEPEST_NESTING:
            token = next(c for part in tree.iter_subtrees_topdown() for c in part.children if isinstance(c, Token))
            raise Error("syntax", "this is nested too deep", self.span(token), "name the inner parts")
        rule: Callable[..., Any] = getattr(self, f"on_{tree.data}")
        children = [self.build(child, depth) for child in tree.children]
        return rule(*children)

    def span(self, first: Token | s.Node, last: Token | s.Node | None = None) -> Span:
        if last is not None:
            return self.span(first).to(self.span(last))
        if isinstance(first, s.Node):
            return first.span
        start = self.whole.start + (first.start_pos or 0)
        return Span(self.whole.source, start, start + len(first))

    def on_program(self, *items: s.Item | s.Use) -> list[s.Item | s.Use]:
        return list(items)

    def on_use(self, keyword: Token, path: Token) -> s.Use:
        return s.Use(str(self.on_string(path).value), span=self.span(keyword, path))

    def on_definition(self, keyword: Token, recursive: Token | None, *bindings: s.Binding) -> s.Let:
        return s.Let(bindings, recursive is not None, span=self.span(keyword, bindings[-1]))

    def on_value_binding(self, pattern: s.Term, annotation: Type | None, value: s.Term) -> s.Binding:
        pattern = s.Annotated(pattern, annotation, span=pattern.span) if annotation else pattern
        return s.Binding(pattern, value, span=self.span(pattern, value))

    def on_function_binding(
        self, name: Token, parameters: tuple[s.Term, ...], result: Type | None, body: s.Term
    ) -> s.Binding:
        span = self.span(name, body)
        body = s.Annotated(body, result, span=body.span) if result else body
        return s.Binding(self.on_name(name), s.Lambda(parameters, body, span=span), span=span)

    def on_parameters(self, *items: Any) -> tuple[Any, ...]:
        return items

    on_cases = on_constructors = on_type_parameters = on_parameters

    def on_type_group(self, keyword: Token, *definitions: s.TypeDefinition) -> s.TypeGroup:
        return s.TypeGroup(definitions, span=self.span(keyword, definitions[-1]))

    def on_type_definition(
        self, parameters: Sequence[Token] | None, name: Token, body: Type | tuple[Constructor, ...]
    ) -> s.TypeDefinition:
        return s.TypeDefinition(str(name), tuple(map(str, parameters or ())), body, span=self.span(name))

    def on_constructor_with_fields(self, name: Token, argument: Type | None = None) -> Constructor:
        fields = () if argument is None else argument.arguments if argument.name == "*" else (argument,)
        return Constructor(str(name), fields)

    def on_arrow_type(self, *sides: Type) -> Type:
        return Type("->", sides)

    def on_product_type(self, *items: Type) -> Type:
        return Type("*", items)

    def on_named_type(self, *parts: Any) -> Type:
        return Type(str(parts[-1]), parts[:-1])

    def on_sequence(self, first: s.Term, rest: s.Term) -> s.Block:
        return s.Block((first,), rest, span=self.span(first, rest))

    def on_let_in(self, definition: s.Let, body: s.Term) -> s.Block:
        return s.Block((definition,), body, span=self.span(definition, body))

    def on_infix(self, left: s.Term, operator: Token, right: s.Term) -> s.Apply:
        return s.Apply(self.on_name(operator), (left, right), span=self.span(left, right))

    def on_prefix(self, operator: Token, operand: s.Term) -> s.Apply:
        return s.Apply(self.on_name(operator), (operand,), span=self.span(operator, operand))

    def on_negate(self, minus: Token, operand: s.Term) -> s.Term:
        span = self.span(minus, operand)
        match operand:
            case s.Literal(int(number) | float(number)) if not isinstance(number, bool) and number >= 0:
                return s.Literal(-float(number) if minus == "-." else -number, span=span)
        return s.Apply(s.Name(f"~{minus}", span=self.span(minus)), (operand,), span=span)

    def on_index(self, array: s.Term, index: s.Term, closer: Token) -> s.Apply:
        span = self.span(array, closer)
        return s.Apply(s.Name(".()", span=span), (array, index), span=span)

    def on_store(self, place: s.Term, arrow: Token, value: s.Term) -> s.Apply:
        match place:
            case s.Apply(s.Name(".()"), arguments):
                return s.Apply(s.Name(".()<-", span=place.span), (*arguments, value), span=self.span(place, value))
        hint = "a ref is written with `:=`, and `a < -b` needs its space"
        raise Error("syntax", "`<-` writes an item of an array, as in `a.(i) <- v`", self.span(arrow), hint)

    def on_tuple(self, *items: s.Term) -> s.Tuple:
        return s.Tuple(items, span=self.span(items[0], items[-1]))

    def on_cons(self, head: s.Term, tail: s.Term) -> s.Construct:
        return s.Construct("::", self.on_tuple(head, tail), span=self.span(head, tail))

    def on_if_(self, keyword: Token, condition: s.Term, then: s.Term, otherwise: s.Term | None) -> s.If:
        return s.If(condition, then, otherwise, span=self.span(keyword, otherwise or then))

    def on_function(self, keyword: Token, parameters: tuple[s.Term, ...], body: s.Term) -> s.Lambda:
        return s.Lambda(parameters, body, span=self.span(keyword, body))

    def on_function_cases(self, keyword: Token, cases: tuple[s.Case, ...]) -> s.Match:
        return self.on_match(keyword, None, cases)

    def on_match(self, keyword: Token, scrutinee: s.Term | None, cases: tuple[s.Case, ...]) -> s.Match:
        return s.Match(scrutinee, cases, span=self.span(keyword, cases[-1]))

    def on_case(self, pattern: s.Term, guard: s.Term | None, body: s.Term) -> s.Case:
        return s.Case(pattern, guard, body, span=self.span(pattern, body))

    def on_apply(self, function: s.Term, *arguments: s.Term) -> s.Term:
        span = self.span(function, arguments[-1])
        if isinstance(function, s.Construct) and function.argument is None:
            if len(arguments) > 1:
                hint = f"several values go in a tuple: `{function.name} (a, b)`"
                raise Error("syntax", "a constructor takes one argument", span, hint)
            return s.Construct(function.name, arguments[0], span=span)
        return s.Apply(function, arguments, span=span)

    def on_name(self, token: Token) -> s.Name:
        return s.Name(str(token), span=self.span(token))

    def on_section(self, opener: Token, operator: Token, closer: Token) -> s.Name:
        return s.Name(str(operator), span=self.span(opener, closer))

    def on_construct(self, name: Token, argument: s.Term | None = None) -> s.Construct:
        return s.Construct(str(name), argument, span=self.span(name, argument))

    def on_unit(self, opener: Token, closer: Token) -> s.Literal:
        return s.Literal(None, span=self.span(opener, closer))

    def on_group(self, opener: Token, term: s.Term, closer: Token) -> s.Term:
        return evolve(term, span=self.span(opener, closer))

    def on_annotated(self, opener: Token, term: s.Term, annotation: Type, closer: Token) -> s.Annotated:
        return s.Annotated(term, annotation, span=self.span(opener, closer))

    def on_list(self, *parts: Any) -> s.List:
        return s.List(parts[1:-1], span=self.span(parts[0], parts[-1]))

    def on_array(self, *parts: Any) -> s.Array:
        return s.Array(parts[1:-1], span=self.span(parts[0], parts[-1]))

    def on_comprehension(
        self, opener: Token, _: Token, index: s.Term, size: s.Term, item: s.Term, closer: Token
    ) -> s.Comprehension:
        return s.Comprehension(self.loop_index(index), size, item, span=self.span(opener, closer))

    def on_while_(self, keyword: Token, condition: s.Term, body: s.Term, done: Token) -> s.While:
        return s.While(condition, body, span=self.span(keyword, done))

    def on_for_(
        self, keyword: Token, index: s.Term, first: s.Term, way: Token, last: s.Term, body: s.Term, done: Token
    ) -> s.For:
        step = 1 if way == "to" else -1
        return s.For(self.loop_index(index), first, last, step, body, span=self.span(keyword, done))

    def loop_index(self, index: s.Term) -> s.Term:
        if not isinstance(index, s.Name | s.Wildcard):
            raise Error("syntax", "the index of a loop is a name or `_`", index.span)
        return index

    def on_int(self, token: Token) -> s.Literal:
        # The smallest int has no positive twin, so this is read negated. Inference checks the rest of the range.
        value = read_int(f"-{token}")
        if value is None:
            raise Error("syntax", "this number is too large for an int", self.span(token), "a float ends in `.0`")
        return s.Literal(-value, span=self.span(token))

    def on_float(self, token: Token) -> s.Literal:
        if len(token) > LONGEST_FLOAT:
            raise Error("syntax", f"this float has more than {LONGEST_FLOAT:,} digits", self.span(token))
        return s.Literal(float(token.replace("_", "")), span=self.span(token))

    def on_string(self, token: Token) -> s.Literal:
        try:
            return s.Literal(unquote(token), span=self.span(token))
        except Fault as fault:
            raise Error("syntax", str(fault), self.span(token)) from None

    def on_bool(self, token: Token) -> s.Literal:
        return s.Literal(token == "true", span=self.span(token))

    def on_wildcard(self, token: Token) -> s.Wildcard:
        return s.Wildcard(span=self.span(token))

    def on_either(self, left: s.Term, right: s.Term) -> s.Either:
        return s.Either(left, right, span=self.span(left, right))

    def on_alias(self, pattern: s.Term, name: Token) -> s.Alias:
        return s.Alias(pattern, self.on_name(name), span=self.span(pattern, name))
